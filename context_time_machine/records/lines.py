"""Append-only JSON Lines files: whole lines in, numbered lines out."""

import os
import threading
import zlib
from array import array
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from context_time_machine.errors import DamagedRecord

CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_APPEND_FLAGS = CREATE_FLAGS & ~os.O_CREAT | os.O_APPEND
OWNER_ONLY = 0o600

_WINDOW_BYTES = 32 << 10


def write_all(descriptor: int, data: bytes) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def damaged(path: Path, problem: str) -> DamagedRecord:
    folder = path.parent.parent if path.parent.name == "contexts" else path.parent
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
        raise damaged(path, "is missing") from None
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None


@contextmanager
def parsing(path: Path, problem: str) -> Iterator[None]:
    """Report data of the wrong shape as damage to `path`."""
    try:
        yield
    except DamagedRecord:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error):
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


class NumberedLines:
    """Reads what `append_numbered` wrote, scanning little further into the file than it must."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ends = array("q", [0])
        # The bytes around the latest line read, with their offset. The next line wanted is usually near.
        self._window = (0, b"")
        self._lock = threading.RLock()

    def fields(self, number: int) -> bytes:
        line = self._in_window(number) or self._read_around(number)
        head = b'{"id":%d,' % number
        if not (line.startswith(head) and line.endswith(b"}")):
            raise damaged(self.path, f"line {number} is malformed")
        return line[len(head) : -1]

    def parsing(self, number: int) -> AbstractContextManager[None]:
        return parsing(self.path, f"line {number} is malformed")

    def _in_window(self, number: int) -> bytes:
        offset, window = self._window
        if not 0 < number < len(self._ends):
            return b""
        start, end = self._ends[number - 1] - offset, self._ends[number] - offset
        return window[start:end].rstrip() if start >= 0 and end <= len(window) else b""

    def _read_around(self, number: int) -> bytes:
        with self._lock, reading(self.path) as file:
            self._scan(file, number)
            if not 0 < number < len(self._ends):
                raise damaged(self.path, f"has no line {number}")
            start, end = self._ends[number - 1], self._ends[number]
            offset = file.seek(max(0, start - _WINDOW_BYTES))
            window = file.read(min(end + _WINDOW_BYTES, self._ends[-1]) - offset)
            self._window = (offset, window)
        return window[start - offset : end - offset].rstrip()

    def _scan(self, file: BinaryIO, number: int) -> None:
        ends = self._ends
        file.seek(ends[-1])
        while len(ends) <= number and (line := file.readline()):
            ends.append(ends[-1] + len(line))
        if 0 < number < len(ends) and ends[-1] - ends[number] < _WINDOW_BYTES:
            # What follows the last newline may still be being written.
            for line in file.read(_WINDOW_BYTES).split(b"\n")[:-1]:
                ends.append(ends[-1] + len(line) + 1)
