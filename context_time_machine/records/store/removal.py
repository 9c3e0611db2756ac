"""Remove our files by name, never a folder with whatever it holds. Another process may be doing the same."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from context_time_machine.records.format import layout, liveness
from context_time_machine.records.format.metadata import METADATA_FILE
from context_time_machine.records.store import ownership

# A writer locks its folder a moment after making it.
_STARTING_SECONDS = 1.0


def remove_record(folder: Path) -> list[Path]:
    """Returns what was left, since we did not write it. Of a link to a record, only the link goes."""
    if folder.is_symlink():
        target = folder.resolve()
        folder.unlink(missing_ok=True)
        return [target]
    left: list[Path] = []
    for path, is_ours in _contents(folder):
        if not is_ours:
            left.append(path)
        elif _is_folder(path):
            _remove_if_empty(path)
        else:
            path.unlink(missing_ok=True)
    return left


def foreign_files(folder: Path) -> list[Path]:
    """What `remove_record` would leave."""
    return [folder] if folder.is_symlink() else [path for path, is_ours in _contents(folder) if not is_ours]


def _contents(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each path of a record and whether it is ours, in the order of removal. No link is followed."""
    # The metadata is last, so that a removal which is cut short leaves a record that can be removed again.
    for path in sorted(entries_of(folder), key=lambda path: path.name == METADATA_FILE):
        if not _is_folder(path):
            yield path, path.name in ownership.RECORD_FILES or not os.path.lexists(path)
            continue
        if path.name == layout.CHILDREN_FOLDER:
            for child in entries_of(path):
                is_record = _is_folder(child) and ownership.is_record(child)
                yield from _contents(child) if is_record else [(child, False)]
        elif path.name == layout.CONTEXTS_FOLDER:
            for file in entries_of(path):
                yield file, layout.is_snapshot_name(f"{path.name}/{file.name}")
        elif path.name == layout.OBJECTS_FOLDER:
            yield from _objects(path)
        yield path, path.name in (layout.CHILDREN_FOLDER, layout.CONTEXTS_FOLDER, layout.OBJECTS_FOLDER)
    if _is_folder(folder):
        yield folder, True


def _objects(folder: Path) -> Iterator[tuple[Path, bool]]:
    ours = {Path(path) for _, path in ownership.object_files(folder)}
    for path in entries_of(folder):
        is_group = _is_folder(path) and bool(ownership.OBJECT_GROUP.fullmatch(path.name))
        for file in entries_of(path) if is_group else ():
            yield file, file in ours or not os.path.lexists(file)
        yield path, is_group or (path.name == layout.IGNORE_FILE and not _is_folder(path))


def remove_sample_cache(root: Path, record_id: str) -> list[Path]:
    """Returns the file at the sample cache's place, if it is not ours."""
    path = layout.sample_cache_path(root, record_id)
    if ownership.is_sample_cache(path, has_our_name=True):
        path.unlink(missing_ok=True)
    return [path] if os.path.lexists(path) else []


def is_scaffolding(folder: Path) -> bool:
    """Whether it is a record's folder with nothing in it yet, or the folder that an import works in."""
    if folder.name.startswith(layout.STAGING_PREFIX):
        return _is_folder(folder) and (os.path.isfile(folder / layout.STAGING_LOCK) or not entries_of(folder))
    return ownership.is_unstarted(folder)


def remove_abandoned_scaffolding(records: Path) -> None:
    """What a process left when it was killed as it made a record or an import."""
    for folder in entries_of(records):
        with suppress(OSError):
            if _is_abandoned(folder):
                for imported in filter(_is_folder, entries_of(folder)):
                    remove_record(imported)
                (folder / layout.STAGING_LOCK).unlink(missing_ok=True)
                remove_record(folder)


def entries_of(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _is_abandoned(folder: Path) -> bool:
    locks = (folder / layout.EVENTS_FILE, folder / layout.STAGING_LOCK)
    while is_scaffolding(folder) and not any(map(liveness.is_held, locks)):
        if abs(time.time() - folder.stat().st_mtime) > _STARTING_SECONDS:
            return True
        time.sleep(_STARTING_SECONDS / 20)
    return False


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
            raise
