"""A record that is held in memory, as an imported file is until somebody stores it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.event_index import EventIndex
from context_time_machine.records.events import Call, Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.message_pool import LONG_RUN, MOST_RANGES, START, Range
from context_time_machine.records.metadata import Metadata
from context_time_machine.records.reader import Record
from context_time_machine.records.snapshots import Snapshot

Ranges = tuple[Range, ...]

NO_MESSAGES: Ranges = ((START, 0),)


class MemoryRecord(Record):
    """Laid out as the files are, but with nothing masked. `folder` is the file that it came from."""

    def __init__(self, metadata: Metadata, folder: Path) -> None:
        self.folder = folder
        self.metadata = metadata
        self._events: list[Event] = []
        self._use_events(self._events, EventIndex())
        # As in messages.jsonl, from line 1: the line before it, and the line that holds its message.
        self.links: list[tuple[int, int]] = [(START, START)]
        self.messages: dict[int, bytes] = {}
        # By step: the request with None for each list, and those lists.
        self.snapshots: dict[int, tuple[bytes, dict[str, Ranges]]] = {}
        self.bodies: list[bytes] = []
        self._lines: dict[tuple[int, int], int] = {}
        self._holders: dict[bytes, int] = {}
        self._latest_lines: dict[bytes, int] = {}
        self._requests: dict[bytes, bytes] = {}

    def extend(self, ranges: Ranges, messages: list[Any]) -> Iterator[Ranges]:
        """A list's ranges after each of the messages is added to it."""
        spelled = [jsonio.dumps(each) for each in messages]
        for at, message in enumerate(spelled):
            last, length = ranges[-1]
            line = self._line_after(last, message)
            # A window that slides would otherwise place all of its messages again at every step.
            if not line and len(ranges) < MOST_RANGES and self._is_long_run(spelled[at : at + LONG_RUN]):
                ranges = (*(ranges if length else ()), (self._latest_lines[message], 1))
            else:
                ranges = (*ranges[:-1], (line or self._place(message, last), length + 1))
            yield ranges

    def add_snapshot(self, step: int, request: Json, lists: dict[str, Ranges]) -> None:
        spelled = jsonio.dumps(request | dict.fromkeys(lists))
        self.snapshots[step] = (self._requests.setdefault(spelled, spelled), lists)

    def add_body(self, body: Json) -> int:
        self.bodies.append(jsonio.dumps(body))
        return len(self.bodies)

    def add_event(self, fields: Json) -> None:
        self._events.append(Event(len(self._events) + 1, fields["type"], fields["time"], fields))
        self.numbers.add(fields)

    def close(self) -> None:
        self._count_totals()

    def snapshot(self, call: Call, *, original: bool = False) -> Snapshot:
        request, lists = self.snapshots[call.start.fields["step"]]
        return Snapshot(jsonio.loads(request), {name: self._members(each) for name, each in lists.items()})

    def message(self, line: int) -> Any:
        return jsonio.loads(self.messages[line])

    def message_bytes(self, line: int) -> bytes:
        return self.messages[line]

    def response_body(self, call: Call) -> bytes:
        number = call.end and call.end.fields.get("body")
        return self.bodies[number - 1] if number else b""

    def value(self, event: Event, name: str) -> Any:
        return event.fields.get(name)

    def _line_after(self, line: int, message: bytes) -> int | None:
        return self._lines.get((line, self._holders.get(message, START)))

    def _is_long_run(self, messages: list[bytes]) -> bool:
        line = self._latest_lines.get(messages[0])
        for message in messages[1:]:
            line = line and self._line_after(line, message)
        return bool(line) and len(messages) == LONG_RUN

    def _place(self, message: bytes, after: int) -> int:
        line = self._latest_lines[message] = len(self.links)
        holder = self._holders.setdefault(message, line)
        self.messages.setdefault(holder, message)
        self._lines[after, holder] = line
        self.links.append((after, holder))
        return line

    def _members(self, ranges: Ranges) -> list[int]:
        members = []
        for line, length in reversed(ranges):
            for _ in range(length):
                line, holder = self.links[line]
                members.append(holder)
        return members[::-1]
