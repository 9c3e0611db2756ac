"""Tell what the agent does from what Python and this package do for themselves, by who is calling.

A frame of this package is its own work, unless it is marked as passing a call on. The guard around each hook
has the marks, so a hook needs none. Any other code that calls what the agent gave it must have one.
"""

import os
import sys
import traceback
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from types import FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = __name__.partition(".")[0]
_RECORDER = __name__.rsplit(".", 2)[0]
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LIBRARY_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

# These load code, or find out about the machine and its settings.
_HOUSEKEEPING = (
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "importlib_metadata"),
    *("site", "sysconfig", "linecache", "traceback", "gettext", "mimetypes", "zoneinfo", "ssl", "certifi"),
    *("platform", "_osx_support", "distro", "uuid", "ctypes.util", "anthropic.lib.credentials"),
    *(f"multiprocessing.{name}" for name in ("forkserver", "resource_tracker", "util", "heap")),
)
# Each of shutil's is listed itself, in place of the many calls that it makes.
_UNLISTED_INSIDE = {
    "shutil": ("copyfile", "copymode", "copystat", "copytree", "move", "rmtree"),
    "tempfile": ("_get_default_tempdir",),
    "runpy": ("_get_code_from_file",),
}


class Owner(Enum):
    """Whose code a frame runs."""

    AGENT = auto()
    STANDARD_LIBRARY = auto()
    LIBRARY = auto()
    THIS_PACKAGE = auto()


# By the id of a function's code, and by a module's name.
_passing_on: set[int] = set()
_entries: set[int] = set()
_runners: set[str] = set()


def passes_call_on(function: F) -> F:
    """Marks a function that makes its caller's call. Neither it nor our frames that led to it count."""
    _passing_on.add(id(function.__code__))
    return function


def hook_entry(function: F) -> F:
    """Marks a function that stands in for a library's. Whoever called it counts, even if that is us."""
    _entries.add(id(function.__code__))
    return function


def runs_agents_code(module: str) -> None:
    """Marks a module that has no I/O of its own, and calls the agent's tools or jobs, even `os.remove`."""
    _runners.add(module)


def callers(frame: FrameType | None, *, in_a_hook: bool = False) -> list[tuple[Owner, str, FrameType]]:
    """Those that count, with their modules, from `frame` outwards to the first in the agent's own code.

    `in_a_hook` leaves out the frames of the hook that asks.
    """
    found: list[tuple[Owner, str, FrameType]] = []
    is_passed_on, through_library = in_a_hook, False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        owner = _owner(module, str(frame.f_globals.get("__file__")))
        if owner is Owner.AGENT:
            return [*found, (owner, module, frame)]
        if owner is not Owner.THIS_PACKAGE:
            # wrapt stands between our hooks and their callers, where it has no compiled part.
            if not is_in(module, "wrapt"):
                is_passed_on, through_library = False, through_library or owner is Owner.LIBRARY
                found.append((owner, module, frame))
        elif id(frame.f_code) in _entries:
            is_passed_on = False
        elif is_passed_on or id(frame.f_code) in _passing_on:
            is_passed_on = True
        elif module in _runners:
            found.append((Owner.AGENT, module, frame))
        # The recorder's own work needs only the standard library.
        elif through_library and is_in(module, _RECORDER):
            is_passed_on = True
        else:
            found.append((owner, module, frame))
        frame = frame.f_back
    return found


def is_agents_doing(frame: FrameType | None, *, in_a_hook: bool = False) -> bool:
    """Whether a system call belongs in the record. The nearest frame that is not a library's decides."""
    for owner, module, caller in callers(frame, in_a_hook=in_a_hook):
        if owner is Owner.AGENT or module == "multiprocessing.process":
            return True
        if owner is Owner.THIS_PACKAGE or is_in(module, *_HOUSEKEEPING):
            return False
        if caller.f_code.co_name in _UNLISTED_INSIDE.get(module, ()):
            return False
    return True


def is_called_from(*packages: str) -> bool:
    """Whether the code of one of these is anywhere on the stack."""
    frames = traceback.walk_stack(sys._getframe())
    return any(is_in(str(frame.f_globals.get("__name__")), *packages) for frame, _ in frames)


def owner_of(namespace: dict[str, Any]) -> Owner:
    """That of the code that has these globals."""
    return _owner(str(namespace.get("__name__")), str(namespace.get("__file__")))


def is_agents_code(namespace: dict[str, Any]) -> bool:
    return owner_of(namespace) is Owner.AGENT


def is_installed(path: str) -> bool:
    """Whether a file is part of Python, or of a package that was installed into it."""
    return path.startswith(_STANDARD_LIBRARY) or any(folder in path for folder in _LIBRARY_FOLDERS)


@lru_cache(maxsize=8192)
def _owner(module: str, file: str) -> Owner:
    package = module.partition(".")[0]
    if package == _PACKAGE:
        return Owner.THIS_PACKAGE
    if any(folder in file for folder in _LIBRARY_FOLDERS):
        return Owner.LIBRARY
    # An agent's module may have the name of one of Python's, such as `code`.
    is_standard = package in sys.stdlib_module_names if file == "None" else is_installed(file)
    return Owner.STANDARD_LIBRARY if is_standard else Owner.AGENT


@lru_cache(maxsize=8192)
def is_in(module: str, *packages: str) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)
