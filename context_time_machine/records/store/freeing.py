"""Remove the objects that no record of a store names any more."""

import os
import re
import time
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import FORMAT_VERSION, METADATA_FILE
from context_time_machine.records.store.ownership import OBJECT_GROUP, is_record, object_files
from context_time_machine.records.workspace.objects import OBJECT_ID, ObjectStore, locked

# Recorders wait for the lock, so a long sweep lets go of it this often.
_LOCKED_SECONDS, _PAUSE_SECONDS = 0.25, 0.005
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_EVENT_TREE = re.compile(rb'"tree": ?"([0-9a-f]{40})"')
_TREE_LINE = re.compile(rb"[^\0]+\0.{20}", re.DOTALL)
_FOLDER_MODE = re.compile(rb"[0-7]*4[0-7]{4} ")


class _Unreadable(Exception):
    """Its text is the id of a record that may name anything."""


def trees_named_by(folders: Iterable[Path]) -> set[str] | None:
    """None if one of the records cannot be read."""
    try:
        return {tree for folder in folders for tree in _trees_of(str(folder))}
    except _Unreadable:
        return None


def free_objects(root: Path, released: set[str] | None = None) -> list[str]:
    """`released` are the snapshots of the records that have just gone, if they are known.

    Returns a sentence if objects had to stay.
    """
    folder = layout.objects_folder(root)
    # Behind a link there may be the objects of other stores too.
    is_own = folder.is_dir() and not folder.is_symlink() and layout.records_folder(root).is_dir()
    if released == set() or not is_own:
        return []
    sweep = _Sweep(root)
    try:
        if released is None or not sweep.are_all_named(released):
            sweep.run()
    except _Unreadable as record:
        return [
            f"Kept all of {folder}, which the damaged record {record} may need; deleting that frees the rest."
        ]
    return []


