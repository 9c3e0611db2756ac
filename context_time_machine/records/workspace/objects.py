"""A content-addressed store, laid out as git's loose objects so that git can read it."""

import hashlib
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format import layout
from context_time_machine.records.format.layout import OWNER_ONLY
from context_time_machine.records.format.lines import CREATE_FLAGS, write_all

Kind = Literal["blob", "tree"]

OBJECT_ID = re.compile("[0-9a-f]{40}")
LARGEST_FILE = 10 << 20
# Masks may be longer than what they hide.
_LARGEST_OBJECT = 4 * LARGEST_FILE
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_PAGE = 1 << 16


def object_id(kind: Kind, data: bytes) -> str:
    return hashlib.sha1(_header(kind, data) + data, usedforsecurity=False).hexdigest()


def _header(kind: Kind, data: bytes) -> bytes:
    return b"%b %d\0" % (kind.encode(), len(data))


class ObjectStore:
    """It reads from any of its folders, and writes to the first."""

    def __init__(self, *folders: Path) -> None:
        self.folder = folders[0]
        self._prefixes = [f"{folder}{os.sep}" for folder in folders]

    @classmethod
    def of_store(cls, root: Path) -> "ObjectStore":
        return cls(layout.objects_folder(root))

    @classmethod
    def of_record(cls, folder: Path) -> "ObjectStore":
        """A record that is kept outside a store has its own. Its children's are there too."""
        places = [folder.parent.parent, folder.resolve().parent.parent, folder]
        return cls(*map(layout.objects_folder, dict.fromkeys(places)))

    def __add__(self, other: "ObjectStore") -> "ObjectStore":
        return ObjectStore(*map(Path, dict.fromkeys(self._prefixes + other._prefixes)))

    def has(self, name: str) -> bool:
        return any(os.access(_path(prefix, name), os.F_OK) for prefix in self._prefixes)

    def path_of(self, name: str) -> str:
        """Where it is if it is in the first folder."""
        return _path(self._prefixes[0], name)

    def write(self, kind: Kind, data: bytes) -> str:
        name = object_id(kind, data)
        path = self.path_of(name)
        if not os.access(path, os.F_OK):
            _publish(path, zlib.compress(_header(kind, data) + data, 1))
        return name

    def read(self, kind: Kind, name: str) -> bytes:
        stream = zlib.decompressobj()
        with suppress(zlib.error):
            whole = stream.decompress(self._stored(name), _LARGEST_OBJECT)
            data = whole[whole.find(b"\0") + 1 :]
            # zlib has checked the bytes. A tree's name is checked too, or it could be made to hold itself.
            is_whole = stream.eof and whole.startswith(_header(kind, data))
            if is_whole and (kind == "blob" or object_id(kind, data) == name):
                return data
        raise self._damaged(name, "is damaged")

    def _stored(self, name: str) -> bytes:
        for prefix in self._prefixes:
            try:
                descriptor = os.open(_path(prefix, name), _READ_FLAGS)
            except (FileNotFoundError, NotADirectoryError):
                continue
            try:
                data = os.read(descriptor, _PAGE)
                return data + os.read(descriptor, _LARGEST_OBJECT) if len(data) == _PAGE else data
            finally:
                os.close(descriptor)
        raise self._damaged(name, "is missing")

    def _damaged(self, name: str, problem: str) -> DamagedRecord:
        return DamagedRecord(
            f"the workspace's snapshots are damaged: {self.path_of(name)} {problem}; "
            "restore it from a copy, or record the run again"
        )


def _path(prefix: str, name: str) -> str:
    return f"{prefix}{name[:2]}{os.sep}{name[2:]}"


def _publish(path: str, stored: bytes) -> None:
    """An object is there whole or not at all, whenever its writer is killed."""
    draft = f"{path}.{os.urandom(4).hex()}{layout.OBJECT_DRAFT_SUFFIX}"
    try:
        descriptor = os.open(draft, CREATE_FLAGS, OWNER_ONLY)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), layout.OWNER_ONLY_FOLDER, exist_ok=True)
        descriptor = os.open(draft, CREATE_FLAGS, OWNER_ONLY)
    try:
        try:
            write_all(descriptor, stored)
        finally:
            os.close(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


@contextmanager
def locked(root: Path, *, is_exclusive: bool = False) -> Iterator[None]:
    """Writers share it until a record names what they wrote. Whoever frees objects takes it alone."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(layout.records_folder(root), os.O_RDONLY)
    try:
        # Some network file systems have no locks.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH)
        yield
    finally:
        # A forked child may hold the descriptor too, so closing it is not enough.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
