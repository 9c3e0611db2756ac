"""The files that this process has open for writing, and the Python objects that hold them.

Finding those objects walks the whole heap, which takes a second once torch is imported. So what a walk found
is kept for the next block.
"""

import atexit
import gc
import io
import os
import stat
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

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
    found = {each: files for each, files in known.items() if files is not None}
    if len(found) < len(descriptors):
        # A walk does not see what the program has frozen.
        gc.unfreeze()
        by_number = defaultdict(list)
        for file in [each for each in gc.get_objects() if type(each) in _KINDS]:
            by_number[_number_of(file)].append(file)
        found = {descriptor: by_number[descriptor.number] for descriptor in descriptors}
    known_holders.clear()
    known_holders.update({each: list(map(weakref.ref, files)) for each, files in found.items()})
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
