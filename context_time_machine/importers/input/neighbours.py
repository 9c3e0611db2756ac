"""Look into the logs that lie near one, to tell which of them belong with it."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input import documents
from context_time_machine.importers.input.compression import SUFFIXES, decompressed

T = TypeVar("T")

_ENDINGS = tuple(f".jsonl{suffix}" for suffix in ("", *SUFFIXES))
_REMEMBERED_FILES = 50_000


def logs_in(folder: Path) -> list[Path]:
    """By name, so that a plain file comes before its compressed copy."""
    with suppress(OSError, ValueError), os.scandir(folder) as found:
        names = [entry.name for entry in found if entry.name.endswith(_ENDINGS) and entry.is_file()]
        return [folder / name for name in sorted(names)]
    return []


def stem(path: Path) -> str:
    return path.name.rpartition(".jsonl")[0] or path.stem


def lines_in(path: Path) -> Iterator[Json]:
    """As far as the file can be read, since it may well be no part of the run."""
    with suppress(OSError, documents.Unreadable), path.open("rb") as file, decompressed(file) as plain:
        encoding = json.detect_encoding(plain.read(4))
        plain.seek(0)
        # By lines, where a source would read far ahead of the one that is wanted.
        with io.TextIOWrapper(plain, encoding, errors="replace") as text:
            while line := text.readline(documents.MAX_BYTES):
                if isinstance(fields := documents.embedded(line.strip()), dict):
                    yield fields


def remembered(look: Callable[[Path], T]) -> Callable[[Path], T | None]:
    """Until the file changes. Loading a folder would otherwise read each file once for each other."""

    @lru_cache(_REMEMBERED_FILES)
    def at_version(path: Path, *version: int) -> T:
        return look(path)

    def current(path: Path) -> T | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return at_version(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    return current
