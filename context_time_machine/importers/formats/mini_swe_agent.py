"""A mini-swe-agent trajectory: a conversation whose replies ask for shell commands.

Version 2 keeps each reply's commands and each command's output beside the messages, under `extra`. Version 1
has only the messages, so both are found again in their text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_patterns import UserPattern
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Happening, ImportedRun, ImportedStep, Remark, ToolUse
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.checked_messages import read_messages
from context_time_machine.importers.translation.messages import is_reply
from context_time_machine.importers.translation.outcomes import outcome_in
from context_time_machine.importers.translation.usage import usage_in, whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts
from context_time_machine.records.format.outcome import Outcome

_SUBMITTED = "Submitted"
# The agent stopped itself, with no further call.
_GAVE_UP = ("LimitsExceeded", "TimeExceeded", "RepeatedFormatError")
_EXCEPTION = re.compile(r"\w*(Error|Exception|Timeout|Interrupt|Expired)")
_SUBMITS = re.compile(r"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
_NOT_RUN = "action was not executed"
_DEFAULT_COMMAND_PATTERN = r"```bash\s*\n(.*?)\n```"
_EXIT_CODE = re.compile(r"<returncode>(-?\d{1,9})</returncode>|'returncode': (-?\d{1,9})[,}]")
_SAMPLE = 20


class _Message(NamedTuple):
    items: list[Json]
    extra: Json
    time: float | None
    # The provider's whole reply, where the message is one or complains of one.
    response: Json

    @property
    def is_reply(self) -> bool:
        return is_reply(self.items[0]) if self.items else bool(self.response)

    @property
    def text(self) -> str:
        return "\n".join(flatten(item.get("content") or item.get("output")) for item in self.items)


class _Command(NamedTuple):
    text: str
    call_id: str | None
    asked_at: float | None
    # A reply's commands all run before any result is stamped, so only a lone one has a duration.
    is_alone: bool


def is_trajectory(holder: Json, messages: Sequence[LogEntry]) -> bool:
    if "trajectory_format" in holder or "mini_version" in as_dict(holder.get("info")):
        return as_text(holder.get("trajectory_format", "mini-swe-agent")).startswith("mini-swe-agent")
    return any(
        message.get("role") == "exit"
        or "actions" in as_dict(message.get("extra"))
        or (message.get("role") == "user" and flatten(message.get("content")).startswith("<returncode>"))
        for message in (as_dict(entry.value) for entry in chain(messages[:_SAMPLE], messages[-1:]))
    )


def read_run(source: Source, holder: Json, entries: Sequence[LogEntry]) -> ImportedRun:
    info = as_dict(holder.get("info"))
    config = as_dict(info.get("config"))
    exits = [entry.value for entry in entries if as_dict(entry.value).get("role") == "exit"]
    messages = [_message(source, entry) for entry in entries if as_dict(entry.value).get("role") != "exit"]
    ending = as_dict(exits[-1].get("extra")) if exits else {}
    status = as_text(info.get("exit_status") or ending.get("exit_status"))
    closing = flatten(exits[-1].get("content")) if exits else as_text(info.get("submission"))
    has_stopped = status in (_SUBMITTED, *_GAVE_UP)
    if has_stopped and not exits and messages and not messages[-1].is_reply:
        # Version 1 closes with a user's message that no model is given.
        closing = messages.pop().text
    has_crashed = bool(ending.get("traceback") or info.get("traceback") or _EXCEPTION.fullmatch(status))
    first = next((message for message in messages if message.is_reply), None)
    run = ImportedRun(
        happenings=[],
        # The file is written again after each step. Other attempts at the task have other replies.
        id=first and (as_text(first.response.get("id") or first.time) or None),
        name=as_text(holder.get("instance_id")) or None,
        metadata={name: value for name, value in holder.items() if name != "messages"},
        error=f"{status}: {closing}".removesuffix(": ") if has_crashed and not has_stopped else None,
        outcome=_outcome(holder, status, has_failed=has_crashed or status in _GAVE_UP),
    )
    happenings = list(_Trajectory(source, config, messages).happenings(status, closing))
    if exits or status:
        happenings.append(Remark(text=f"Exit: {status or closing}"))
    calls = sum(isinstance(step, ImportedStep) and (step.reply is not None) for step in happenings)
    if (stated := whole(as_dict(info.get("model_stats")).get("api_calls"))) > calls:
        run.notes.append(f"The file counts {stated:,} model calls, and shows the replies of {calls:,}.")
    run.happenings = happenings
    return run


def _outcome(holder: Json, status: str, *, has_failed: bool) -> Outcome | None:
    """To submit is not to pass. Only an evaluation that was added to the file can say so."""
    found = outcome_in([*holder.items(), *as_dict(holder.get("info")).items()]) or Outcome()
    passed = False if found.passed is None and has_failed else found.passed
    outcome = replace(found, passed=passed, label=status or found.label)
    return None if outcome == Outcome() else outcome


def _message(source: Source, entry: LogEntry) -> _Message:
    fields = as_dict(entry.value)
    extra = as_dict(fields.get("extra"))
    sent: Any = {name: value for name, value in fields.items() if name not in ("extra", "timestamp")}
    items = [logged.item for logged in read_messages(source, [LogEntry(sent or entry.value, entry.place)])]
    time = source.time(fields.get("timestamp") or extra.get("timestamp"), entry.place)
    response = sent if fields.get("object") == "response" else as_dict(extra.get("response"))
    return _Message(items, extra, time, response)


class _Trajectory:
    def __init__(self, source: Source, config: Json, messages: list[_Message]) -> None:
        self._source, self._messages = source, messages
        items = [item for message in messages for item in message.items]
        self._api = wire.api_of(items)
        model = as_dict(config.get("model"))
        given = as_dict(model.get("model_kwargs"))
        self._parameters, _ = wire.request_parts(self._api, given, model.get("model_name"))
        # Where commands are tool calls, the tool's definition is not logged.
        has_tool = any(item.get("tool_calls") or item.get("type") == "function_call" for item in items)
        self._facts = LogFacts(is_rebuilt=True, only_grows=True, omits_prompt=has_tool)
        self._is_timed = any(message.time is not None for message in messages)
        self._pattern = as_text(as_dict(config.get("agent")).get("action_regex")) or _DEFAULT_COMMAND_PATTERN
        self._history = source.histories.empty
        self._latest: float | None = None

    def happenings(self, status: str, closing: str) -> Iterator[Happening]:
        waiting: list[_Command] = []
        pattern = UserPattern(self._pattern, re.DOTALL, role="the trajectory's action_regex")
        for message in self._messages:
            interruption = message.extra.get("interrupt_type")
            if message.is_reply or interruption == "FormatError":
                yield self._step(message)
            if message.is_reply or "actions" in message.extra:
                waiting = _commands(message, pattern)
            elif interruption == "UserNewTask":
                yield from _submission(waiting, 0, None)
                waiting = []
            elif command := _answered_by(message, waiting):
                waiting.remove(command)
                yield _command_run(command, message)
            self._history = self._history.plus(wire.fitted(self._api, item) for item in message.items)
            self._latest = message.time
        if status == _SUBMITTED:
            # Version 2 accepts only a command that succeeded.
            is_version_2 = any("actions" in message.extra for message in self._messages)
            yield from _submission(waiting, 0 if is_version_2 else None, closing)
        elif status not in _GAVE_UP and self._messages and not self._messages[-1].is_reply:
            yield self._next_step()

    def _next_step(self) -> ImportedStep:
        return ImportedStep(
            api=self._api,
            history=self._history,
            parameters=self._parameters,
            agent=MAIN,
            started=self._latest,
            facts=self._facts,
        )

    def _step(self, message: _Message) -> ImportedStep:
        """A reply in the wrong form was paid for, but only the complaint about it enters the history."""
        response = message.response
        if model := as_text(response.get("model")):
            self._parameters = self._parameters | {"model": model}
        step = self._next_step()
        said = message.items if message.is_reply else []
        if not message.is_reply and (text := message.extra.get("model_response")):
            said = [{"role": "assistant", "content": text}]
        if wire.api_of_body(response) == self._api:
            step.reply = response
        else:
            step.reply = wire.reply_body(self._api, [wire.fitted(self._api, item) for item in said])
            step.facts = replace(step.facts, lacks_reply=not said)
        step.usage, step.ended = usage_in(response), message.time
        if not self._is_timed:
            step.started = self._source.time(response.get("created") or None, "a reply")
        return step


def _commands(message: _Message, pattern: UserPattern) -> list[_Command]:
    if "actions" in message.extra:
        actions = dicts(message.extra["actions"])
    else:
        # With any other number of commands, none is run.
        found = pattern.find_all(message.text)
        actions = [{"command": (found[0].groups("") or [found[0][0]])[0].strip()}] if len(found) == 1 else []
    return [
        _Command(as_text(action.get("command")), action.get("tool_call_id"), message.time, len(actions) == 1)
        for action in actions
    ]


def _answered_by(message: _Message, waiting: list[_Command]) -> _Command | None:
    if (
        message.extra.get("exception_info") == _NOT_RUN
        or "interrupt_type" in message.extra
        or (
            "returncode" not in message.extra
            and message.text.startswith(("Command not executed", "Interrupted"))
        )
    ):
        return None
    item = next(iter(message.items), {})
    call_id = item.get("tool_call_id") or item.get("call_id")
    return next((command for command in waiting if command.call_id == call_id), None)


def _command_run(command: _Command, message: _Message) -> ToolUse:
    extra, text = message.extra, message.text
    if "returncode" in extra:
        code, output, problem = (
            extra["returncode"],
            extra.get("raw_output", text),
            extra.get("exception_info"),
        )
    else:
        stated = _EXIT_CODE.search(text)
        code = stated and int(stated[1] or stated[2])
        _, has_tag, rest = text.partition("</returncode>\n<output>\n")
        output = rest.rpartition("</output>")[0] if has_tag else text
        problem = "timed out" if stated is None and "timed out and has been killed" in text else None
    if isinstance(code, str) and re.fullmatch(r"-?\d{1,9}", code):
        code = int(code)
    run = _tool_use(command, code, output)
    run.error = as_text(problem) or (f"exit code {code}" if code else None)
    run.ended = message.time if command.is_alone else None
    return run


def _submission(waiting: list[_Command], code: int | None, output: str | None) -> Iterator[ToolUse]:
    """The command that submits has no result among the messages, nor do those that ran just before it."""
    last = next((at for at, command in enumerate(waiting) if _SUBMITS.search(command.text)), len(waiting) - 1)
    for at, command in enumerate(waiting[: last + 1]):
        yield _tool_use(command, code, output) if at == last else _tool_use(command, None, None)


def _tool_use(command: _Command, code: Any, output: Any) -> ToolUse:
    return ToolUse(
        name="bash",
        arguments={"command": command.text},
        result={"returncode": code, "output": output},
        agent=MAIN,
        started=command.asked_at,
    )
