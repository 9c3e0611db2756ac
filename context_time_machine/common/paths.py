"""Paths and folders: one inside another, a repository's own, and the real working folder."""

import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_left: list[str] = []


def is_in_folder(path: str, folder: str) -> bool:
    """By their names alone. A folder is in itself."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def replace_folder(text: str, old: str, new: str) -> str:
    """Not where it is only a part of another path. In JSON, it may follow an escaped newline."""
    return re.sub(rf"(?:(?<![\w.-])|(?<=\\[nrt])){re.escape(old)}(?![\w-]|\.\w)", lambda _: new, text)


class Repository(NamedTuple):
    top: Path
    # A worktree has a folder of its own for HEAD and the index, and shares the rest.
    own: Path
    shared: Path


def repository_of(folder: str) -> Repository | None:
    """Found by reading its files, since starting git would delay the agent."""
    with suppress(OSError, ValueError):
        for top in (Path(folder), *Path(folder).parents) if folder else ():
            if (own := top / ".git").is_file():
                own = _named_in(own, "gitdir:")
            if own.exists():
                shared = _named_in(own / "commondir") if (own / "commondir").is_file() else own
                return Repository(top, own, shared)
    return None


def _named_in(file: Path, label: str = "") -> Path:
    return Path(os.path.normpath(file.parent / os.fsdecode(file.read_bytes()).removeprefix(label).strip()))


def real_working_folder() -> str:
    """A fork may move this process into a private copy, while the store stays where it was."""
    return _left[0] if _left else os.getcwd()


def is_in_a_copy() -> bool:
    return bool(_left)


@contextmanager
def moved_to(copy: str) -> Iterator[None]:
    _left.append(os.getcwd())
    try:
        with chdir(copy):
            yield
    finally:
        _left.pop()
