"""The runs of one file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from context_time_machine.importers.input.source import STDIN, Source
from context_time_machine.importers.memory_record import Import, ReadSettings, RecordContents, RunIdentity
from context_time_machine.importers.naming import (
    NamedBy,
    is_made_by_a_machine,
    is_unique,
    means_something,
    stem_of,
)
from context_time_machine.importers.spool import Spooled
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.titles import on_one_line, title_of


class _Place(NamedTuple):
    origin: Path | None
    lasting: str | None
    path: Path
    stem: str


class FileRuns(Sequence[Import]):
    """A run is named when it is asked for, since its name and notes depend on the whole file."""

    def __init__(self, source: Source, format: str, reading: ReadSettings) -> None:
        self.notes: list[str] = []
        self.included = source.included
        self.hashes: set[str] = set()
        # By a trace's id, if that is unique, the hash of its run.
        self.traces: dict[str, str] = {}
        self.format, self.has_gaps = format, False
        self._place = _Place(
            source.origin,
            source.lasting_place,
            source.origin or Path(STDIN if source.is_stream else ""),
            stem_of(source.path) if source.path else "stdin" * source.is_stream,
        )
        self._places_of_traces: dict[str | None, _Place] = {}
        self._reading = reading
        self._runs: Spooled[tuple[RunIdentity, Metadata]] = Spooled(source.histories.spool)
        self._earlier: Spooled[RecordContents] = Spooled(source.histories.spool)
        # The latest stays out of the spool, which would copy a long run's arrays three times over.
        self._latest: list[RecordContents] = []
        self._uses: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, metadata: Metadata, contents: RecordContents, identity: RunIdentity) -> None:
        # Two runs of one file may be the same in every way.
        self._uses[metadata.id] += 1
        metadata.id += f"-{uses}" if (uses := self._uses[metadata.id]) > 1 else ""
        self.hashes.add(metadata.id)
        if identity.is_trace and identity.id and is_unique(identity.id):
            self.traces[identity.id] = metadata.id
        self.has_gaps |= identity.has_gaps
        self._runs.append((identity, metadata))
        self._earlier.extend(self._latest)
        self._latest = [contents]

    def take_places_of(self, parts: Iterable["FileRuns"]) -> None:
        """For files that were read as one. A trace is said to come from the first that holds it."""
        for part in parts:
            for trace in part.traces:
                self._places_of_traces.setdefault(trace, part._place)
            self._reading = self._reading._replace(is_chosen=part._reading.is_chosen)

    def __getitem__(self, index: int) -> Import:  # type: ignore[override]
        identity, metadata = self._runs[index]
        index %= len(self)
        place = self._places_of_traces.get(identity.id, self._place)
        identity = identity._replace(file=place.lasting, reading=self._reading._replace(position=index))
        contents = self._earlier[index] if index < len(self._earlier) else self._latest[0]
        if len(self) > 1:
            in_file = identity.id or f"{place.stem or self.format}-{index + 1}"
        else:
            in_file = (self.format == "livecontext" and identity.id) or place.stem or identity.id or "import"
        metadata.name, named_by = self._name(identity, in_file, contents)
        others = dict.fromkeys(filter(None, (identity.name, in_file, identity.id)))
        about = metadata.source or {}
        about.update(
            path=place.origin and str(place.origin),
            notes=[*self.notes, *about["notes"]],
            named_by=named_by,
            other_names=[name for name in others if name != metadata.name],
        )
        return Import(metadata, place.path, contents, identity)

    def _name(self, identity: RunIdentity, in_file: str, contents: RecordContents) -> tuple[str, NamedBy]:
        """`in_file` is the file's name, or what tells the run from the file's others."""
        if identity.name and not is_made_by_a_machine(identity.name):
            return on_one_line(identity.name), "log"
        is_only_a_number = len(self) > 1 and not identity.id
        is_telling = means_something(in_file) and not is_only_a_number and not identity.has_prompt
        if self.format == "livecontext" or is_telling:
            return in_file, "file"
        # Masked even while it is not stored, since a fork takes its name from this.
        title = title_of(Redactor(b"").mask(contents.prompt))
        return (title, "prompt") if title else (identity.name or in_file, "file")
