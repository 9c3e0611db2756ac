"""Remove all of a store's records, or the old ones."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from context_time_machine.records import layout, liveness, store
from context_time_machine.records.layout import Directory
from context_time_machine.records.metadata import METADATA_FILE
from context_time_machine.records.selection import Moment, moment_of
from context_time_machine.records.store import Entry


def clear(*, older_than: Moment = None, dir: Directory = None) -> list[str]:
    """Remove every record, or those that ended before an age or a date, and return their ids."""
    return Clearing(older_than, dir).carry_out()


class Clearing:
    """What would go, so that the user can be asked first."""

    def __init__(self, older_than: Moment, directory: Directory) -> None:
        self.root = layout.store_root(directory)
        self.cutoff = moment_of(older_than, "--older-than")
        # Listed first, so that a record which appears meanwhile does not have its ledger taken for a stray.
        self._ledgers = set(layout.ledgers_folder(self.root).glob("*.jsonl"))
        entries = store.newest_first(directory)
        self.recording = [each.folder.name for each in entries if liveness.is_being_written(each.folder)]
        old = {each.folder.name for each in entries if self._is_old(each)}.difference(self.recording)
        self.needed = sorted(_needed_children(entries, old)) if self.cutoff else []
        old.difference_update(self.needed)
        self.folders = [each.folder for each in entries if each.folder.name in old]
        # Experiments on a file that was never stored leave replies that no record owns.
        strays = self._ledgers - {layout.ledger_path(self.root, each.folder.name) for each in entries}
        self.strays = [each for each in strays if not self.cutoff or _last_written([each]) < self.cutoff]

    def carry_out(self) -> list[str]:
        for stray in self.strays:
            stray.unlink(missing_ok=True)
        deleted = []
        for folder in self.folders:
            # A record is locked a moment after it appears, and the user may have taken long to answer.
            if liveness.is_being_written(folder):
                self.recording.append(folder.name)
            else:
                store.remove(folder, self.root)
                deleted.append(folder.name)
        return deleted

    def _is_old(self, entry: Entry) -> bool:
        """Nothing has happened to it since the cutoff: not its end, its import, or an experiment on it."""
        if self.cutoff is None:
            return True
        if entry.metadata and entry.metadata.added >= self.cutoff:
            return False
        ledger = layout.ledger_path(self.root, entry.folder.name)
        if ledger in self._ledgers and _last_written([ledger]) >= self.cutoff:
            return False
        record = store.summarise(*entry)
        if record.problem:
            return (
                _last_written(entry.folder / each for each in (METADATA_FILE, layout.EVENTS_FILE))
                < self.cutoff
            )
        return record.started_at + timedelta(seconds=record.duration or 0) < self.cutoff


def _needed_children(entries: list[Entry], old: set[str]) -> set[str]:
    """A run that stays needs its children's records to rerun. A server's blocks are runs of their own."""
    children: defaultdict[str, list[str]] = defaultdict(list)
    for _, metadata in entries:
        if metadata and metadata.spawned_by and not metadata.block:
            children[metadata.spawned_by].append(metadata.id)
    staying = [each.folder.name for each in entries if each.folder.name not in old]
    for parent in staying:
        staying += children.pop(parent, [])
    return old.intersection(staying)


def _last_written(paths: Iterable[Path]) -> datetime:
    latest = 0.0
    for path in paths:
        with suppress(OSError):
            latest = max(latest, path.stat().st_mtime)
    return datetime.fromtimestamp(latest, UTC)
