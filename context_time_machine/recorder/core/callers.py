"""Which thread, task or greenlet is running: its id in this process, and its name in any rerun."""

import sys
import threading
import zlib
from typing import Any

from context_time_machine.common.bounded import BoundedDict


class Started:
    """The names of work that is not a function. Records hold ids made from them, so they cannot change."""

    COMMAND = "_environment"
    EXEC = "_exec_hook"
    FORK = "_before_fork"
    SPAWNED_WORKER = "_preparation_hook"
    POOL_MAP = "_chunks_hook"
    POOL_CHUNK = "_Job"
    RECORD_BLOCK = "RecordBlock"


class Branch:
    """Names a thread, pool job or task by how it was started.

    Five tasks that send one prompt reach the transport in any order, and each must get its own answer.
    """

    __slots__ = ("_started", "id")

    def __init__(self, id: int = 0) -> None:
        self.id = id
        self._started: BoundedDict[str, int] | None = None

    def child(self, work: Any) -> "Branch":
        """Counted for each function apart, since a library starts tasks of its own that a rerun does not."""
        name = work if type(work) is str else getattr(work, "__qualname__", None)
        name = name if isinstance(name, str) else type(work).__name__
        started = self._started = self._started or BoundedDict(256)
        ordinal = started.put(name, started.get(name, 0) + 1)
        return Branch(zlib.crc32(f"{self.id} {name} {ordinal}".encode(errors="replace")))


def caller() -> int:
    """The running task, or else the running greenlet or thread."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():
        return id(asyncio.current_task())
    current_greenlet = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return caller_in(current_greenlet()) if current_greenlet else threading.get_ident()


def caller_in(greenlet: Any) -> int:
    """The one with no parent is the thread itself. gevent's `get_ident` gives the running one's id."""
    is_patched = getattr(threading.get_ident, "__module__", "_thread") != "_thread"
    return threading.get_ident() if not is_patched and greenlet.parent is None else id(greenlet)
