"""Read one record. Nothing that a record names is imported, constructed or run."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from operator import index
from pathlib import Path
from typing import Any, Literal, TypeVar

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format import layout, liveness
from context_time_machine.records.format.content_readers import MessageReader, PayloadReader, StreamReader
from context_time_machine.records.format.context_snapshots import Snapshot
from context_time_machine.records.format.event_types import (
    Event,
    NoteEvent,
    RequestEvent,
    ResponseEvent,
    StoredHttpCall,
    StoredSystemCall,
    StoredToolRun,
    SystemCallEvent,
    SystemResultEvent,
    ToolEndEvent,
    ToolStartEvent,
    ToolYieldEvent,
)
from context_time_machine.records.format.events import E, EventLog, LazyEvents
from context_time_machine.records.format.lines import parsing, reading
from context_time_machine.records.format.metadata import (
    GIVEN_OUTCOME_FILE,
    METADATA_FILE,
    Metadata,
    Totals,
    format_time,
    read_metadata,
)
from context_time_machine.records.format.payloads import MARKER

V = TypeVar("V")
# The fields that hold a tool's values.
ValueField = Literal["arguments", "value", "result", "error"]


class MappedValues(Mapping[int, V]):
    """A view of a dict whose values are worked out on demand."""

    def __init__(self, source: Mapping[int, Any], convert: Callable[[Any], V]) -> None:
        self._source = source
        self._convert = convert

    def __getitem__(self, key: int) -> V:
        return self._convert(self._source[key])

    def __contains__(self, key: object) -> bool:
        return key in self._source

    def __iter__(self) -> Iterator[int]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)


def current_metadata(folder: Path, written: Metadata | None = None) -> Metadata:
    """The metadata as it stands now. Events are read only if the run has not ended cleanly.

    `written` is what its file holds, if that has just been read.
    """
    metadata = _with_true_status(folder, written)
    if metadata.status in ("recording", "incomplete"):
        _count_totals(
            metadata, EventLog(folder / layout.EVENTS_FILE, PayloadReader(folder / layout.PAYLOADS_FILE))
        )
    return metadata


def stamp_of(folder: Path) -> str:
    """It changes whenever opening the record again would show more, or another status."""
    marks = [int(liveness.is_being_written(folder))]
    for name in (layout.EVENTS_FILE, METADATA_FILE, layout.STREAMS_FILE, GIVEN_OUTCOME_FILE):
        with suppress(OSError):
            status = (folder / name).stat()
            marks += [status.st_size, status.st_mtime_ns, status.st_ino]
    return f"{hash(tuple(marks)) % 2**48:x}"


def _with_true_status(folder: Path, written: Metadata | None = None) -> Metadata:
    metadata = written or read_metadata(folder, salvage=True)
    if metadata.status == "recording" and not liveness.is_being_written(folder):
        # The writer may have finished between the two looks.
        metadata = read_metadata(folder, salvage=True)
        if metadata.status == "recording":
            metadata.status = "incomplete"
    elif metadata.status != "recording" and not _reaches(folder, metadata.events_bytes):
        metadata.status = "incomplete"
    return metadata


def _reaches(folder: Path, size: int) -> bool:
    """After a power loss, the events may have their whole length and end in zeros."""
    try:
        # A listing does this for every record, and a path or a buffer would double its cost.
        with open(f"{folder}{os.sep}{layout.EVENTS_FILE}", "rb", buffering=0) as file:
            file.seek(min(max(0, size - 1), 1 << 40))
            return size <= 0 or file.read(1) not in (b"", b"\0")
    except OSError:
        with reading(folder / layout.EVENTS_FILE):
            raise


def _count_totals(metadata: Metadata, events: LazyEvents) -> None:
    numbers = events.numbers
    metadata.totals = Totals(
        steps=len(numbers.attempts),
        events=len(events),
        input_tokens=sum(numbers.input_tokens.values()),
        output_tokens=numbers.output_tokens,
    )
    metadata.gaps = max(
        metadata.gaps, sum(events.numbered(note, NoteEvent).kind == "gap" for note in numbers.notes)
    )
    if metadata.status == "incomplete" and events:
        metadata.ended_at = format_time(events[-1].time)


class Record:
    """Opening it only indexes the events. They, requests and replies are read when they are asked for."""

    # How many of the events that its metadata counts are no longer in the file.
    lost_events = 0
    # For an import, which a later load may write anew under the same id.
    _opened_as: tuple[int, int] | None = None

    def __init__(self, folder: Path, most_events: int | None = None) -> None:
        """`most_events` reads only the start of the run."""
        self.folder = folder
        self._events_path = f"{folder}{os.sep}{layout.EVENTS_FILE}"
        opened_as = _version_of(self._events_path)
        self.metadata = _with_true_status(folder)
        self._opened_as = opened_as if self.metadata.made_by == "import" else None
        self._payloads = PayloadReader(folder / layout.PAYLOADS_FILE)
        self._messages = MessageReader(folder / layout.MESSAGES_FILE, self._payloads)
        self._streams = StreamReader(folder / layout.STREAMS_FILE)
        self._use_events(EventLog(folder / layout.EVENTS_FILE, self._payloads, most_events))
        if most_events is None:
            self.lost_events = max(0, self.metadata.totals.events - len(self.events))
        if self.metadata.status in ("recording", "incomplete"):
            _count_totals(self.metadata, self.events)

    def _use_events(self, events: LazyEvents) -> None:
        self.events = events
        self.numbers = numbers = events.numbers
        # Not methods, so that a record is in no cycle, and goes as soon as nobody holds it.
        self.calls = MappedValues(numbers.calls, partial(_call, events))
        # Apart from `calls`, since a rerun neither expects nor serves them.
        self.system_calls = MappedValues(numbers.system_calls, partial(_system_call, events))
        # By step: the SDK's attempts at it, and the later calls that fetched a background reply.
        self.attempts = MappedValues(numbers.attempts, partial(_http_calls, events))
        self.polls = MappedValues(numbers.polls, partial(_http_calls, events))

    def request_event(self, step: int) -> RequestEvent:
        """That of the step's first attempt."""
        return self.events.numbered(self.numbers.attempts[step][0], RequestEvent)

    def http_call(self, start: RequestEvent) -> StoredHttpCall:
        return _http_call(self.events, start.number)

    def tool_run(self, call: int) -> StoredToolRun:
        return _tool_run(self.events, self.numbers.calls[call])

    def http_calls(self) -> Iterator[StoredHttpCall]:
        return (call for call in self.calls.values() if isinstance(call, StoredHttpCall))

    def tool_runs(self) -> Iterator[StoredToolRun]:
        """Protocol calls too."""
        return (call for call in self.calls.values() if isinstance(call, StoredToolRun))

    def system_call_events(self) -> Iterator[SystemCallEvent]:
        return (self.events.numbered(start, SystemCallEvent) for start in self.numbers.system_calls.values())

    def notes(self, kind: str | None = None) -> list[NoteEvent]:
        notes = (self.events.numbered(number, NoteEvent) for number in self.numbers.notes)
        return [note for note in notes if kind in (None, note.kind)]

    @cached_property
    def reported_tokens(self) -> dict[int, int]:
        """The input of each step whose last attempt has a usage."""
        tokens = self.numbers.input_tokens
        return {
            step: tokens[attempts[-1]]
            for step, attempts in self.numbers.attempts.items()
            if attempts[-1] in tokens
        }

    def snapshot(self, call: StoredHttpCall, *, original: bool = False) -> Snapshot:
        """With `original`, the request as the agent made it, before any edits of a fork."""
        self._check_unchanged()
        start = call.start
        if original and start.original is not None:
            path, stored = self.folder / layout.PAYLOADS_FILE, self._payloads.value(start.original)
        elif start.step is not None:
            path = self.folder / layout.snapshot_name(start.step)
            with reading(path) as file:
                stored = file.read()
        elif start.snapshot is not None:
            path, stored = self.folder / layout.PAYLOADS_FILE, self._payloads.value(start.snapshot)
        else:
            return Snapshot(None, {})
        with parsing(path, "is not a whole snapshot"):
            data = jsonio.loads(self._payloads.expand(stored))
            if "body" in data:
                return Snapshot(parse_body(self._payloads.body(index(data["body"]))), {})
            if not data["ranges"].keys() <= data["request"].keys():
                raise ValueError
            lists = {name: self._messages.members(ranges) for name, ranges in data["ranges"].items()}
            return Snapshot(data["request"], lists)

    def message(self, line: int) -> Any:
        self._check_unchanged()
        return self._messages.message(line)

    def message_bytes(self, line: int) -> bytes:
        self._check_unchanged()
        return self._messages.message_bytes(line)

    def request(self, call: StoredHttpCall) -> Any:
        """The request's body as it was sent, apart from masks."""
        snapshot = self.snapshot(call)
        for name, lines in snapshot.lists.items():
            snapshot.request[name] = [self.message(line) for line in lines]
        return snapshot.request

    def response_body(self, call: StoredHttpCall) -> bytes:
        """The decoded bytes of the response, as far as they came."""
        self._check_unchanged()
        end = call.end
        if end and end.body is not None:
            return self._payloads.body(end.body)
        if end is None or end.stream_bytes is not None:
            return self._streams.body(call.start.call, end.stream_bytes if end else None)
        return b""

    def edits(self, call: StoredHttpCall) -> Any:
        """The edits that a fork had in force for a request, if any."""
        number = call.start.edits
        return number and self._payloads.resolve(f"{MARKER.decode()}{number}")

    def value(self, event: Event, name: ValueField) -> Any:
        """A tool's `arguments`, `result` or yielded `value`, still in the codec's encoding."""
        self._check_unchanged()
        return self._payloads.resolve(event.fields.get(name))

    def _check_unchanged(self) -> None:
        """The new files number their lines anew, so the old events would point to the wrong ones."""
        if self._opened_as and _version_of(self._events_path) not in (self._opened_as, None):
            raise DamagedRecord(f"record {self.folder.name} was loaded anew while it was open; open it again")


