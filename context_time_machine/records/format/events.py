"""events.jsonl, as plain data."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from sys import intern
from typing import overload

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.event_index import EventIndex
from context_time_machine.records.format.lines import damaged, reading
from context_time_machine.records.format.payload_reader import PayloadReader

# The agent that a run starts with, unless it is given a name.
MAIN = "main"

_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "api", "method", "url", "key_env", "agent", "name", "kind", "text"), str),
    **dict.fromkeys(("outcome", "reply_id", "signature", "returns", "owner", "framework", "agent_from"), str),
    **dict.fromkeys(("call", "step", "attempt", "parent", "polls", "snapshot"), int),
    **dict.fromkeys(("status", "body", "stream_bytes", "lane", "branch", "original", "edits"), int),
    **dict.fromkeys(("time", "duration", "first_token"), (int, float)),
    **dict.fromkeys(("headers", "usage", "error", "arguments", "logged", "bill"), dict),
    **dict.fromkeys(("operation", "effect"), str),
    **dict.fromkeys(("exit_code", "answers", "index"), int),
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
_REPEATED = {"type", "api", "method", "url", "key_env", "signature", "agent", "name", "outcome"}
EVENTS_KEPT = 4096


@dataclass(frozen=True, slots=True)
class Event:
    """`number` is the line number. docs/reference/record-format.md lists the fields of each type."""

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


class LazyEvents(Sequence[Event]):
    """Only recent events are kept as objects. A subclass fills `numbers`, and reads an event by its place."""

    def __init__(self) -> None:
        self.numbers = EventIndex()
        self._recent: BoundedDict[int, Event] = BoundedDict(EVENTS_KEPT)

    @abstractmethod
    def _fields(self, at: int) -> Json: ...

    def __len__(self) -> int:
        return len(self.numbers.steps)

    @overload
    def __getitem__(self, at: int) -> Event: ...
    @overload
    def __getitem__(self, at: slice) -> list[Event]: ...
    def __getitem__(self, at: int | slice) -> Event | list[Event]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        if known := self._recent.get(at):
            return known
        place = range(len(self))[at]
        fields = self._fields(place)
        return self._recent.put(at, Event(place + 1, fields["type"], fields["time"], fields))


class EventLog(LazyEvents):
    """The file as it was when opened, indexed in one pass."""

    def __init__(self, path: Path, payloads: PayloadReader, most: int | None = None) -> None:
        super().__init__()
        self._path = path
        self._payloads = payloads
        with reading(path) as file:
            self._lines = list(islice(file, most))
        add, loads = self.numbers.add, jsonio.loads_fast
        for number, line in enumerate(self._lines, 1):
            try:
                add(loads(line))
            except ValueError:
                # Without its newline, the writer died, or is still writing, in the middle of this line.
                if line.endswith(b"\n"):
                    raise damaged(path, f"line {number} is not JSON") from None
            except (TypeError, LookupError, AttributeError):
                raise damaged(path, f"line {number} is not an event") from None

    def _fields(self, at: int) -> Json:
        fields: Json = jsonio.loads_fast(self._lines[at])
        if not _is_event(fields):
            raise damaged(self._path, f"line {at + 1} is not an event")
        # A tool's other values can be large, and stay as references until someone looks.
        if fields["type"] == "tool_end" and "error" in fields:
            # A lost traceback must not cost the call. It fails again when it is read as a value.
            with suppress(DamagedRecord):
                fields["error"] = self._payloads.resolve(fields["error"])
        # A rerun holds every event, and most repeat these.
        for name in _REPEATED & fields.keys():
            fields[name] = intern(fields[name])
        return fields


def _is_event(fields: Json) -> bool:
    return (
        _is_event_shape(str(fields["type"]), tuple(fields), tuple(map(type, fields.values())))
        and 0 <= fields["time"] < _LATEST_TIME
        and ("usage" not in fields or all(isinstance(count, int) for count in fields["usage"].values()))
    )


@lru_cache(maxsize=1024)
def _is_event_shape(kind: str, names: tuple[str, ...], types: tuple[type, ...]) -> bool:
    """A long record has only a few shapes."""
    return {"time", *_REQUIRED.get(kind, ())} <= set(names) and all(
        issubclass(each, _FIELD_TYPES.get(name, object)) for name, each in zip(names, types, strict=True)
    )
