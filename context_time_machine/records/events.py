"""events.jsonl, as plain data."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.lines import damaged, reading
from context_time_machine.records.payload_reader import PayloadReader

_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "api", "method", "url", "key_env", "agent", "name", "kind", "text"), str),
    **dict.fromkeys(("outcome", "reply_id", "signature", "returns", "owner", "framework", "agent_from"), str),
    **dict.fromkeys(("call", "step", "attempt", "parent", "polls", "snapshot"), int),
    **dict.fromkeys(("status", "body", "stream_bytes", "lane", "branch", "original", "edits"), int),
    **dict.fromkeys(("time", "duration", "first_token"), (int, float)),
    **dict.fromkeys(("headers", "usage", "error", "arguments", "logged"), dict),
    "operation": str,
    "exit_code": int,
}
_REQUIRED = {
    "request": {"call", "method", "url"},
    "response": {"call", "outcome", "duration"},
    "tool_start": {"call", "name"},
    "tool_yield": {"call", "value"},
    "tool_end": {"call", "outcome", "duration"},
    "system_call": {"call", "operation"},
    "system_result": {"call", "outcome", "duration"},
    "note": {"kind", "text"},
}
# The fields that may hold a system call's arguments, in the order in which they read.
SYSTEM_ARGUMENTS = (
    *("path", "missing", "to", "length", "mode", "database", "command", "function", "cwd", "pid", "signal"),
    *("method", "url", "address", "text"),
)
_LATEST_TIME = 2**37


@dataclass(frozen=True, slots=True)
class Event:
    """`number` is the line number. docs/record-format.md lists the fields of each type."""

    number: int
    type: str
    time: float
    fields: Json


@dataclass(slots=True)
class Call:
    """An HTTP exchange, a tool run or a system call. `end` is None until it ends, if it ever does."""

    start: Event
    end: Event | None = None
    yields: list[Event] = field(default_factory=list)


def read_events(path: Path, payloads: PayloadReader, most: int | None = None) -> list[Event]:
    events = []
    with reading(path) as file:
        for number, line in enumerate(islice(file, most), 1):
            try:
                fields = jsonio.loads_fast(line)
            except ValueError:
                if not line.endswith(b"\n"):
                    break  # The writer died, or is still writing, in the middle of this line.
                raise damaged(path, f"line {number} is not JSON") from None
            if not _is_event(fields):
                raise damaged(path, f"line {number} is not an event")
            # A tool's other values can be large, and stay as references until someone looks.
            if fields["type"] == "tool_end" and "error" in fields:
                fields["error"] = payloads.resolve(fields["error"])
            events.append(Event(number, fields["type"], fields["time"], fields))
    return events


def _is_event(fields: object) -> bool:
    return (
        isinstance(fields, dict)
        and all(isinstance(value, _FIELD_TYPES.get(name, object)) for name, value in fields.items())
        and "type" in fields
        and 0 <= fields.get("time", -1) < _LATEST_TIME
        and _REQUIRED.get(fields["type"], set()) <= fields.keys()
        and all(isinstance(count, int) for count in fields.get("usage", {}).values())
    )
