"""The imports that a store has, and which of them are the same run as one that is being loaded."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine._version import __version__
from context_time_machine.common.user_files import user_key
from context_time_machine.importers.storing.record_writing import suffix_for
from context_time_machine.importers.storing.same_run import (
    IncomingRun,
    Relation,
    StoredMatch,
    compared,
    key_of_id,
    size_of,
)
from context_time_machine.importers.storing.step_marks import Marks, read_marks
from context_time_machine.importers.storing.unmarked_imports import UnmarkedImports, is_unchanged_since
from context_time_machine.providers.count_names import whole
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.layout import MARKS_FILE
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.catalog import newest_first
from context_time_machine.records.store.import_metadata import (
    listed_in_source,
    names_of,
    reading_of,
    source_of,
    successor_of,
)
from context_time_machine.records.store.staging import Staging, opens

_SECOND_COPY = re.compile(r"-0\d+$")


class _Readings(NamedTuple):
    """The records that were made from a file with another format or other options."""

    by_position: dict[int, list[Metadata]]
    # One for each set of patterns.
    masked: dict[str, Metadata]


@dataclass
class RunsOfFile:
    """The runs of one file are all different runs, so no record can be two of them."""

    hashes: set[str]
    included: Sequence[Path]
    claimed: set[str] = field(default_factory=set)
    # By key, whether any record is left that no run of the file is known to be.
    has_candidates: dict[str, bool] = field(default_factory=dict)
    other_readings: _Readings | None = None

    def is_free_for(self, stored: Metadata, run_hash: str) -> bool:
        latest = hashes_of(stored)[-1]
        return stored.id not in self.claimed and (latest == run_hash or latest not in self.hashes)


def hashes_of(stored: Metadata) -> list[str]:
    """Of each form in which its run was loaded, the present one last. An older record's is in its id."""
    in_id = _SECOND_COPY.sub("", stored.id.removesuffix(suffix_for(stored.patterns)))
    return listed_in_source(stored, "hashes") or [in_id]


