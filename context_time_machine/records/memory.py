"""A record that is held in memory, as an imported file is until somebody stores it."""

from pathlib import Path
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.events import Call, Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.message_pool import START, Range
from context_time_machine.records.metadata import Metadata
from context_time_machine.records.reader import Record
from context_time_machine.records.snapshots import Snapshot


class MemoryRecord(Record):
    """Laid out as the files are, but with nothing masked. `folder` is the file that it came from."""

    def __init__(self, metadata: Metadata, folder: Path) -> None:
        self.folder = folder
        self.metadata = metadata
        self.events, self.calls, self.attempts, self.polls = [], {}, {}, {}
        # As in messages.jsonl, from line 1: the line before it, and the line that holds its message.
        self.links: list[tuple[int, int]] = [(START, START)]
        self.messages: dict[int, bytes] = {}
        # By step: the request with None for each list, and those lists.
        self.snapshots: dict[int, tuple[bytes, dict[str, Range]]] = {}
        self.bodies: list[bytes] = []
        self._lines: dict[tuple[int, int], int] = {}
        self._holders: dict[bytes, int] = {}
        self._requests: dict[bytes, bytes] = {}

    def place(self, message: Any, after: int) -> int:
        """The line that puts a message after another."""
        spelled = jsonio.dumps(message)
        holder = self._holders.setdefault(spelled, len(self.links))
        self.messages.setdefault(holder, spelled)
        line = self._lines.setdefault((after, holder), len(self.links))
        if line == len(self.links):
            self.links.append((after, holder))
        return line

    def add_snapshot(self, step: int, request: Json, lists: dict[str, Range]) -> None:
        spelled = jsonio.dumps(request | dict.fromkeys(lists))
        self.snapshots[step] = (self._requests.setdefault(spelled, spelled), lists)

    def add_body(self, body: Json) -> int:
        self.bodies.append(jsonio.dumps(body))
        return len(self.bodies)

    def add_event(self, fields: Json) -> None:
        self.events.append(Event(len(self.events) + 1, fields["type"], fields["time"], fields))
        self._index(self.events[-1])

    def close(self) -> None:
        self._count_totals()

    def snapshot(self, call: Call, *, original: bool = False) -> Snapshot:
        request, lists = self.snapshots[call.start.fields["step"]]
        return Snapshot(jsonio.loads(request), {name: self._members(*each) for name, each in lists.items()})

    def message(self, line: int) -> Any:
        return jsonio.loads(self.messages[line])

    def message_bytes(self, line: int) -> bytes:
        return self.messages[line]

    def response_body(self, call: Call) -> bytes:
        number = call.end and call.end.fields.get("body")
        return self.bodies[number - 1] if number else b""

    def value(self, event: Event, name: str) -> Any:
        return event.fields.get(name)

    def _members(self, line: int, length: int) -> list[int]:
        members = []
        for _ in range(length):
            line, holder = self.links[line]
            members.append(holder)
        return members[::-1]
