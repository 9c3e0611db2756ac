"""Files that were opened for writing before a block, and so raise no audit event inside it.

Finding the objects that hold them walks the whole heap, which takes a second once torch is imported. So what
a walk found is kept for the next block.
"""

import atexit
import gc
import io
import os
import stat
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from context_time_machine.recorder.core.origin import hook_entry

_METHODS = ("write", "truncate")


_KINDS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)


class Descriptor(NamedTuple):
    number: int
    path: str
    is_readable: bool


# The list is empty for a descriptor that no file object holds, such as SQLite's.
known_holders: dict[Descriptor, list[weakref.ref[Any]]] = {}
# Or the audit hook would call in here after the module's names have been cleared.
atexit.register(known_holders.clear)


def open_for_writing() -> list[Descriptor] | None:
    """Only Linux tells, and it gives a descriptor's link the mode that the file was opened in."""
    try:
        numbers = map(int, os.listdir("/proc/self/fd"))
    except OSError:
        return None
    found = []
    for number in numbers:
        with suppress(OSError):
            link, status = f"/proc/self/fd/{number}", os.fstat(number)
            mode = os.lstat(link).st_mode
            if number > 2 and stat.S_ISREG(status.st_mode) and status.st_nlink and mode & stat.S_IWUSR:
                found.append(Descriptor(number, os.readlink(link), bool(mode & stat.S_IRUSR)))
    return found


def holders_of(descriptors: list[Descriptor]) -> dict[Descriptor, list[Any]]:
    """Every layer of each file object: text, buffer and raw."""
    known = {descriptor: _known_files(descriptor) for descriptor in descriptors}
    found = {descriptor: files for descriptor, files in known.items() if files is not None}
    if len(found) < len(descriptors):
        # A walk does not see what the program has frozen.
        gc.unfreeze()
        by_number = defaultdict(list)
        for file in [thing for thing in gc.get_objects() if type(thing) in _KINDS]:
            by_number[_number_of(file)].append(file)
        found = {descriptor: by_number[descriptor.number] for descriptor in descriptors}
    known_holders.clear()
    known_holders.update({descriptor: list(map(weakref.ref, files)) for descriptor, files in found.items()})
    return found


def forget_holders(opened: Any) -> None:
    """A path or a descriptor's number is being opened for writing, and so may get a new file object."""
    with suppress(OSError, TypeError, ValueError):
        key = opened if isinstance(opened, int) else os.path.realpath(os.fsdecode(opened))
        for holder in list(known_holders):
            if key in (holder.number, holder.path):
                known_holders.pop(holder, None)


def _known_files(descriptor: Descriptor) -> list[Any] | None:
    if (references := known_holders.get(descriptor)) is None:
        return None
    files = [reference() for reference in references]
    return files if all(_number_of(file) == descriptor.number for file in files) else None


def _number_of(file: Any) -> int | None:
    """None for one that is gone, closed or detached, or that is over memory."""
    with suppress(OSError, ValueError, AttributeError):
        return int(file.fileno())
    return None


class OpenFiles:
    """`check` is called with a file's path before each write, and raises to stop it."""

    def __init__(self, holders: dict[Descriptor, list[Any]], check: Callable[[str], None]) -> None:
        self._watched: list[Any] = []
        for descriptor, files in holders.items():
            before = partial(check, descriptor.path)
            # The layers below would also be given what was written before the block.
            below = {id(getattr(file, name, None)) for file in files for name in ("buffer", "raw")}
            for file in files:
                if id(file) not in below and vars(file).keys().isdisjoint(_METHODS):
                    self._watched.append(file)
                    for name in _METHODS:
                        setattr(file, name, partial(_checked, before, file, getattr(file, name)))

    def close(self) -> None:
        while self._watched:
            file = self._watched.pop()
            for name in _METHODS:
                vars(file).pop(name, None)


@hook_entry
def _checked(check: Callable[[], None], file: Any, wrapped: Callable[..., Any], *args: Any) -> Any:
    if file is not sys.stdout and file is not sys.stderr:
        check()
    return wrapped(*args)
