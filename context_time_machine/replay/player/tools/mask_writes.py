"""Whether code that runs again could put a served mask into the user's files, where a secret belongs."""

import re
from collections.abc import Iterable, Iterator

from context_time_machine.records.format.event_types import (
    Event,
    RequestEvent,
    StoredToolRun,
    SystemCallEvent,
)
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.player.recorded_calls import RecordedCall

_CARRY_TEXT = ("write", "append", "run", "exec", "sqlite")
_TOOL_CALL = re.compile(rb'"(?:tool_calls":\s*\[\s*\{|tool_use"|function_call"|custom_tool_call")')


def writer_of_reply(record: Record, recorded_call: RecordedCall, body: bytes) -> str | None:
    """What acted on a reply, outside any recorded tool. It will do so again."""
    events = list(_until_the_next_step(record, recorded_call))
    if not record.metadata.system_calls:
        is_unrecorded = _TOOL_CALL.search(body) and not any(event.type == "tool_start" for event in events)
        return f"the unrecorded tool that {recorded_call.label} calls" if is_unrecorded else None
    effects = (event for event in _unfrozen(record, events, recorded_call) if event.operation in _CARRY_TEXT)
    effect = next(effects, None)
    return _describe(effect, recorded_call) if effect else None


def writer_of_result(record: Record, recorded_call: RecordedCall) -> str | None:
    """What rewrote, after a tool's run, a file that the run had read. A log or a report is no such file."""
    read = {start.path for start in record.system_call_events() if start.operation == "read"}
    for event in _unfrozen(record, _until_the_next_step(record, recorded_call), recorded_call):
        if event.operation == "write" and event.path in read:
            return _describe(event, recorded_call)
    return None


def _until_the_next_step(record: Record, recorded_call: RecordedCall) -> Iterator[Event]:
    """The next step of the same thread or task, that is."""
    for at in range(recorded_call.start_at, len(record.events)):
        event = record.events[at]
        if (
            isinstance(event, RequestEvent)
            and event.step is not None
            and (event.parent, event.lane) == (None, recorded_call.lane)
            and event.number > recorded_call.end_at
        ):
            return
        yield event


def _unfrozen(record: Record, events: Iterable[Event], served: RecordedCall) -> Iterator[SystemCallEvent]:
    """Inside a tool that is not entered, a system call is either frozen or has its arguments checked."""
    for event in events:
        if isinstance(event, SystemCallEvent):
            tool = record.calls.get(event.parent or 0)
            is_entered = isinstance(tool, StoredToolRun) and tool.end and tool.end.enter
            if is_entered or event.parent in (None, served.place[1]):
                yield event


def _describe(event: SystemCallEvent, recorded_call: RecordedCall) -> str:
    path = event.path or event.database
    return f"the code that {f'writes {path}' if path else 'runs a command'} after {recorded_call.label}"
