"""The results of a running tool's subprocesses and requests, kept back until a rerun is known to need them.

A frozen tool makes none, so they are written only for a tool that will be entered.
"""

import os
from collections.abc import Callable
from pathlib import Path

_MOST_HELD = 32 << 20


class Holding:
    __slots__ = ("_held", "_is_released", "_outer", "_size", "has_steps", "is_for_real", "store")

    def __init__(self, outer: "Holding | None" = None, *, is_for_real: bool = False) -> None:
        self._outer = outer
        # Whether a rerun makes its calls for real, and so needs none of their results.
        self.is_for_real: bool = is_for_real
        self.has_steps = self._is_released = False
        self._held: list[Callable[[], None]] = []
        self._size = 0
        # As it was before the tool's first subprocess.
        self.store: Store | None = None

    def add(self, write: Callable[[], None], size: int = 0) -> None:
        if self._is_released:
            write()
        elif self._size <= _MOST_HELD:
            self._size += size
            self._held.append(write)

    @property
    def is_empty(self) -> bool:
        return not self._held

    def note_step(self) -> None:
        self.has_steps = True
        self.release()

    def release(self) -> None:
        """A tool is entered only through those around it."""
        if self._outer is not None:
            self._outer.release()
        held, self._held, self._is_released = self._held, [], True
        for write in held:
            write()


class Store:
    """A folder of records. A child process that begins one changes it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._before = self._changed_at()

    def has_changed(self) -> bool:
        return self._changed_at() != self._before

    def _changed_at(self) -> int:
        try:
            return os.stat(self._folder).st_mtime_ns
        except OSError:
            return 0
