"""Whether code that runs again could put a served mask into the user's files, where a secret belongs."""

import re
from collections.abc import Iterator

from context_time_machine.records.format.events import Event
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
    effect = next(
        (event for event in events if _is_unfrozen(record, event, recorded_call, _CARRY_TEXT)), None
    )
    return _describe(effect, recorded_call) if effect else None


def writer_of_result(record: Record, recorded_call: RecordedCall) -> str | None:
    """What rewrote, after a tool's run, a file that the run had read. A log or a report is no such file."""
    starts = (call.start.fields for call in record.system_calls.values())
    read = {fields.get("path") for fields in starts if fields["operation"] == "read"}
    for event in _until_the_next_step(record, recorded_call):
        if _is_unfrozen(record, event, recorded_call, ("write",)) and event.fields.get("path") in read:
            return _describe(event, recorded_call)
    return None


def _until_the_next_step(record: Record, recorded_call: RecordedCall) -> Iterator[Event]:
    """The next step of the same thread or task, that is."""
    for at in range(recorded_call.start_at, len(record.events)):
        event = record.events[at]
        is_step = event.type == "request" and "step" in event.fields and "parent" not in event.fields
        if (
            is_step
            and event.number > recorded_call.end_at
            and event.fields.get("lane", 0) == recorded_call.lane
        ):
            return
        yield event


def _is_unfrozen(record: Record, event: Event, served: RecordedCall, operations: tuple[str, ...]) -> bool:
    """Inside a tool that is not entered, it is either frozen or has its arguments checked."""
    if event.fields.get("operation") not in operations:
        return False
    tool = record.calls.get(event.fields.get("parent", 0))
    is_entered = tool is not None and tool.end is not None and "enter" in tool.end.fields
    return is_entered or event.fields.get("parent") in (None, served.place[1])


def _describe(event: Event, recorded_call: RecordedCall) -> str:
    path = event.fields.get("path") or event.fields.get("database")
    return f"the code that {f'writes {path}' if path else 'runs a command'} after {recorded_call.label}"