def _end_of(events: LazyEvents, start: int, kind: type[E]) -> E | None:
    end = events.numbers.ends.get(start)
    return events.numbered(end, kind) if end else None


def _http_call(events: LazyEvents, start: int) -> StoredHttpCall:
    return StoredHttpCall(events.numbered(start, RequestEvent), _end_of(events, start, ResponseEvent))


def _http_calls(events: LazyEvents, starts: list[int]) -> list[StoredHttpCall]:
    return [_http_call(events, start) for start in starts]


def _tool_run(events: LazyEvents, start: int) -> StoredToolRun:
    yields = [events.numbered(number, ToolYieldEvent) for number in events.numbers.yields.get(start, ())]
    return StoredToolRun(events.numbered(start, ToolStartEvent), _end_of(events, start, ToolEndEvent), yields)


def _call(events: LazyEvents, start: int) -> StoredHttpCall | StoredToolRun:
    return (_http_call if isinstance(events[start - 1], RequestEvent) else _tool_run)(events, start)


def _system_call(events: LazyEvents, start: int) -> StoredSystemCall:
    return StoredSystemCall(
        events.numbered(start, SystemCallEvent), _end_of(events, start, SystemResultEvent)
    )


def _version_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size


def parse_body(body: bytes) -> Any:
    """A body as JSON if it is JSON, as text if not, and None if it is empty."""
    try:
        return jsonio.loads(body)
    except ValueError:
        return body.decode(errors="replace") or None
