"""The records of a run's child processes. A fork is no child: it is a run of its own."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import METADATA_FILE, Metadata, read_metadata
from context_time_machine.records.store.ownership import is_record

# Some file systems round their times.
_SLACK_SECONDS = 5


class ChildIndex:
    """Which records spawned which, by id. Renamed folders can make a loop, so no record is visited twice."""

    def __init__(self, records: Iterable[Metadata | None]) -> None:
        self._children: defaultdict[str, list[Metadata]] = defaultdict(list)
        self._parents: dict[str, str] = {}
        for record in records:
            if record and record.spawned_by and not record.parent:
                self._children[record.spawned_by].append(record)
                self._parents[record.id] = record.spawned_by

    def parent_of(self, id: str) -> str | None:
        return self._parents.get(id)

    def ancestors(self, id: str) -> list[str]:
        line = [id]
        while (parent := self._parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line[1:]

    def descendants(
        self, *ids: str, unless: Callable[[Metadata], bool] = lambda child: False
    ) -> dict[str, Metadata]:
        """Each comes after its parent. A child that `unless` holds for is left out, with its own children."""
        found: dict[str, Metadata] = {}
        parents, seen = list(ids), set(ids)
        for parent in parents:
            for child in self._children.get(parent, ()):
                if child.id not in seen and not unless(child):
                    seen.add(child.id)
                    parents.append(child.id)
                    found[child.id] = child
        return found


def descendants(folder: Path, metadata: Metadata | None) -> list[Path]:
    """Its children, theirs, and so on. They lie beside it, or inside it for a marked test or an export.

    `metadata` is None for a record whose own cannot be read.
    """
    inside = (folder / layout.CHILDREN_FOLDER / name for name in _names_in(folder / layout.CHILDREN_FOLDER))
    if kept := sorted(filter(is_record, inside)):
        return kept
    index = ChildIndex(map(_metadata_of, _written_since(folder.parent, metadata)))
    found = index.descendants(folder.name).values()
    return [folder.parent / child.id for child in sorted(found, key=lambda child: child.started)]


def relatives(folder: Path, metadata: Metadata) -> list[Path]:
    """The other records of its run: its ancestors, and all of their descendants."""
    line = [folder]
    while metadata.spawned_by and not metadata.parent:
        is_inside = folder.parent.name == layout.CHILDREN_FOLDER and is_record(folder.parent.parent)
        above = folder.parent.parent if is_inside else folder.parent / Path(metadata.spawned_by).name
        if above in line or (its_metadata := _metadata_of(above)) is None:
            break
        folder, metadata = above, its_metadata
        line.append(folder)
    return [other for other in dict.fromkeys([*line, *descendants(folder, metadata)]) if other != line[0]]


def has_children(folder: Path) -> bool:
    return bool(descendants(folder, _metadata_of(folder)))


def _metadata_of(folder: Path) -> Metadata | None:
    with suppress(DamagedRecord):
        return read_metadata(folder, salvage=True) if os.path.isfile(folder / METADATA_FILE) else None
    return None


def _written_since(store: Path, metadata: Metadata | None) -> Iterator[Path]:
    """A store may hold thousands of older records, none of which can be a child."""
    earliest = min(metadata.started, metadata.added).timestamp() - _SLACK_SECONDS if metadata else 0
    for name in _names_in(store):
        with suppress(OSError):
            if os.stat(f"{store}{os.sep}{name}{os.sep}{layout.EVENTS_FILE}").st_mtime < earliest:
                continue
        yield store / name


def _names_in(parent: Path) -> list[str]:
    try:
        return os.listdir(parent)
    except OSError:
        return []
