"""The records of a run's child processes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from context_time_machine.errors import DamagedRecord
from context_time_machine.records import layout
from context_time_machine.records.metadata import Metadata, read_metadata

# Some file systems round their times.
_SLACK_SECONDS = 5


def descendants(folder: Path, metadata: Metadata) -> list[Path]:
    """Its children, theirs, and so on. They lie beside it, or inside it if it is a marked test's."""
    if kept := _names_in(folder / layout.CHILDREN_FOLDER):
        return [folder / layout.CHILDREN_FOLDER / name for name in sorted(kept)]
    children: defaultdict[str, list[tuple[Metadata, Path]]] = defaultdict(list)
    for each in _written_since(folder.parent, metadata):
        with suppress(DamagedRecord):
            child = read_metadata(each)
            if child.spawned_by:
                children[child.spawned_by].append((child, each))
    found = children.pop(metadata.id, [])
    for child, _ in found:
        found += children.pop(child.id, [])
    return [each for _, each in sorted(found, key=lambda row: row[0].started)]


def has_children(folder: Path) -> bool:
    with suppress(DamagedRecord):
        return bool(descendants(folder, read_metadata(folder)))
    return False


def _written_since(store: Path, metadata: Metadata) -> Iterator[Path]:
    """A store may hold thousands of older records, none of which can be a child."""
    earliest = metadata.started.timestamp() - _SLACK_SECONDS
    for name in _names_in(store):
        try:
            if os.stat(f"{store}{os.sep}{name}{os.sep}{layout.EVENTS_FILE}").st_mtime >= earliest:
                yield store / name
        except OSError:
            continue


def _names_in(parent: Path) -> list[str]:
    try:
        return os.listdir(parent)
    except OSError:
        return []
