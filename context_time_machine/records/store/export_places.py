"""Where in a store an export's records go."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import format_time, read_metadata, write_metadata
from context_time_machine.records.format.payloads import digest
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store import bundle
from context_time_machine.records.store.staging import Staging
from context_time_machine.records.workspace.timeline import Timeline


def stage_export(run: list[Record], staging: Staging) -> list[str]:
    """`run` is a record, followed by its children. Returns their ids, of which the store may have some."""
    places = _places_of_export(run, staging.folder_of)
    for place in places:
        if not os.path.lexists(staging.folder_of(place.name)):
            _copy_export(place, staging.new_folder(place.name))
            if Timeline(place.record).start:
                staging.with_files.append(place.record)
    return [place.name for place in places]


class _Place(NamedTuple):
    """One of an export's records, with the id and the parent that it has in the store."""

    record: Record
    name: str
    spawned_by: str | None


def _places_of_export(run: list[Record], holder_of: Callable[[str], Path]) -> list[_Place]:
    """They keep their ids, so that their forks find them, unless another form of the run has one of those."""
    places, version = _renamed(run, ""), ""
    while not all(_fits(place, holder_of(place.name), is_child=place is not places[0]) for place in places):
        files = b"".join(jsonio.dumps(bundle.files_of(record.folder)) for record in run)
        version = digest(version.encode() + files).hex()[:6]
        places = _renamed(run, f"-{version}")
    return places


def _renamed(run: list[Record], suffix: str) -> list[_Place]:
    head, *children = run
    names = {record.metadata.id: record.metadata.id + suffix for record in run}
    name = names[head.metadata.id]
    # A second form of a child must not join the first one's parent, whose rerun would expect both.
    places = [_Place(head, name, None if suffix else head.metadata.spawned_by)]
    for child in children:
        # A marked test's children know it by an id that it no longer has.
        parent = names.get(child.metadata.spawned_by or "", name)
        places.append(_Place(child, names[child.metadata.id], parent))
    return places


def _fits(place: _Place, holder: Path, *, is_child: bool) -> bool:
    """Whether its folder is free, or holds that very record."""
    if not os.path.lexists(holder):
        return True
    with suppress(DamagedRecord):
        has_parent = not is_child or read_metadata(holder).spawned_by == place.spawned_by
        is_same = has_parent and bundle.files_of(holder) == bundle.files_of(place.record.folder)
        return is_same and _has_snapshots_of(place.record, holder)
    return False


def _has_snapshots_of(record: Record, holder: Path) -> bool:
    """The store may have the run from an export that lacked its files."""
    wanted = Timeline(record)
    if wanted.start is None:
        return True
    if holder.parent.name.startswith(layout.STAGING_PREFIX):
        return read_metadata(holder).workspace == record.metadata.workspace
    return wanted.trees == Timeline(Record(holder)).trees


def _copy_export(place: _Place, folder: Path) -> None:
    apart = shutil.ignore_patterns(layout.CHILDREN_FOLDER, layout.OBJECTS_FOLDER)
    shutil.copytree(place.record.folder, folder, ignore=apart)
    now = format_time(time.time())
    write_metadata(
        folder, replace(read_metadata(folder), spawned_by=place.spawned_by, imported_at=now, replaced_by=[])
    )