class StoredImports:
    def __init__(self, records: Iterable[Metadata], staging: Staging, redactor: Redactor) -> None:
        self._staging, self._redactor = staging, redactor
        # Marks compare only if one key and one release's importers made them.
        self.marker = f"{__version__} {redactor.fingerprint('')}"
        self.by_id: dict[str, Metadata] = {}
        self._by_hash: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_key: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_path: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_digest: defaultdict[str, dict[str, None]] = defaultdict(dict)
        # By a key of its own or of its kin, one record for each set of patterns.
        self._masked: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._predecessors: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._marks: dict[str, Marks | None] = {}
        # By key, and then by a mark: the records that end so, and those that pass it or make that call.
        self._endings: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._landmarks: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._unindexed: defaultdict[str, list[str]] = defaultdict(list)
        self._unmarked = UnmarkedImports(staging.store, redactor)
        for metadata in records:
            if metadata.made_by == "import" and metadata.source:
                self.add(metadata)
                if not self.is_marked(metadata):
                    self._unmarked.add(metadata)

    def add(self, metadata: Metadata) -> Metadata:
        # A load may have a great many runs, and a log's own metadata can be large.
        source = source_of(metadata) | {"metadata": None, "notes": None}
        stored = self.by_id[metadata.id] = replace(metadata, source=source)
        self._marks.pop(stored.id, None)
        self.index(stored)
        return stored

    def index(self, stored: Metadata) -> None:
        for id in stored.replaced_by:
            self._predecessors[id][stored.id] = None
        for run_hash in hashes_of(stored):
            self._by_hash[run_hash][stored.id] = None
        for key in listed_in_source(stored, "keys"):
            self._by_key[key][stored.id] = None
            self._unindexed[key].append(stored.id)
        if stored.patterns:
            for key in (*listed_in_source(stored, "keys"), *listed_in_source(stored, "kin")):
                self._masked[key][stored.patterns] = stored.id
        self._by_digest[as_text(reading_of(stored).get("digest"))][stored.id] = None
        self._by_path[as_text(source_of(stored).get("path"))][stored.id] = None

    def predecessors(self, stored: Metadata) -> list[Metadata]:
        known = map(self.by_id.__getitem__, self._predecessors.get(stored.id, ()))
        return [earlier for earlier in known if stored.id in earlier.replaced_by]

    def change(self, stored: Metadata, **metadata: Any) -> None:
        """In the store too, once the load is done."""
        for name, value in metadata.items():
            if getattr(stored, name) != value:
                setattr(stored, name, value)
                self._staging.change(stored.id, **{name: value})

    def is_marked(self, stored: Metadata) -> bool:
        """An export leaves its marks behind."""
        is_comparable = source_of(stored).get("marked_with") == self.marker
        return is_comparable and os.path.exists(self._staging.folder_of(stored.id) / MARKS_FILE)

    def with_hash(self, run_hash: str) -> list[Metadata]:
        """The records that stand for the runs that were once loaded in this form."""
        latest = (self._latest_form(self.by_id[id]) for id in self._by_hash.get(run_hash, ()))
        return [
            stored for stored in {stored.id: stored for stored in latest}.values() if self._is_sound(stored)
        ]

    def matches(self, incoming: IncomingRun, file: RunsOfFile) -> list[StoredMatch]:
        """The closest first. They are claimed, so that no other run of the file gets them."""
        found: dict[str, StoredMatch] = {}
        for search in (self._by_file, self._by_content, self._by_steps, self._by_outline, self._sub_agents):
            for match in search(incoming, file):
                if file.is_free_for(match.stored, incoming.hash):
                    found.setdefault(match.stored.id, match)
        matches = sorted(found.values(), key=lambda match: (match.relation, -match.stored.totals.events))
        file.claimed.update(found)
        return matches

    def sharing_text_with(
        self, incoming: IncomingRun, matches: list[StoredMatch], file: RunsOfFile
    ) -> list[Metadata]:
        """Records whose masks it needs too: its kin, other parts of its trace, and earlier readings."""
        keys = [*incoming.kin, *(incoming.keys if incoming.has_unique_id else ())]
        kin = (self.by_id[id] for key in keys for id in self._masked.get(key, {}).values())
        earlier = (stored for match in matches for stored in self.predecessors(match.stored))
        by_patterns = {stored.patterns: stored for stored in chain(kin, earlier) if stored.patterns}
        return [*by_patterns.values(), *self._read_otherwise(incoming, file).masked.values()]

    def other_part_of(self, incoming: IncomingRun, file: RunsOfFile) -> Metadata | None:
        """One with its id and none of its calls. Ask once its matches are claimed."""
        ids = self._by_key.get(incoming.keys[0], ()) if incoming.has_unique_id else ()
        return next(self._listed(id for id in ids if file.is_free_for(self.by_id[id], "")), None)

    def _by_file(self, incoming: IncomingRun, file: RunsOfFile) -> Iterator[StoredMatch]:
        """The same bytes, read with another format or options. The last run stands for any beyond it."""
        position, readings = incoming.reading.position, self._read_otherwise(incoming, file).by_position
        is_last = position == len(file.hashes) - 1
        for at in [at for at in readings if at >= position] if is_last else [position]:
            for stored in readings.get(at, ()):
                stays = reading_of(stored).get("is_chosen") and not incoming.reading.is_chosen
                is_same = hashes_of(stored)[-1] == incoming.hash
                if at == position or not stays:
                    yield StoredMatch(stored, Relation.SAME if stays or is_same else Relation.OUTDATED)

    def _read_otherwise(self, incoming: IncomingRun, file: RunsOfFile) -> _Readings:
        if file.other_readings is None:
            file.other_readings = found = _Readings({}, {})
            ours = (source_of(incoming.run.metadata)["format"], incoming.reading.options)
            for stored in self._listed(self._by_digest.get(incoming.reading.digest, ())):
                reading = reading_of(stored)
                is_of_the_file = reading.get("digest") == incoming.reading.digest
                if is_of_the_file and (source_of(stored).get("format"), reading.get("options")) != ours:
                    found.by_position.setdefault(whole(reading.get("position")), []).append(stored)
                    if stored.patterns:
                        found.masked[stored.patterns] = stored
        return file.other_readings

    def _by_content(self, incoming: IncomingRun, file: RunsOfFile) -> Iterator[StoredMatch]:
        for stored in self.with_hash(incoming.hash):
            is_longer = hashes_of(stored)[-1] != incoming.hash and self._is_fuller(stored, incoming)
            yield StoredMatch(stored, Relation.LONGER if is_longer else Relation.SAME)

    def _is_fuller(self, stored: Metadata, incoming: IncomingRun) -> bool:
        if match := self._compared(stored, incoming):
            return match.relation is Relation.LONGER
        return size_of(stored) > size_of(incoming.run.metadata)

    def _compared(self, stored: Metadata, incoming: IncomingRun) -> StoredMatch | None:
        marks = self._marks_of(stored.id)
        return compared(stored, marks, incoming) if marks else None

    def _by_steps(self, incoming: IncomingRun, file: RunsOfFile) -> list[StoredMatch]:
        ids: set[str] = set()
        for key in incoming.keys:
            if key not in file.has_candidates:
                known = map(self.by_id.__getitem__, self._by_key.get(key, ()))
                file.has_candidates[key] = any(file.is_free_for(stored, "") for stored in known)
            if file.has_candidates[key]:
                self._index_marks(key)
                for ending in incoming.marks.endings:
                    ids.update(self._landmarks.get((key, ending), ()))
                for landmark in incoming.marks.landmarks():
                    ids.update(self._endings.get((key, landmark), ()))
                for call in incoming.marks.calls if incoming.run.identity.id else ():
                    ids.update(self._landmarks.get((key, call), ()))
                ids.update(id for place in incoming.places for id in self._by_key.get(place, ()))
        free = (stored for stored in self._listed(sorted(ids)) if file.is_free_for(stored, ""))
        found = [match for stored in free if (match := self._compared(stored, incoming))]
        if incoming.run.identity.id and (len(file.hashes) == 1 or incoming.run.identity.is_trace):
            return found
        # Several runs may open alike. This is the one that it has gone furthest with.
        found.sort(key=lambda match: (match.relation is Relation.LONGER, -match.stored.totals.events))
        is_known = any(file.is_free_for(stored, incoming.hash) for stored in self.with_hash(incoming.hash))
        return [] if is_known and len(file.hashes) > 1 else found[:1]

    def _by_outline(self, incoming: IncomingRun, file: RunsOfFile) -> list[StoredMatch]:
        """For records that another release or another user stored, whose steps may be laid out otherwise."""
        run, found = incoming.run, []
        if len(file.hashes) > 1 and self.with_hash(incoming.hash):
            return []
        for stored in self._listed(self._unmarked.candidates(run, lambda: incoming.outline)):
            if self.is_marked(stored) or not file.is_free_for(stored, ""):
                continue
            theirs = self._unmarked.outline(stored.id)
            if theirs.is_within(incoming.outline) or is_unchanged_since(stored, run, self._redactor):
                found.append(StoredMatch(stored, Relation.OUTDATED))
            elif incoming.outline.stops_short_of(theirs):
                found.append(StoredMatch(stored, Relation.LONGER))
            elif theirs.shares_a_call_with(incoming.outline):
                found.append(StoredMatch(stored, Relation.OUTDATED))
            elif (
                incoming.has_unique_id
                and run.identity.id in names_of(stored)
                and theirs.timed & incoming.outline.timed
            ):
                # They open differently, so one of them lacks its history.
                is_outdated = not run.identity.has_gaps or not incoming.outline.timed_last <= theirs.timed
                found.append(StoredMatch(stored, Relation.OUTDATED if is_outdated else Relation.LONGER))
        if len(file.hashes) == 1:
            return found
        names = {run.metadata.name, *listed_in_source(run.metadata, "other_names")}
        alike = [
            match
            for match in found
            if match.stored.name in names
            or self._unmarked.outline(match.stored.id).is_within(incoming.outline)
        ]
        return sorted(alike, key=lambda match: match.stored.name not in names)[:1]

    def _sub_agents(self, incoming: IncomingRun, file: RunsOfFile) -> Iterator[StoredMatch]:
        for path in file.included if len(file.hashes) == 1 else ():
            ids = self._by_path.get(self._redactor.mask(str(path.absolute())), ())
            yield from (StoredMatch(stored, Relation.PART) for stored in self._listed(ids))

    def _index_marks(self, key: str) -> None:
        for id in self._unindexed.pop(key, ()):
            if marks := self._marks_of(id):
                for ending in marks.endings:
                    self._endings[key, ending].add(id)
                for landmark in chain(marks.landmarks(), marks.calls):
                    self._landmarks[key, landmark].add(id)

    def _marks_of(self, id: str) -> Marks | None:
        if id not in self._marks:
            self._marks[id] = read_marks(self._staging.folder_of(id), self.by_id[id].totals.steps)
        return self._marks[id]

    def _listed(self, ids: Iterable[str]) -> Iterator[Metadata]:
        known = map(self.by_id.__getitem__, ids)
        return (stored for stored in known if not successor_of(stored, self.by_id) and self._is_sound(stored))

    def _is_sound(self, stored: Metadata) -> bool:
        return self._staging.has(stored.id) or opens(self._staging.store / stored.id)

    def _latest_form(self, stored: Metadata) -> Metadata:
        passed = {stored.id}
        while (id := successor_of(stored, self.by_id)) and id not in passed:
            passed.add(id)
            stored = self.by_id[id]
        return stored


def stored_starts(root: Path) -> Callable[[str, str], float | None]:
    """By a session's format and id, the time from which the store counts its file's calls as its own."""

    @cache
    def by_key() -> dict[str, float]:
        starts: dict[str, float] = {}
        by_id = {stored.id: stored for _, stored in reversed(newest_first(root)) if stored}
        for stored in by_id.values():
            if not successor_of(stored, by_id):
                # A copy that has made no call of its own has no time but that of its load.
                own_start = stored.started.timestamp() if stored.started < stored.added else math.inf
                start = own_start if listed_in_source(stored, "kin") else 0.0
                starts |= dict.fromkeys(listed_in_source(stored, "keys"), start)
        return starts

    return lambda format, id: by_key().get(key_of_id(user_key(), format, id)) if by_key() else None
