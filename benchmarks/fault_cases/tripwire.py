"""Make something happen at an exact moment: just before the nth call that may reach the file system."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any, ClassVar

_MODULES = ("posix", "fcntl", "io", "_io")
_HARMLESS = ("fspath", "getpid", "_path_normpath", "_path_splitroot_ex")
_FILE_EVENTS = ("open", "os.listdir", "os.scandir")


class Tripwire:
    """It watches every thread. With no `nth`, it only counts."""

    armed: ClassVar["Tripwire | None"] = None

    def __init__(self, nth: int | None, action: Callable[[], object]) -> None:
        self.calls = 0
        self._nth, self._action = nth, action

    def __enter__(self) -> "Tripwire":
        _reach_older_threads()
        Tripwire.armed = self
        threading.setprofile(_see)
        sys.setprofile(_see)
        return self

    def __exit__(self, *failure: object) -> None:
        Tripwire.armed = None
        sys.setprofile(None)
        threading.setprofile(None)

    def count(self) -> None:
        self.calls += 1
        if self.calls - 1 == self._nth:
            self._action()


def _see(frame: FrameType, event: str, function: Any) -> None:
    if (tripwire := Tripwire.armed) is None:
        sys.setprofile(None)
    elif event == "c_call" and function.__module__ in _MODULES and function.__name__ not in _HARMLESS:
        tripwire.count()


@cache
def _reach_older_threads() -> None:
    """A profiler cannot be set from another thread, so a pool's workers set it as they first open a file."""

    def join(event: str, arguments: object) -> None:
        if event in _FILE_EVENTS and Tripwire.armed and sys.getprofile() is None:
            sys.setprofile(_see)

    sys.addaudithook(join)
