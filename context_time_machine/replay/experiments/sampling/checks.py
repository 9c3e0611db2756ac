"""What a good reply is."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_code import import_function
from context_time_machine.common.user_files import user_key
from context_time_machine.common.user_patterns import UserPattern
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Part
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.values.decoder import describe_exception
from context_time_machine.records.values.encoder import describe_error
from context_time_machine.replay.experiments.judge.options import JUDGE_KEYWORDS, JudgeOptions
from context_time_machine.replay.experiments.sampling.whole_words import has_whole
from context_time_machine.replay.player.import_guard import importing_without_a_model

KINDS = ("expect", "expect_not", "expect_regex", "expect_not_regex", "expect_tool", "expect_not_tool")
# All that `Check` takes.
KEYWORDS = (*KINDS, "check", "verify", "expect_that", *JUDGE_KEYWORDS)
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')

Texts = str | Iterable[str]
Function = Callable[["Reply"], object]


class ToolCall(NamedTuple):
    """`arguments` are parsed, unless they are not JSON."""

    name: str
    arguments: Any

    def __str__(self) -> str:
        is_text = isinstance(self.arguments, str)
        return f"{self.name}({self.arguments if is_text else json.dumps(self.arguments, ensure_ascii=False)})"


class Reply(str):
    """What a check is given: the reply's text, with the rest as attributes."""

    text: str
    # In a comparison, those of every live step.
    tool_calls: list[ToolCall]
    finish_reason: str | None
    response: Json
    # The text and then the reply's own calls, which is what text checks search.
    spoken: str

    @classmethod
    def read(cls, api: str, response: Json) -> "Reply":
        first_choice = (
            {"choices": response["choices"][:1]} if isinstance(response.get("choices"), list) else {}
        )
        said = FAMILIES[api].read_reply(response | first_choice)
        parts = [part for utterance in said.utterances for part in utterance.parts]
        calls = [_call(part) for part in parts if part.kind == "tool_call"]
        reply = cls("\n".join(part.text for part in parts if part.kind == "text"))
        reply.text, reply.finish_reason, reply.response = str(reply), said.finish_reason, response
        reply.tool_calls = calls
        reply.spoken = "\n".join(filter(None, [reply.text, *map(str, calls)]))
        return reply


def reply_of(turn: Turn) -> Reply:
    return Reply.read(turn.api, as_dict(turn.response))


def _call(part: Part) -> ToolCall:
    try:
        return ToolCall(part.name or "", json.loads(part.text or "{}"))
    except (ValueError, RecursionError):
        return ToolCall(part.name or "", part.text)


class Check:
    """A reply passes if it meets every expectation. With none, the check is false."""

    def __init__(
        self,
        check: str | Function | Iterable[str | Function] | None = None,
        verify: Texts | None = None,
        expect_that: Texts | None = None,
        **expected: Any,
    ) -> None:
        # Plain words, which only the judge can check. A judge without any is a reader, and no check.
        self.statements, self.judge = _texts("expect_that", expect_that), JudgeOptions.among(expected)
        if self.statements and not self.judge:
            raise BadInput(
                "a check in plain words needs a model to judge it", hint="name one with --judge MODEL"
            )
        # Shell commands, which judge a sample's files and not its reply.
        self.commands = _texts("verify", verify)
        self._expected = [(kind, text) for kind in KINDS for text in _texts(kind, expected.get(kind))]
        self._patterns = {text: UserPattern(text) for kind, text in self._expected if kind.endswith("regex")}
        given = [check] if isinstance(check, str) or callable(check) else list(check or ())
        self._functions = [(_name_of(function), _function(function)) for function in given]
        self._given_functions = given

    def __reduce__(self) -> tuple[Callable[..., "Check"], tuple[object, ...]]:
        """Another process imports the functions again, by the names that were given."""
        expected = {kind: [text for own, text in self._expected if own == kind] for kind in KINDS}
        judge = self.judge.keywords if self.judge else {}
        return partial(Check, **expected, **judge), (self._given_functions, self.commands, self.statements)

    def __bool__(self) -> bool:
        return self.reads_replies or bool(self.commands)

    @property
    def reads_replies(self) -> bool:
        return bool(self._expected or self._functions or self.statements)

    @property
    def flags(self) -> list[str]:
        named = [*self._expected, *(("check", name) for name, _ in self._functions)]
        named += [("verify", command) for command in self.commands]
        named += [("expect_that", statement) for statement in self.statements]
        words = [word for kind, text in named for word in (f"--{kind.replace('_', '-')}", text)]
        return words + (self.judge.flags if self.judge and self.statements else [])

    @property
    def texts(self) -> list[str]:
        return [text for _, text in self._expected] + self.statements

    @property
    def is_only_negative(self) -> bool:
        return not (self._functions or self.statements) and all("_not" in kind for kind, _ in self._expected)

    def refuse_idle_judge(self) -> None:
        """For a command that has no other use for a judge."""
        if self.judge and not self.statements:
            raise BadInput(
                "a judge is named, but it has nothing to check",
                hint="say what a good reply does with --expect-that TEXT",
            )

    def passes(self, reply: Reply) -> bool:
        """Apart from the plain words. A `Checker` gives the whole verdict."""
        # A reply that was filtered out, or spent on thinking, lacks everything and is still no good.
        if (self._expected or self.statements) and not (reply.spoken.strip() or reply.tool_calls):
            return False
        is_met = all(self._finds(kind, text, reply) != ("_not" in kind) for kind, text in self._expected)
        return is_met and all(_ask(name, function, reply) for name, function in self._functions)

    def about_tools(self, offered: set[str]) -> Iterator[str]:
        for kind, name in self._expected:
            if kind.endswith("tool") and name not in offered:
                known = f"it has {', '.join(sorted(offered)[:8])}" if offered else "it has none"
                yield f"The check names the tool {name}, which the request does not offer; {known}."

    def _finds(self, kind: str, text: str, reply: Reply) -> bool:
        if kind.endswith("tool"):
            return any(call.name == text for call in reply.tool_calls)
        if kind.endswith("regex"):
            return self._patterns[text].matches(reply.spoken)
        return _says(reply, text)


def _texts(kind: str, given: Texts | None) -> list[str]:
    texts = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    for text in texts:
        if not isinstance(text, str) or not text.strip():
            raise BadInput(f"--{kind.replace('_', '-')} needs some text, not {text!r}")
    return list(map(str, texts))


def _name_of(given: str | Function) -> str:
    if isinstance(given, str):
        return given
    return f"{getattr(given, '__module__', '')}:{getattr(given, '__name__', 'check')}"


def _function(given: str | Function) -> Function:
    if isinstance(given, str):
        with importing_without_a_model(given.rpartition(":")[0]):
            function = import_function(given, "the check")
    else:
        function = given
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise BadInput(f"the check {_name_of(given)} must be a plain function that takes the reply")
    return function


def _ask(name: str, function: Function, reply: Reply) -> bool:
    try:
        return bool(function(reply))
    except Exception as error:
        cause = describe_exception(describe_error(error, with_traceback=False))
        mask = Redactor(user_key()).mask
        raise BadInput(
            f"the check {name} raised {mask(cause)}, on {mask(reply.spoken)[:80]!r}; make it return true or "
            "false, and run this again (any replies so far are kept)"
        ) from error


def _says(reply: Reply, text: str) -> bool:
    calls = _JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), reply.spoken[len(reply.text) :])
    # The reply's words, or an argument, may be JSON too, and the text may be copied with its escapes.
    return has_whole(reply.text + calls, text) or has_whole(
        Unescaped(reply.spoken).text, Unescaped(text).text
    )
