"""The imports that a store has, and which of them are the same run as one that is being loaded."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine._version import __version__
from context_time_machine.importers.step_marks import Marks, marks_of, read_marks
from context_time_machine.importers.unmarked_imports import Gist, UnmarkedImports, gist_of, is_unchanged_since
from context_time_machine.providers.shapes import as_text
from context_time_machine.records import jsonio
from context_time_machine.records.import_facts import listed_in_source, source_of, successor_of
from context_time_machine.records.keeping import suffix_for
from context_time_machine.records.layout import MARKS_FILE
from context_time_machine.records.memory import Import, MemoryRecord
from context_time_machine.records.metadata import Metadata
from context_time_machine.records.redaction import Redactor
from context_time_machine.records.staging import Staging, opens

_SECOND_COPY = re.compile(r"-0\d+$")


class Relation(IntEnum):
    """What a stored record is to the run that is being loaded. The closest comes first."""

    SAME = 1
    # It has the run's steps, and more.
    LONGER = 2
    # The run has each of its steps under the same number, so it can grow in place.
    SHORTER = 3
    # The run has its steps under other numbers, or as another release read them.
    OUTDATED = 4
    # A sub-agent's file that was loaded alone.
    PART = 5


class Match(NamedTuple):
    stored: Metadata
    relation: Relation


@dataclass
class RunsOfFile:
    """The runs of one file are all different runs, so no record can be two of them."""

    hashes: set[str]
    included: Sequence[Path]
    claimed: set[str] = field(default_factory=set)
    # By key, whether any record is left that no run of the file is known to be.
    has_candidates: dict[str, bool] = field(default_factory=dict)

    def is_free_for(self, stored: Metadata, run_hash: str) -> bool:
        latest = hashes_of(stored)[-1]
        return stored.id not in self.claimed and (latest == run_hash or latest not in self.hashes)


class Arrival:
    """A run that is being loaded. `name` is what the user calls it, if it is the only one."""

    def __init__(self, run: Import, key: bytes, name: str | None) -> None:
        self.run, self.key, self.hash = run, key, run.metadata.id
        identity, source, fingerprint = run.identity, source_of(run.metadata), Redactor(key).fingerprint
        if identity.id:
            places = [("id", identity.id)]
        else:
            places = [("file", identity.file)] if identity.file else [("name", name)] if name else []
            places += [("start", run.metadata.started_at)] * identity.is_timed
        own_name = None if identity.id else identity.name
        # Where to look for its other forms. Keyed, since a path or an id may hold what a pattern masks.
        self.keys = [
            fingerprint(jsonio.dumps([source["format"], own_name, *place]).hex()) for place in places
        ]
        self.about = fingerprint(jsonio.dumps([source["metadata"], run.metadata.error]).hex())

    @cached_property
    def marks(self) -> Marks:
        return Marks(list(marks_of(self.run.contents, self.key)))

    @cached_property
    def gist(self) -> Gist:
        return gist_of(MemoryRecord(self.run))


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
        self._predecessors: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._marks: dict[str, Marks | None] = {}
        # By key, and then by a mark: the records that end so, and those that pass it.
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

    def matches(self, arrival: Arrival, file: RunsOfFile) -> list[Match]:
        """The closest first. They are claimed, so that no other run of the file gets them."""
        found: dict[str, Match] = {}
        for search in (self._by_content, self._by_steps, self._by_gist, self._sub_agents):
            for match in search(arrival, file):
                if file.is_free_for(match.stored, arrival.hash):
                    found.setdefault(match.stored.id, match)
        matches = sorted(found.values(), key=lambda match: (match.relation, -match.stored.totals.events))
        file.claimed.update(found)
        return matches

    def _by_content(self, arrival: Arrival, file: RunsOfFile) -> Iterator[Match]:
        for stored in self.with_hash(arrival.hash):
            is_longer = hashes_of(stored)[-1] != arrival.hash and _size(stored) > _size(arrival.run.metadata)
            yield Match(stored, Relation.LONGER if is_longer else Relation.SAME)

    def _by_steps(self, arrival: Arrival, file: RunsOfFile) -> list[Match]:
        ids: set[str] = set()
        for key in arrival.keys:
            if key not in file.has_candidates:
                known = map(self.by_id.__getitem__, self._by_key.get(key, ()))
                file.has_candidates[key] = any(file.is_free_for(stored, "") for stored in known)
            if file.has_candidates[key]:
                self._index_marks(key)
                ids.update(self._landmarks.get((key, arrival.marks.ending), ()))
                for landmark in arrival.marks.landmarks():
                    ids.update(self._endings.get((key, landmark), ()))
        free = (stored for stored in self._listed(sorted(ids)) if file.is_free_for(stored, ""))
        found = [Match(stored, relation) for stored in free if (relation := self._relation(stored, arrival))]
        if arrival.run.identity.id and len(file.hashes) == 1:
            return found
        # Several runs may open alike. This is the one that it has gone furthest with.
        found.sort(key=lambda match: (match.relation is Relation.LONGER, -match.stored.totals.events))
        is_known = any(file.is_free_for(stored, arrival.hash) for stored in self.with_hash(arrival.hash))
        return [] if is_known and len(file.hashes) > 1 else found[:1]

    def _relation(self, stored: Metadata, arrival: Arrival) -> Relation | None:
        theirs, ours, metadata = self._marks_of(stored.id), arrival.marks, arrival.run.metadata
        if theirs is None:
            return None
        # With neither, only the file's place says that they are one run, and a file may be written anew.
        is_certain = bool(arrival.run.identity.id or arrival.run.identity.is_timed)
        has_ended = bool(source_of(stored).get("has_ended"))
        is_held, holds = theirs.is_within(ours), ours.is_within(theirs)
        if is_held and holds:
            if _size(stored) > _size(metadata):
                return Relation.LONGER
            if _size(stored) == _size(metadata):
                if source_of(stored).get("about") == arrival.about:
                    return Relation.SAME
                if has_ended and not metadata.outcome:
                    return Relation.LONGER
                if not is_certain and not metadata.outcome:
                    return None
        if is_held and (is_certain or not has_ended):
            return Relation.SHORTER if theirs.begins(ours) else Relation.OUTDATED
        return Relation.LONGER if holds and (is_certain or not metadata.outcome) else None

    def _by_gist(self, arrival: Arrival, file: RunsOfFile) -> list[Match]:
        """For records that another release or another user stored, whose steps may be laid out otherwise."""
        run, found = arrival.run, []
        if len(file.hashes) > 1 and self.with_hash(arrival.hash):
            return []
        for stored in self._listed(self._unmarked.candidates(run, lambda: arrival.gist)):
            if self.is_marked(stored) or not file.is_free_for(stored, ""):
                continue
            theirs = self._unmarked.gist(stored.id)
            if theirs.is_within(arrival.gist) or is_unchanged_since(stored, run, self._redactor):
                found.append(Match(stored, Relation.OUTDATED))
            elif arrival.gist.stops_short_of(theirs):
                found.append(Match(stored, Relation.LONGER))
            elif theirs.shares_a_call_with(arrival.gist):
                found.append(Match(stored, Relation.OUTDATED))
        if len(file.hashes) == 1:
            return found
        names = {run.metadata.name, *listed_in_source(run.metadata, "other_names")}
        alike = [
            match
            for match in found
            if match.stored.name in names or self._unmarked.gist(match.stored.id).is_within(arrival.gist)
        ]
        return sorted(alike, key=lambda match: match.stored.name not in names)[:1]

    def _sub_agents(self, arrival: Arrival, file: RunsOfFile) -> Iterator[Match]:
        for path in file.included if len(file.hashes) == 1 else ():
            ids = self._by_path.get(self._redactor.mask(str(path.absolute())), ())
            yield from (Match(stored, Relation.PART) for stored in self._listed(ids))

    def _index_marks(self, key: str) -> None:
        for id in self._unindexed.pop(key, ()):
            if marks := self._marks_of(id):
                self._endings[key, marks.ending].add(id)
                for landmark in marks.landmarks():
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


def _size(metadata: Metadata) -> tuple[int, int, int]:
    """A log adds a step's results and counts after the step itself."""
    totals = metadata.totals
    return totals.steps, totals.events, totals.input_tokens + totals.output_tokens
