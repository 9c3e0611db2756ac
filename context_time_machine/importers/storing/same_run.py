"""Whether a stored record is the run that is being loaded, and which of the two is to stand for it."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.importers.memory_record import Import, MemoryRecord
from context_time_machine.importers.naming import is_unique
from context_time_machine.importers.storing.step_marks import Marks, marks_of
from context_time_machine.importers.storing.unmarked_imports import RunOutline, outline_of
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.import_metadata import listed_in_source, reading_of, source_of


class IncomingRun:
    """`name` is what the user calls it, if it is the only one."""

    def __init__(self, run: Import, key: bytes, name: str | None) -> None:
        self.run, self.key, self.hash = run, key, run.metadata.id
        identity, source = run.identity, source_of(run.metadata)
        format = source["format"]
        # mini-swe-agent's id is that of its first reply, which a cache gives to every trial.
        self.has_unique_id = is_unique(identity.id or "") and format != "raw_conversation"
        # Where to look for its other forms.
        if identity.id:
            self.keys = [key_of_id(key, format, identity.id)]
        else:
            places = [("file", identity.file)] if identity.file else [("name", name)] if name else []
            places += [("start", run.metadata.started_at)] * identity.is_timed
            self.keys = [_keyed(key, format, identity.name, *place) for place in places]
        # Those that had its id in the same file.
        self.places = [_keyed(key, format, identity.id, identity.file)] * bool(identity.id and identity.file)
        self.kin = [key_of_id(key, format, id) for id in identity.kin if id != identity.id]
        self.about = _keyed(key, source["metadata"], run.metadata.error)
        reading = identity.reading
        self.reading = reading._replace(
            digest=_keyed(key, reading.digest), options=_keyed(key, reading.options)
        )

    @cached_property
    def marks(self) -> Marks:
        return Marks(list(marks_of(self.run.contents, self.key)))

    @cached_property
    def outline(self) -> RunOutline:
        return outline_of(MemoryRecord(self.run))


def key_of_id(key: bytes, format: str, id: str) -> str:
    return _keyed(key, format, None, "id", id)


def _keyed(key: bytes, *values: object) -> str:
    """Keyed, since a path or an id may hold what a pattern masks."""
    return Redactor(key).fingerprint(jsonio.dumps(values).hex())


class Relation(IntEnum):
    """What a stored record is to the run that is being loaded. The closest comes first."""

    SAME = 1
    # It is the later or the fuller form of the run.
    LONGER = 2
    # The run has each of its steps under the same number, so it can grow in place.
    SHORTER = 3
    # It is an earlier or a poorer form, whose steps are numbered, worded or read otherwise.
    OUTDATED = 4
    # A sub-agent's file that was loaded alone.
    PART = 5


class StoredMatch(NamedTuple):
    stored: Metadata
    relation: Relation
    # How many of its calls the run that replaces it lacks.
    lost_calls: int = 0


def compared(stored: Metadata, theirs: Marks, incoming: IncomingRun) -> StoredMatch | None:
    """For a record that has one of the run's keys. None if it is another run."""
    ours = incoming.marks
    # The calls that a fork has from its original are counted there.
    if incoming.kin and ours.is_end_of(theirs):
        return StoredMatch(stored, Relation.OUTDATED)
    if listed_in_source(stored, "kin") and theirs.is_end_of(ours):
        return StoredMatch(stored, Relation.LONGER)
    if relation := _by_growth(stored, theirs, incoming):
        return StoredMatch(stored, relation)
    # It has grown or shrunk since it was read with other turns.
    if reading_of(stored).get("options", incoming.reading.options) != incoming.reading.options:
        if theirs.is_told_first_in(ours):
            return StoredMatch(stored, Relation.OUTDATED)
        if ours.is_told_first_in(theirs):
            return StoredMatch(stored, Relation.LONGER)
    is_in_place = not set(incoming.places).isdisjoint(listed_in_source(stored, "keys"))
    if not _is_rewritten(theirs, incoming, is_in_place=is_in_place):
        return None
    if _is_outdated(stored, theirs, incoming, is_in_place=is_in_place):
        return StoredMatch(stored, Relation.OUTDATED, (theirs.calls - ours.calls).total())
    return StoredMatch(stored, Relation.LONGER)


def size_of(metadata: Metadata) -> tuple[int, int, int]:
    """A log adds a step's results and counts after the step itself."""
    totals = metadata.totals
    return totals.steps, totals.events, totals.input_tokens + totals.output_tokens


def _by_growth(stored: Metadata, theirs: Marks, incoming: IncomingRun) -> Relation | None:
    """Where all the steps of one are in the other."""
    ours, metadata = incoming.marks, incoming.run.metadata
    # With neither, only the file's place says that they are one run, and a file may be written anew.
    is_certain = bool(incoming.run.identity.id or incoming.run.identity.is_timed)
    has_ended = bool(source_of(stored).get("has_ended"))
    is_held, holds = theirs.is_within(ours), ours.is_within(theirs)
    if is_held and holds:
        if size_of(stored) > size_of(metadata):
            return Relation.LONGER
        if size_of(stored) == size_of(metadata):
            if source_of(stored).get("about") == incoming.about:
                return Relation.SAME
            if has_ended and not metadata.outcome:
                return Relation.LONGER
            if not is_certain and not metadata.outcome:
                return None
    if is_held and (is_certain or not has_ended):
        return Relation.SHORTER if theirs.begins(ours) else Relation.OUTDATED
    return Relation.LONGER if holds and (is_certain or not metadata.outcome) else None


def _is_rewritten(theirs: Marks, incoming: IncomingRun, *, is_in_place: bool) -> bool:
    """Whether they are one run, although neither has all the other's steps word for word."""
    ours, identity = incoming.marks, incoming.run.identity
    if incoming.has_unique_id:
        # Parts with no call in common both count. A collector that rotates its file leaves them at one path.
        return bool(ours.calls & theirs.calls) or (is_in_place and not identity.is_trace)
    shared = ours.count_calls_in(theirs) if identity.id else 0
    return shared > 0 and (is_in_place or shared >= min(ours.calls.total(), theirs.calls.total()))


def _is_outdated(stored: Metadata, theirs: Marks, incoming: IncomingRun, *, is_in_place: bool) -> bool:
    """The one with all the other's calls wins, else the later one. With the same calls, the fuller one."""
    ours, metadata = incoming.marks, incoming.run.metadata
    has_gained, has_lost = bool(ours.calls - theirs.calls), bool(theirs.calls - ours.calls)
    if has_gained != has_lost:
        return has_gained
    our_rank, their_rank = (ours.detail, size_of(metadata)), (theirs.detail, size_of(stored))
    if (has_gained or not ours.calls) and _end(metadata) != _end(stored):
        return _end(metadata) > _end(stored)
    return our_rank > their_rank or (our_rank == their_rank and is_in_place)


def _end(metadata: Metadata) -> float:
    """For a log with no times, this is when it was loaded."""
    return metadata.started.timestamp() + (metadata.duration or 0)
