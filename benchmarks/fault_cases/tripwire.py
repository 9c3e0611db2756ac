"""Make something happen at an exact moment: just before the nth call that may reach the file system."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_MODULES = ("posix", "fcntl", "io", "_io")
_HARMLESS = ("fspath", "getpid", "_path_normpath", "_path_splitroot_ex")


class Tripwire:
    """It watches this thread and those that start later. With no `nth`, it only counts."""

    def __init__(self, nth: int | None, action: Callable[[], object]) -> None:
        self.calls = 0
        self._nth, self._action = nth, action

    def __enter__(self) -> "Tripwire":
        threading.setprofile(self._see)
        sys.setprofile(self._see)
        return self

    def __exit__(self, *failure: object) -> None:
        sys.setprofile(None)
        threading.setprofile(None)
        self._nth = None

    def _see(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__module__ in _MODULES and function.__name__ not in _HARMLESS:
            self.calls += 1
            if self.calls - 1 == self._nth:
                self._action()
