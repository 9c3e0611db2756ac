"""Find a repository's own folders by reading its files, since starting git would delay the agent."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Repository(NamedTuple):
    top: Path
    # A worktree has a folder of its own for HEAD and the index, and shares the rest.
    own: Path
    shared: Path


def repository_of(folder: str) -> Repository | None:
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
