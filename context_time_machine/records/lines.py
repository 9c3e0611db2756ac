"""Append-only JSON Lines files: whole lines in, numbered lines out."""

import os
import zlib
from array import array
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from context_time_machine.errors import DamagedRecord

CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
OWNER_ONLY = 0o600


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
        self.descriptor = os.open(path, CREATE_FLAGS | os.O_APPEND, OWNER_ONLY)
        self.size = 0
        self.count = 0

    def append(self, line: bytes) -> None:
        try:
            written = os.write(self.descriptor, line)
            if written < len(line):
                write_all(self.descriptor, line[written:])
            self.size, self.count = self.size + len(line), self.count + 1
        except BaseException:
            # Half a line left by a full disk would spoil the next one.
            with suppress(OSError):
                os.ftruncate(self.descriptor, self.size)
            raise

    def append_numbered(self, fields: bytes) -> int:
        """Write `{"id": n, fields}` as line n, counting from 1."""
        number = self.count + 1
        self.append(b'{"id":%d,%b}\n' % (number, fields))
        return number

    def close(self) -> None:
        os.close(self.descriptor)


class NumberedLines:
    """Reads what `append_numbered` wrote, scanning no further into the file than it must."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ends = array("q", [0])

    def fields(self, number: int) -> bytes:
        with reading(self.path) as file:
            self._scan(file, number)
            if not 0 < number < len(self._ends):
                raise damaged(self.path, f"has no line {number}")
            file.seek(self._ends[number - 1])
            line = file.read(self._ends[number] - self._ends[number - 1]).rstrip()
        head = b'{"id":%d,' % number
        if not (line.startswith(head) and line.endswith(b"}")):
            raise damaged(self.path, f"line {number} is malformed")
        return line[len(head) : -1]

    def parsing(self, number: int) -> AbstractContextManager[None]:
        return parsing(self.path, f"line {number} is malformed")

    def _scan(self, file: BinaryIO, number: int) -> None:
        file.seek(self._ends[-1])
        while len(self._ends) <= number and (line := file.readline()):
            self._ends.append(self._ends[-1] + len(line))
