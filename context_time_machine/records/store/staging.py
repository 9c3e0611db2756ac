"""Change a store's imports all together or not at all, with no other import under way."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format import layout, liveness
from context_time_machine.records.format.metadata import GIVEN_OUTCOME_FILE, read_metadata, write_metadata
from context_time_machine.records.format.reader import Record, current_metadata
from context_time_machine.records.store import removal
from context_time_machine.records.store.ownership import is_record, is_unstarted
from context_time_machine.records.workspace.copying import copy_objects
from context_time_machine.records.workspace.objects import ObjectStore, locked

# Marks a record that has made way for its longer self, which is not yet in its place.
_OUTGROWN = ".outgrown-"


class Staging:
    """New records wait in a folder that no listing shows. Get one from `staging_for`."""

    def __init__(self, root: Path, until_done: ExitStack) -> None:
        self._root, self._until_done = root, until_done
        self.store = layout.records_folder(root)
        # The exports whose snapshots of the workspace are to come too.
        self.with_files: list[Record] = []
        self._waiting: dict[str, Path] = {}
        self._changes: defaultdict[str, Json] = defaultdict(dict)

    def has(self, id: str) -> bool:
        return id in self._waiting

    def folder_of(self, id: str) -> Path:
        return self._waiting.get(id) or self.store / id

    def new_folder(self, id: str) -> Path:
        """Where to write a record. It takes the place of any that has this id."""
        if self.has(id):
            removal.remove_record(self._waiting[id])
        self._changes.pop(id, None)
        self._waiting[id] = self._folder / id
        return self._waiting[id]

    def change(self, id: str, **metadata: Any) -> None:
        self._changes[id].update(metadata)

    def change_source(self, id: str, **fields: Any) -> None:
        self._changes[id].setdefault("source", {}).update(fields)

    def commit(self) -> None:
        if self.with_files:
            # Until the records are in their places, a sweep would take their objects for nobody's.
            self._until_done.enter_context(locked(self._root))
            objects = ObjectStore(layout.create_objects_folder(self._root))
            for record in self.with_files:
                copy_objects(record, objects)
        # First, since a record that names a successor which never came is still listed.
        for id, changes in self._changes.items():
            folder = self.folder_of(id)
            metadata = read_metadata(folder)
            source = metadata.source and metadata.source | changes.get("source", {})
            write_metadata(folder, replace(replace(metadata, **changes), source=source))
        with ExitStack() as undoing:
            for id, waiting in self._waiting.items():
                self._move_in(waiting, self.store / id, undoing)
            undoing.pop_all()

    def _move_in(self, waiting: Path, place: Path, undoing: ExitStack) -> None:
        if opens(place):
            # A user may have set it while the new record was being written.
            with suppress(OSError):
                os.link(place / GIVEN_OUTCOME_FILE, waiting / GIVEN_OUTCOME_FILE)
            _move(place, waiting.with_name(_OUTGROWN + place.name), undoing)
        elif may_replace(place):
            removal.remove_record(place)
        layout.hide_from_git(place)
        _move(waiting, place, undoing)

    @cached_property
    def _folder(self) -> Path:
        """One that a killed import left is removed by the next."""
        removal.remove_abandoned_scaffolding(self.store)
        enter = self._until_done.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory(prefix=layout.STAGING_PREFIX, dir=self.store)))
        liveness.hold(enter((folder / layout.STAGING_LOCK).open("wb")).fileno())
        return folder


@contextmanager
def staging_for(root: Path) -> Iterator[Staging]:
    store = layout.create_records_folder(root)
    with ExitStack() as until_done:
        # Windows cannot open a folder, and has no such lock.
        with suppress(OSError):
            # Not the records folder, whose lock a running agent waits for at each snapshot.
            descriptor = os.open(root, os.O_RDONLY)
            until_done.callback(os.close, descriptor)
            liveness.hold(descriptor)
        _restore_outgrown(store)
        yield (staging := Staging(root, until_done))
        staging.commit()


def opens(folder: Path) -> bool:
    try:
        return os.path.isdir(folder) and current_metadata(folder).status != "incomplete"
    except DamagedRecord:
        return False


def may_replace(folder: Path) -> bool:
    """Whether it is free, or holds nothing but our own files."""
    if not os.path.lexists(folder):
        return True
    return (is_record(folder) or is_unstarted(folder)) and not removal.foreign_files(folder)


def _move(source: Path, target: Path, undoing: ExitStack) -> None:
    os.rename(source, target)
    undoing.callback(os.rename, target, source)


def _restore_outgrown(store: Path) -> None:
    """For an import that was killed between its two moves."""
    for outgrown in list(store.glob(f"{layout.STAGING_PREFIX}*/{_OUTGROWN}*")):
        if not os.path.lexists(place := store / outgrown.name.removeprefix(_OUTGROWN)):
            os.rename(outgrown, place)
