"""Files that were opened for writing before a block, and so raise no audit event inside it."""

import gc
import io
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

_KINDS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_METHODS = ("write", "truncate")


def _paths_by_descriptor() -> dict[int, str]:
    """Only Linux tells, and it gives a descriptor's link the mode that the file was opened in."""
    found = {}
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                link, status = f"/proc/self/fd/{name}", os.fstat(int(name))
                is_a_file = stat.S_ISREG(status.st_mode) and status.st_nlink
                if int(name) > 2 and is_a_file and os.lstat(link).st_mode & stat.S_IWUSR:
                    found[int(name)] = os.readlink(link)
    return found


class OpenFiles:
    """`check` is called with a file's path before each write, and raises to stop it."""

    def __init__(self, is_shut: Callable[[str], bool], check: Callable[[str], None]) -> None:
        self._watched: list[Any] = []
        paths = {number: path for number, path in _paths_by_descriptor().items() if is_shut(path)}
        files: list[Any] = [each for each in gc.get_objects() if type(each) in _KINDS] if paths else []
        # The layers below would also be given what was written before the block.
        below = {
            id(getattr(each, name, None)) for each in files for name in ("buffer", "raw") if _is_open(each)
        }
        for file in filter(_is_open, files):
            with suppress(OSError):
                if (
                    file.fileno() in paths
                    and id(file) not in below
                    and vars(file).keys().isdisjoint(_METHODS)
                ):
                    self._watched.append(file)
                    for name in _METHODS:
                        before = partial(check, paths[file.fileno()])
                        setattr(file, name, partial(_checked, before, file, getattr(file, name)))

    def close(self) -> None:
        while self._watched:
            file = self._watched.pop()
            for name in _METHODS:
                vars(file).pop(name, None)


def _is_open(file: Any) -> bool:
    with suppress(ValueError):
        return not file.closed
    return False


def _checked(check: Callable[[], None], file: Any, wrapped: Callable[..., Any], *args: Any) -> Any:
    if file is not sys.stdout and file is not sys.stderr:
        check()
    return wrapped(*args)
