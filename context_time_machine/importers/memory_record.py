"""A record that is in no store, as an imported file is until somebody stores it. Its bulk is in a spool."""

from array import array
from bisect import bisect_left
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.spool import Spool, Spooled
from context_time_machine.records.format.content_readers import RangeReader
from context_time_machine.records.format.context_snapshots import Snapshot
from context_time_machine.records.format.event_types import Event, StoredHttpCall
from context_time_machine.records.format.events import LazyEvents
from context_time_machine.records.format.message_pool import START, Range
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.reader import Record

Ranges = tuple[Range, ...]

VALUE_FIELDS = ("arguments", "result")


class RecordContents:
    """Laid out as a record's files are, but with nothing masked. Arrays hold offsets into the spool."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        # By line of messages.jsonl, from 1: the line before it, the line that holds its message, and that.
        self.afters, self.holders, self.messages = array("I", [START]), array("I", [START]), array("q", [0])
        self.bodies = array("q")
        # Each event's fields, with None for a tool's values, and where those are.
        self.events: Spooled[tuple[Json, int | None]] = Spooled(spool)
        # The time of the events that come before any with a time of its own.
        self.started = 0.0
        # The steps' numbers, which rise, and for each its request and lists.
        self.steps = array("I")
        self.snapshots: Spooled[tuple[int, dict[str, Ranges]]] = Spooled(spool)
        # For each step, a hash of its time and of the model that the log names.
        self.call_hashes = array("Q")
        # For each step, a hash of what tells its call from the run's others, however it is worded. Or 0.
        self.call_ids = array("Q")
        self.prompt_offset: int | None = None

    @property
    def prompt(self) -> str:
        """What the user first asked."""
        return "" if self.prompt_offset is None else str(self.spool.get(self.prompt_offset))

    def message(self, line: int) -> bytes:
        return self.spool.read(self.messages[line])

    def body(self, number: int) -> bytes:
        return self.spool.read(self.bodies[number - 1])

    def snapshot(self, step: int) -> tuple[bytes, dict[str, Ranges]]:
        """The request with None for each list, and those lists."""
        request, lists = self.snapshots[bisect_left(self.steps, step)]
        return self.spool.read(request), lists

    def fields(self, index: int, *, with_values: bool = True) -> Json:
        fields, values = self.events[index]
        if fields["time"] is None:
            fields["time"] = self.started
        return fields | self.spool.get(values) if with_values and values is not None else fields


class ReadSettings(NamedTuple):
    """How a run was read from its file."""

    # Of the file's bytes.
    digest: str = ""
    position: int = 0
    # The turns and the roles that were given.
    options: str = ""
    # Whether the user gave those or the format.
    is_chosen: bool = False


class RunIdentity(NamedTuple):
    """What stays the same as a run's log grows."""

    # The log's own id and name for the run.
    id: str | None
    name: str | None
    is_timed: bool
    # Whether the log says which message the user first typed.
    has_prompt: bool
    # Whether its calls have ids of their own, so that they may be spread over several files.
    is_trace: bool
    # Whether the log lacks some step's history or reply.
    has_gaps: bool
    kin: list[str]
    reading: ReadSettings = ReadSettings()
    # The real path of its file, or an upload's name. A pipe has neither.
    file: str | None = None


class Import(NamedTuple):
    """A run as it was read, ready to be stored or opened. `path` is the file that it came from."""

    metadata: Metadata
    path: Path
    contents: RecordContents
    identity: RunIdentity


class _Events(LazyEvents):
    def __init__(self, contents: RecordContents) -> None:
        super().__init__()
        self._contents = contents
        for at in range(len(contents.events)):
            self.numbers.add(self._fields(at))

    def _fields(self, at: int) -> Json:
        return self._contents.fields(at, with_values=False)


class MemoryRecord(Record):
    """`folder` is the file that it came from."""

    def __init__(self, imported: Import, runs_in_file: int = 0) -> None:
        """`runs_in_file` is 0 unless a command that is given only the path would read the same runs."""
        self.imported, self.runs_in_file = imported, runs_in_file
        self.metadata, self.folder, self._contents, _ = imported
        contents = self._contents
        self._ranges = RangeReader(lambda line: (contents.afters[line], contents.holders[line]))
        self._use_events(_Events(contents))

    def snapshot(self, call: StoredHttpCall, *, original: bool = False) -> Snapshot:
        assert call.start.step is not None
        request, lists = self._contents.snapshot(call.start.step)
        return Snapshot(
            jsonio.loads(request), {name: self._ranges.members(ranges) for name, ranges in lists.items()}
        )

    def message(self, line: int) -> Any:
        return jsonio.loads(self._contents.message(line))

    def message_bytes(self, line: int) -> bytes:
        return self._contents.message(line)

    def response_body(self, call: StoredHttpCall) -> bytes:
        number = call.end and call.end.body
        return self._contents.body(number) if number else b""

    def value(self, event: Event, name: str) -> Any:
        return self._contents.fields(event.number - 1).get(name)
