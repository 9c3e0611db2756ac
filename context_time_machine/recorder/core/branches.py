"""Name each thread, pool job and task by how it was started, so that it has the same name on a rerun.

Five tasks that send one prompt reach the transport in any order, and each must get its own answer.
"""

import zlib
from typing import Any

from context_time_machine.common.bounded import BoundedDict


class Branch:
    __slots__ = ("_started", "id")

    def __init__(self, id: int = 0) -> None:
        self.id = id
        self._started: BoundedDict[str, int] | None = None

    def child(self, work: Any) -> "Branch":
        """Counted for each function apart, since a library starts tasks of its own that a rerun does not."""
        name = getattr(work, "__qualname__", None)
        name = name if isinstance(name, str) else type(work).__name__
        started = self._started = self._started or BoundedDict(256)
        ordinal = started.put(name, started.get(name, 0) + 1)
        return Branch(zlib.crc32(f"{self.id} {name} {ordinal}".encode(errors="replace")))
