"""Remove one of a store's records, all of them, or the old ones."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.records.format import layout, liveness
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.metadata import METADATA_FILE, Metadata, read_metadata
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.records.store import ownership, removal
from context_time_machine.records.store.catalog import (
    Reference,
    StoreEntry,
    find,
    newest_first,
    successors_among,
    summarise,
)
from context_time_machine.records.store.child_records import ChildIndex, descendants
from context_time_machine.records.store.freeing import free_objects, trees_named_by
from context_time_machine.records.store.selection import Moment, moment_of

_MOST_NAMED = 10


class Deletion(NamedTuple):
    # The ids, with the run's own first.
    deleted: list[str]
    # What lay among their files, and stays because we did not write it.
    left: list[Path]
    # What else stays of the run, and why.
    notes: list[str]


def delete(record: Reference, *, dir: Directory = None) -> str:
    """Remove a record with its child records, and return its id. A run that is still going is refused."""
    deletion = delete_run(record, dir)
    _log_left(deletion.left, deletion.notes)
    return deletion.deleted[0]


def delete_run(record: Reference, directory: Directory = None) -> Deletion:
    folder = find(record, directory, to_change=True)
    earlier_forms: list[str] = []
    try:
        children = descendants(folder, metadata := read_metadata(folder))
        earlier_forms = _forms_replaced_by(folder) if metadata.made_by == "import" else []
    except DamagedRecord:
        children = descendants(folder, None)
    for member in (folder, *children):
        if liveness.is_being_written(member):
            which = "" if member == folder else f", a child of {folder.name},"
            raise BadInput(f"record {member.name}{which} is still being written; stop its process first")
    # A record that is given by its path may be in another store, and have experiments in either.
    roots = {layout.store_root(directory)}
    is_stored = folder.parent == layout.records_folder(folder.parent.parent)
    if is_stored:
        roots.add(folder.parent.parent)
    released = trees_named_by([folder, *children]) if is_stored else set()
    left: list[Path] = []
    # The newest child first, so that an interruption leaves none without its parent.
    for member in (*reversed(children), folder):
        # Children that lie inside the record go with its files, and so are never reached through a link.
        if member.parent == folder.parent:
            left += removal.remove_record(member)
        for root in roots:
            # If only a copy was removed, the experiments still belong to the original.
            if not ownership.is_record(layout.records_folder(root) / member.name):
                left += removal.remove_sample_cache(root, member.name)
    notes = free_objects(folder.parent.parent, released)
    for id in earlier_forms:
        command = command_for(folder.parent.parent, "delete", id)
        notes.append(f"An earlier form of its run is still stored; `{command}` removes that.")
    return Deletion([member.name for member in (folder, *children)], left, notes)


def _forms_replaced_by(folder: Path) -> list[str]:
    if folder.parent != layout.records_folder(folder.parent.parent):
        return []
    successors = successors_among(newest_first(folder.parent.parent))
    return [id for id, successor in successors.items() if successor == folder.name]


def describe_left(left: list[Path]) -> list[str]:
    lines = [f"Left {path}, which does not seem to be timemachine's." for path in left[:_MOST_NAMED]]
    return lines + [f"Left {len(left) - len(lines):,} more."] * (len(left) > len(lines))


def _log_left(left: list[Path], notes: list[str]) -> None:
    """For callers in Python, whose result is only ids."""
    import logging

    for line in [*describe_left(left), *notes]:
        logging.getLogger("context_time_machine").warning(line)


def clear(*, older_than: Moment = None, dir: Directory = None) -> list[str]:
    """Remove every record, or those that ended before an age or a date, and return their ids."""
    clearing = Clearing(older_than, dir)
    deleted = clearing.carry_out()
    _log_left(clearing.left, clearing.notes)
    return deleted


class Clearing:
    """What would go, so that the user can be asked first."""

    def __init__(self, older_than: Moment, directory: Directory) -> None:
        self.root = layout.store_root(directory)
        self.cutoff = moment_of(older_than, "--older-than")
        # Listed first, so that a record which appears meanwhile does not have its samples taken for strays.
        caches = removal.entries_of(layout.sample_caches_folder(self.root))
        entries = newest_first(directory)
        self._index = ChildIndex(entry.metadata for entry in entries)
        self.recording = [entry.folder.name for entry in entries if liveness.is_being_written(entry.folder)]
        old = {entry.folder.name for entry in entries if self._is_old(entry)}.difference(self.recording)
        staying = {entry.folder.name for entry in entries} - old
        # A run that is under experiment may be forked again, and then needs even its workers' blocks.
        studied = self._index.descendants(*filter(self._has_new_experiment, staying))
        self.needed = sorted(old & self._whole_runs(staying.union(studied)))
        old.difference_update(self.needed)
        self.folders = [entry.folder for entry in entries if entry.folder.name in old]
        self.child_count = sum(self._index.parent_of(id) in old for id in old)
        # Experiments on a file that was never stored leave replies that no record owns.
        owned = {layout.sample_cache_path(self.root, entry.folder.name) for entry in entries}
        unowned = [cache for cache in caches if cache not in owned]
        strays = set(filter(_is_sample_cache, unowned))
        self.strays = [stray for stray in strays if not self.cutoff or _last_written([stray]) < self.cutoff]
        # What we cannot be sure that we wrote.
        self.left = [
            path
            for path in (*self._beside_records(entries), *unowned)
            if path not in strays and path.name != layout.IGNORE_FILE and os.path.lexists(path)
        ]
        # Why the files of the snapshots stay, if they do.
        self.notes: list[str] = []

    def carry_out(self) -> list[str]:
        # A record is locked a moment after it appears, and the user may have taken long to answer.
        started = [folder.name for folder in self.folders if liveness.is_being_written(folder)]
        spared = self._whole_runs(started)
        self.recording += started
        self.needed += [folder.name for folder in self.folders if folder.name in spared - {*started}]
        self.folders = [folder for folder in self.folders if folder.name not in spared]
        for stray in self.strays:
            stray.unlink(missing_ok=True)
        # Children first, so that an interruption leaves none without its parent.
        for folder in sorted(self.folders, key=lambda folder: -len(self._index.ancestors(folder.name))):
            self.left += removal.remove_record(folder) + removal.remove_sample_cache(self.root, folder.name)
        removal.remove_abandoned_scaffolding(layout.records_folder(self.root))
        self.notes = free_objects(self.root)
        return [folder.name for folder in self.folders]

    def _whole_runs(self, ids: Iterable[str]) -> set[str]:
        """These records, their ancestors, and the children that any of them needs in order to rerun."""
        heads = {member for id in ids for member in (id, *self._index.ancestors(id))}
        return heads.union(self._index.descendants(*heads, unless=_is_served_block))

    def _beside_records(self, entries: list[StoreEntry]) -> list[Path]:
        known = {entry.folder for entry in entries}
        return [
            path
            for path in removal.entries_of(layout.records_folder(self.root))
            if path not in known and not removal.is_scaffolding(path) and not ownership.is_record(path)
        ]

    def _has_new_experiment(self, id: str) -> bool:
        return (
            self.cutoff is not None
            and _last_written([layout.sample_cache_path(self.root, id)]) >= self.cutoff
        )

    def _is_old(self, entry: StoreEntry) -> bool:
        """Nothing has happened to it since the cutoff: not its end, its import, or an experiment on it."""
        if self.cutoff is None:
            return True
        if entry.metadata and entry.metadata.added >= self.cutoff:
            return False
        if self._has_new_experiment(entry.folder.name):
            return False
        record = summarise(*entry)
        if record.problem:
            return (
                _last_written(entry.folder / name for name in (METADATA_FILE, layout.EVENTS_FILE))
                < self.cutoff
            )
        return record.started_at + timedelta(seconds=record.duration or 0) < self.cutoff


def _is_served_block(metadata: Metadata) -> bool:
    """A server may run for months, so each block that it serves is a run with an age of its own."""
    return metadata.block is not None and metadata.made_by == "host"


def _is_sample_cache(path: Path) -> bool:
    if path.suffix != ".jsonl":
        return False
    with suppress(OSError):
        # An experiment that got no reply leaves an empty one.
        if layout.is_ours_alone(path.parent.parent) and not path.lstat().st_size:
            return True
    return ownership.is_sample_cache(path, has_our_name=layout.is_made_id(path.stem))


def _last_written(paths: Iterable[Path]) -> datetime:
    latest = datetime.min.replace(tzinfo=UTC)
    for path in paths:
        with suppress(OSError):
            latest = max(latest, datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return latest
