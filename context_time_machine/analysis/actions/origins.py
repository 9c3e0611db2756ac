"""Where a value first entered an agent's context."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

from context_time_machine.analysis.actions.new_messages import new_messages_by_step
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.language.excerpts import around
from context_time_machine.analysis.language.lexicon import MONTHS
from context_time_machine.analysis.language.tokens import as_phrase, span_of, tokens_of
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.neutral import Part

_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)")
_MEDIA = re.compile(r"^\[(?:image|file|audio|video): ", re.MULTILINE)
_SOURCES = {"system": "the system prompt", "user": "the user's message", "assistant": "the model's own reply"}


@dataclass(frozen=True, kw_only=True)
class ValueOrigin:
    # The first step that was given it, and its position there. A tool's definition has no position.
    step: int
    position: int | None
    # system, user, assistant, tool or definition.
    role: str
    # The tool whose result or definition it is, if that is known.
    tool: str | None
    # The whole passage, and the value as the passage spells it.
    text: str = field(repr=False)
    tokens: list[str] = field(repr=False)

    @property
    def source(self) -> str:
        """What is quoted, in a few words."""
        if self.role == "tool":
            return f"the result of {self.tool}" if self.tool else "a tool's result"
        return _SOURCES.get(self.role, f"the definition of {self.tool}")

    @cached_property
    def quote(self) -> str:
        """One unbroken piece of the passage, around the value."""
        return around(self.text, *span_of(self.tokens, self.text) or (0, 0))


@dataclass(frozen=True)
class ValueSearch:
    """`nowhere` is about the value as it is written: the model may have worked it out.

    It is `unknown` if the model was given something that the record does not show, or the value has no word.
    """

    status: Literal["found", "nowhere", "unknown"]
    origin: ValueOrigin | None = None
    # It is `unknown` only because the log lacks the system prompt or the tools' definitions.
    lacks_only_prompt: bool = False

    @property
    def is_in_no_message(self) -> bool:
        return self.status == "nowhere" or self.lacks_only_prompt


@dataclass(slots=True)
class _Passage:
    step: int
    position: int | None
    role: str
    tool: str | None
    text: str
    # Its tokens, each between spaces.
    spelled: str


class ValueOrigins:
    """An index of all that each agent was given. Get one from `origins_of`."""

    def __init__(self, turns: list[Turn]) -> None:
        # By agent and token, in the order of arrival.
        self._passages: dict[str, dict[str, list[_Passage]]] = {}
        self._agents: dict[int, str] = {}
        # By agent, the first step that was given something that cannot be read.
        self._unreadable_from: dict[str, int] = {}
        self._promptless: set[str] = set()
        self._seen: set[tuple[str, Message | str]] = set()
        self._spellings: dict[str, str] = {}
        self._tool_names: dict[str | None, str | None] = {}
        self._first: dict[tuple[str, str, bool], _Passage | None] = {}
        tools: dict[str, list[ToolDefinition]] = {}
        for turn, came in new_messages_by_step(turns):
            step, context = turn.turn_number, turn.context
            agent = self._agents[step] = turn.agent_name
            if context.may_hold_more:
                self._unreadable_from.setdefault(agent, step)
            if context.log and context.log.omits_prompt:
                self._promptless.add(agent)
            for position, message in came:
                self._add_message(agent, step, position, message)
            if tools.get(agent) is not context.tools:
                tools[agent] = context.tools
                for tool in context.tools:
                    if self._is_new(agent, tool.text):
                        self._add(agent, step, None, "definition", tool.name, tool.text)

    def find(self, value: object, step: int, *, own_words: bool = False) -> ValueSearch:
        """Where the step's agent was first given the value, at that step or before.

        Case, punctuation and the form of a number are set aside. The model's own earlier replies count only
        with `own_words`. The passage may have left the context since.
        """
        agent, spellings = self._agents[step], list(_spellings(value))
        found = [
            (passage, tokens)
            for tokens in spellings
            if (passage := self._first_with(agent, tokens, own_words)) and passage.step <= step
        ]
        if not found:
            is_unknown = not spellings or self._unreadable_from.get(agent, step + 1) <= step
            if is_unknown or agent in self._promptless:
                return ValueSearch("unknown", lacks_only_prompt=not is_unknown)
            return ValueSearch("nowhere")
        first, tokens = min(found, key=lambda pair: pair[0].step)
        origin = ValueOrigin(
            step=first.step,
            position=first.position,
            role=first.role,
            tool=first.tool,
            text=first.text,
            tokens=tokens,
        )
        return ValueSearch("found", origin)

    def _first_with(self, agent: str, tokens: list[str], own_words: bool) -> _Passage | None:
        spelled = as_phrase(tokens)
        key = (agent, spelled, own_words)
        if key not in self._first:
            index = self._passages.get(agent, {})
            fewest = min((index.get(token, []) for token in tokens), key=len)
            allowed = (passage for passage in fewest if own_words or passage.role != "assistant")
            self._first[key] = next((passage for passage in allowed if spelled in passage.spelled), None)
        return self._first[key]

    def _add_message(self, agent: str, step: int, position: int, message: Message) -> None:
        if not self._is_new(agent, message):
            return
        for part in message.parts:
            if part.kind == "tool_call":
                self._tool_names[part.call_id] = part.name
            if _is_unreadable(part):
                self._unreadable_from.setdefault(agent, step)
            if part.kind == "tool_result" or message.is_tool_result:
                tool = self._tool_names.get(part.call_id) or message.utterance.name
                self._add(agent, step, position, "tool", tool, part.text)
            elif part.kind != "media":
                self._add(agent, step, position, message.role.value, None, part.text)

    def _is_new(self, agent: str, item: Message | str) -> bool:
        is_new = (agent, item) not in self._seen
        self._seen.add((agent, item))
        return is_new

    def _add(
        self, agent: str, step: int, position: int | None, role: str, tool: str | None, text: str
    ) -> None:
        if text not in self._spellings:
            self._spellings[text] = as_phrase(tokens_of(text))
        passage = _Passage(step, position, role, tool, text, self._spellings[text])
        index = self._passages.setdefault(agent, {})
        for token in set(passage.spelled.split()):
            index.setdefault(token, []).append(passage)


_KNOWN: WeakKeyDictionary[Session, ValueOrigins] = WeakKeyDictionary()


def origins_of(session: Session) -> ValueOrigins:
    """Made once for a session, in one pass."""
    if session not in _KNOWN:
        _KNOWN[session] = ValueOrigins(session.turns)
    return _KNOWN[session]


def _spellings(value: object) -> Iterator[list[str]]:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return
    if tokens := tokens_of(str(value)):
        yield tokens
    if date := _DATE.fullmatch(str(value)):
        month, day = MONTHS[int(date[1]) - 1], date[2].lstrip("0")
        for name in dict.fromkeys([month, month[:3]]):
            yield from ([name, day], [day, name], [day, "of", name])


def _is_unreadable(part: Part) -> bool:
    """A result holds its media as placeholders in its text."""
    return part.kind == "media" or (part.kind == "tool_result" and bool(_MEDIA.search(part.text)))
