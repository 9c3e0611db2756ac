"""Append-only JSON Lines files: whole lines in, and damage named on the way out."""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from context_time_machine.common.errors import DamagedRecord, DeletedRecord
from context_time_machine.records.format.layout import CONTEXTS_FOLDER, OWNER_ONLY

CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_APPEND_FLAGS = CREATE_FLAGS & ~os.O_CREAT | os.O_APPEND
# What data of the wrong shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error)

_SETTLING_SECONDS = 0.1


def write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def _record_of(path: Path) -> Path:
    return path.parent.parent if path.parent.name == CONTEXTS_FOLDER else path.parent


def absence_of(path: Path) -> DamagedRecord:
    """Files go one by one, so a folder that has only just changed is given a moment to go too."""
    folder = _record_of(path)
    for _ in range(100):
        changed = 0.0
        for directory in (folder, folder / CONTEXTS_FOLDER):
            with suppress(OSError):
                changed = max(changed, directory.stat().st_mtime)
        if abs(time.time() - changed) > _SETTLING_SECONDS:
            break
        time.sleep(_SETTLING_SECONDS / 5)
    if folder.exists():
        return damaged(path, "is missing")
    # Here, since a recording never needs it.
    from context_time_machine.records.format.store_commands import command_for

    listing = command_for(folder.parent.parent, "sessions")
    return DeletedRecord(f"record {folder.name} was deleted; `{listing}` lists those that remain")


def damaged(path: Path, problem: str) -> DamagedRecord:
    folder = _record_of(path)
    return DamagedRecord(
        f"record {folder.name} is damaged: {path.relative_to(folder)} {problem}; "
        "restore it from a copy, or record the run again"
    )


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise absence_of(path) from None
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None


@contextmanager
def parsing(path: Path, problem: str) -> Iterator[None]:
    """Report data of the wrong shape as damage to `path`."""
    try:
        yield
    except DamagedRecord:
        raise
    except MALFORMED:
        raise damaged(path, problem) from None


class LineWriter:
    """Unbuffered: a line is with the kernel, and so survives `kill -9`, when `append` returns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = os.open(path, CREATE_FLAGS | os.O_APPEND, OWNER_ONLY)
        self.size = 0
        self.count = 0

    @property
    def descriptor(self) -> int:
        assert self._descriptor is not None
        return self._descriptor

    def append(self, line: bytes) -> None:
        """After `close`, the file is opened for this line alone."""
        kept = self._descriptor
        descriptor = os.open(self._path, _APPEND_FLAGS) if kept is None else kept
        try:
            written = os.write(descriptor, line)
            if written < len(line):
                write_all(descriptor, line[written:])
            self.size, self.count = self.size + len(line), self.count + 1
        except BaseException:
            # Half a line left by a full disk would spoil the next one.
            with suppress(OSError):
                os.ftruncate(descriptor, self.size)
            raise
        finally:
            if kept is None:
                os.close(descriptor)

    def append_numbered(self, fields: bytes) -> int:
        """Write `{"id": n, fields}` as line n, counting from 1."""
        number = self.count + 1
        self.append(b'{"id":%d,%b}\n' % (number, fields))
        return number

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
