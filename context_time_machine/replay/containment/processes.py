"""Which processes belong to a run, and so may be signalled."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.settings import Terms

HAS_PROC = os.path.exists("/proc/self/stat")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    # In clock ticks since the machine started, where that is known.
    born: int
    name: str


def process_of(pid: int) -> Process | None:
    """`pid` may be a thread's."""
    if not HAS_PROC:
        return next((p for p in _listed_by_ps() if p.pid == pid), None)
    with suppress(OSError, IndexError):
        head, _, rest = os.fsdecode(Path(f"/proc/{pid}/stat").read_bytes()).rpartition(") ")
        fields = rest.split()
        return Process(pid, int(fields[1]), int(fields[2]), int(fields[19]), head.partition("(")[2])
    return None


def all_processes() -> Iterator[Process]:
    if not HAS_PROC:
        return _listed_by_ps()
    return filter(None, (process_of(int(name)) for name in os.listdir("/proc") if name.isdigit()))


def _listed_by_ps() -> Iterator[Process]:
    with suppress(OSError, ValueError):
        listed = subprocess.run(["ps", "-Ao", "pid=,ppid=,pgid=,comm="], capture_output=True, check=False)
        for line in os.fsdecode(listed.stdout).splitlines():
            pid, parent, group, name = line.split(None, 3)
            yield Process(int(pid), int(parent), int(group), 0, os.path.basename(name))


def newest_process() -> tuple[int, ...]:
    """Any that starts later has a greater birth and number."""
    if sys.platform == "linux":
        with suppress(OSError):
            ticks = time.clock_gettime_ns(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK") // 10**9
            return ticks, int(Path("/proc/loadavg").read_text().split()[-1])
    return ()


def leader_of(thread: int) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{thread}/status").read_bytes().partition(b"\nTgid:")[2].split()[0])
    return thread


def name_of(thread: int) -> str:
    process = process_of(leader_of(thread))
    return process.name if process else "a process"


def runs_python(thread: int) -> bool:
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{thread}/exe")).lower().startswith(("python", "pypy"))
    return False


class Members:
    """The descendants of those that were added, and the orphans that still carry the run's id."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        # With its birth, since a number is used again.
        self._known: set[tuple[int, int]] = set()

    def add(self, pid: int) -> None:
        if process := process_of(pid):
            self._known.add((pid, process.born))

    def has(self, process: Process | None) -> bool:
        for _ in range(256):
            if process is None:
                break
            if (process.pid, process.born) in self._known or process.pid == self._terms.owner:
                return True
            if HAS_PROC and (process.born, process.pid) <= tuple(self._terms.newest_process):
                break
            with suppress(OSError):
                if self._terms.id.encode() in Path(f"/proc/{process.pid}/environ").read_bytes():
                    return True
            process = process_of(process.parent) if process.parent > 1 else None
        return False

    def check_signal(self, sender: int, pid: int) -> Denial | None:
        """`pid` is as for kill(2)."""
        if pid == sender:
            return None
        if pid == -1:
            return Denial("signal", "every process")
        if pid > 0:
            reached = list(filter(None, [process_of(leader_of(pid))]))
            if not reached and os.name != "posix":
                return Denial("signal", f"process {pid}")
        else:
            own = process_of(sender)
            reached = [
                process for process in all_processes() if process.group == (-pid or (own and own.group))
            ]
        for process in reached:
            # One that has just ended shows no environment.
            if not self.has(process) and process_of(process.pid):
                return Denial("signal", f"process {process.pid} ({process.name})")
        return None
