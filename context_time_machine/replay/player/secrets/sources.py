"""The files in which the real value behind a mask may still be, the likeliest first."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.paths import repository_of
from context_time_machine.records.format.reader import Record

_LARGEST_FILE = 2 << 20
_MOST_NAMES = 50_000
_MOST_CHARACTERS = 64 << 20
_PATH = re.compile(r"\\[nrt]|([\w./~@+-]{1,300})")
_NOT_THE_USERS = frozenset(
    {".git", ".hg", ".timemachine", ".venv", "venv", "node_modules", "site-packages", "__pycache__", ".cache"}
)


class SecretSource(NamedTuple):
    text: str
    # Whether the record names the file, as against its only being in the run's folder.
    is_named: bool


def sources_of(
    record: Record, reveal: Callable[[str], str], replies: Callable[[], list[str]], covered: dict[str, str]
) -> Iterator[SecretSource]:
    """Nothing is read until it is asked for. `reveal` undoes any mask in a path.

    `replies` may name files too, which is the only trace of them if the tools are not recorded.
    """
    folders = [reveal(record.metadata.cwd)] if record.metadata.cwd else []
    with suppress(OSError):
        folders = list(dict.fromkeys([*folders, os.getcwd()]))

    def with_covered(paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            yield path
            yield from (
                at + path[len(folder) :]
                for folder, at in covered.items()
                if Path(path).is_relative_to(folder)
            )

    def resolved(names: Iterable[str]) -> Iterator[str]:
        paths = (
            os.path.join(folder, os.path.expanduser(reveal(name))) for name in names for folder in folders
        )
        return with_covered(islice(paths, _MOST_NAMES))

    def named_in_replies() -> Iterator[str]:
        yield from dict.fromkeys(_PATH.findall(" ".join(replies())))

    paths = chain(
        ((path, True) for path in resolved(_named_paths(record))),
        ((path, False) for path in _git_settings(folders)),
        (
            (path, False)
            for path in islice(_paths_under(list(dict.fromkeys(with_covered(folders)))), _MOST_NAMES)
        ),
        ((path, True) for path in resolved(named_in_replies())),
    )
    seen: set[str] = set()
    budget = _MOST_CHARACTERS
    for path, is_named in paths:
        if budget > 0 and path not in seen and (text := _text_of(path)):
            seen.add(path)
            budget -= len(text)
            yield SecretSource(text, is_named)


def _named_paths(record: Record) -> Iterator[str]:
    """The files that the agent opened, and then each word of its commands and its tools' arguments."""
    seen: set[str] = set()

    def words(value: object) -> list[str]:
        new = [
            word for word in dict.fromkeys(_PATH.findall(jsonio.dumps(value).decode())) if word not in seen
        ]
        seen.update(new)
        return new

    with suppress(DamagedRecord):
        starts = list(record.system_call_events())
        yield from dict.fromkeys(start.path for start in starts if start.path is not None)
        for start in starts:
            yield from (os.path.join(str(start.cwd or ""), word) for word in words(start.command or ""))
        for run in record.tool_runs():
            yield from words(record.value(run.start, "arguments"))


def _git_settings(folders: list[str]) -> Iterator[str]:
    """`git remote -v` names no file. The folder may be deep in a repository, or in a worktree of one."""
    for folder in folders:
        while repository := repository_of(folder):
            yield str(repository.shared / "config")
            folder = "" if repository.top == repository.top.parent else str(repository.top.parent)
    yield os.path.expanduser("~/.gitconfig")


def _paths_under(folders: list[str]) -> Iterator[str]:
    """Level by level, since settings are mostly near the top. A command such as `grep -r` names no file."""
    waiting = deque(folders)
    while waiting:
        with suppress(OSError, ValueError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield os.path.join(entry.path, "config") if entry.name == ".git" else entry.path
                if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_THE_USERS:
                    waiting.append(entry.path)


def _text_of(path: str) -> str:
    with suppress(OSError, ValueError):
        # Reading a pipe or a device could hang, or take what is somebody else's.
        if os.path.isfile(path) and 0 < os.path.getsize(path) <= _LARGEST_FILE:
            with open(path, encoding="utf-8", errors="replace", newline="") as file:
                return file.read(_LARGEST_FILE)
    return ""