class _Sweep:
    """It reads without the lock. With the lock, it reads only what has changed since."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._store = ObjectStore.of_store(root)
        self._stamps: dict[str, object] = {}
        # The snapshots that have not been walked yet, each with a record that names it.
        self._named: dict[str, str] = {}
        self._walked: set[str] = set()
        self._needed: set[str] = set()
        self._lines: set[bytes] = set()
        # By id, or for a draft by path: its path, and for a tree the trees that it holds.
        self._unneeded: dict[str, tuple[str, list[str] | None]] = {}
        self._garbage: list[str] = []

    def are_all_named(self, trees: set[str]) -> bool:
        """Runs in a workspace that did not change share their snapshots, and then no walk is needed."""
        return any(trees <= self._named.keys() for _ in self._reading_records())

    def run(self) -> None:
        self._catch_up()
        while True:
            with locked(self._root, is_exclusive=True):
                began = time.monotonic()
                self._catch_up()
                # In a huge store, catching up must not take most of the time.
                deadline = began + max(_LOCKED_SECONDS, 4 * (time.monotonic() - began))
                while self._garbage:
                    name = self._garbage.pop()
                    path, _ = self._unneeded.pop(name)
                    with suppress(FileNotFoundError):
                        if name not in self._needed:
                            os.unlink(path)
                    if time.monotonic() > deadline:
                        break
                else:
                    _remove_empty_folders(self._store.folder)
                    return
            time.sleep(_PAUSE_SECONDS)

    def _reading_records(self) -> Iterator[None]:
        records = layout.records_folder(self._root)
        for name in os.listdir(records):
            folder = f"{records}{os.sep}{name}"
            stamp = _stamp(folder)
            if self._stamps.get(name) != stamp:
                self._stamps[name] = stamp
                self._named |= dict.fromkeys(_trees_of(folder), name)
                yield

    def _catch_up(self) -> None:
        deque(self._reading_records(), 0)
        while self._named:
            self._mark(*self._named.popitem())
        known = len(self._unneeded)
        for name, path in object_files(self._store.folder):
            key = name or path
            if key not in self._needed and key not in self._unneeded:
                self._unneeded[key] = path, self._subtrees(name, path) if name else None
        if len(self._unneeded) > known:
            self._garbage = self._contents_first()

    def _contents_first(self) -> list[str]:
        """They are removed from the end, so a sweep that is killed leaves every tree whole."""
        trees = {name: held for name, (_, held) in self._unneeded.items() if held is not None}
        holders = Counter(chain.from_iterable(trees.values()))
        order = [name for name in trees if not holders[name]]
        for name in order:
            for child in trees[name]:
                holders[child] -= 1
                if not holders[child] and child in trees:
                    order.append(child)
        return [*(self._unneeded.keys() - trees.keys()), *reversed(order)]

    def _mark(self, tree: str, record: str) -> None:
        waiting = [tree]
        while waiting:
            if (name := waiting.pop()) in self._walked:
                continue
            try:
                # A tree shares nearly all its lines with another.
                lines = set(_TREE_LINE.findall(self._store.read("tree", name))) - self._lines
            except DamagedRecord:
                # A record may have been copied here without its files, or have them in its own folder.
                if name == tree and not self._store.has(name):
                    continue
                raise _Unreadable(record) from None
            self._walked.add(name)
            self._lines |= lines
            self._needed.update([name, *(line[-20:].hex() for line in lines)])
            waiting += _folders_among(lines)

    def _subtrees(self, name: str, path: str) -> list[str] | None:
        """None if it is no tree."""
        with suppress(OSError, zlib.error, DamagedRecord), open(path, "rb", buffering=0) as file:
            if zlib.decompressobj().decompress(file.read(1024), 5) == b"tree ":
                return _folders_among(_TREE_LINE.findall(self._store.read("tree", name)))
        return None


def _folders_among(lines: Iterable[bytes]) -> list[str]:
    return [line[-20:].hex() for line in filter(_FOLDER_MODE.match, lines)]


def _remove_empty_folders(objects: Path) -> None:
    """And the folder of objects itself, once it holds only the file that hides it from git."""
    with suppress(OSError):
        for name in os.listdir(objects):
            with suppress(OSError):
                if OBJECT_GROUP.fullmatch(name):
                    os.rmdir(objects / name)
        if os.listdir(objects) == [layout.IGNORE_FILE]:
            os.unlink(objects / layout.IGNORE_FILE)
        objects.rmdir()


def _stamp(folder: str) -> list[tuple[int, ...]]:
    stamp: list[tuple[int, ...]] = []
    for name in (METADATA_FILE, layout.EVENTS_FILE):
        with suppress(OSError):
            status = os.stat(f"{folder}{os.sep}{name}")
            stamp.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return stamp


def _trees_of(folder: str) -> set[str]:
    """All that `Timeline` could find in it, in a fraction of the time that opening the record takes."""
    try:
        metadata = jsonio.loads_fast(_read(folder, METADATA_FILE))
        if metadata["format_version"] > FORMAT_VERSION:
            raise ValueError
        workspace = metadata.get("workspace") or {}
        if not workspace.get("start"):
            return set()
        trees = {workspace["start"], workspace.get("end") or workspace["start"]}
        events = _read(folder, layout.EVENTS_FILE)
        # The last line may be half written. Damage to any other may have taken a snapshot's name with it.
        lines = events.rpartition(b"\n")[0].replace(b"\n", b",")
        if not (jsonio.is_valid(b"[%b]" % lines) and all(map(OBJECT_ID.fullmatch, trees))):
            raise ValueError
        return trees | set(map(bytes.decode, _EVENT_TREE.findall(events)))
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        is_going = isinstance(error, FileNotFoundError) and _is_being_removed(folder)
        if isinstance(error, PermissionError) or (not is_going and is_record(Path(folder))):
            raise _Unreadable(os.path.basename(folder)) from None
        return set()


def _is_being_removed(folder: str) -> bool:
    """Another process may be deleting it just now, which takes a moment."""
    time.sleep(0.05 * is_record(Path(folder)))
    return not os.path.lexists(folder)


def _read(folder: str, name: str) -> bytes:
    # A user's folder may hold a pipe of that name.
    with open(os.open(f"{folder}{os.sep}{name}", _READ_FLAGS), "rb", buffering=0) as file:
        return file.readall() or b""
