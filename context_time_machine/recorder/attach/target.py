"""What can be learned of a process from outside, without touching it."""

import json
import mmap
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE
from context_time_machine.records.format.layout import store_root

HAS_PROC = sys.platform == "linux"

_PYTHON_NAME = re.compile(r"python[\d.]*[a-z]{0,2}(-dbg)?")
# What the interpreter's own `main` calls.
_PYTHON_SYMBOL = b"Py_BytesMain"


class _Status(NamedTuple):
    user: int
    state: str
    # Another id, if the one given is a thread's.
    process: int


def check(pid: int) -> None:
    """Raises unless this is a process of this user's that is able to answer."""
    status = _status(pid)
    if status is None or status.state in "ZX":
        raise BadInput(
            f"there is no process {pid}; check the id with `ps` "
            "(if it ended while attached, `timemachine sessions` lists its record, given the same --dir)"
        )
    if status.process != pid:
        raise BadInput(f"{pid} is a thread; give its process, {status.process}")
    if status.user != os.geteuid():
        raise BadInput(f"process {pid} is another user's (uid {status.user}); run this command as that user")
    if status.state in "Tt":
        raise BadInput(f"process {pid} is stopped; let it go on first, with `fg` or `kill -CONT {pid}`")


def _status(pid: int) -> _Status | None:
    if not HAS_PROC:
        command = ["ps", "-o", "uid=", "-o", "state=", "-p", str(pid)]
        words = subprocess.run(command, capture_output=True, text=True).stdout.split()
        return _Status(int(words[0]), words[1][0], pid) if words else None
    lines = _read(pid, "status").decode(errors="replace").split("\n")
    fields = {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}
    if "Uid" not in fields:
        return None
    return _Status(int(fields["Uid"][1]), fields["State"][0], int(fields["Tgid"][0]))


def identity(pid: int) -> str | None:
    """The id with the start time, which a later process of that id will not share."""
    fields = _statistics(pid)
    return f"{pid}-{int(fields[19])}" if fields else None


def launch_entry(pid: int) -> str | None:
    """What `timemachine` told the process to call as it started, if anything."""
    return _launch_field(pid, "entry")


def launch_store(pid: int) -> Path:
    """Where `timemachine` told it to record, or else the usual place."""
    return store_root(_launch_field(pid, "root"))


def _launch_field(pid: int, name: str) -> str | None:
    prefix = f"{LAUNCH_VARIABLE}=".encode()
    for variable in _read(pid, "environ").split(b"\0"):
        if variable.startswith(prefix):
            with suppress(ValueError, LookupError, TypeError):
                return str(json.loads(variable.removeprefix(prefix))[name])
    return None


def arguments(pid: int) -> list[bytes]:
    return _read(pid, "cmdline").split(b"\0")


def shares_our_view(pid: int, file: Path) -> bool:
    """Whether it sees this file as we do, and we would find its socket."""
    try:
        return file.samefile(f"/proc/{pid}/root{file}") and all(
            os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}") for kind in ("net", "pid")
        )
    except OSError:
        return False


def python_of(pid: int) -> str | None:
    """Its executable, if that is CPython by name and by content. Raises PermissionError if it is hidden."""
    link = f"/proc/{pid}/exe"
    with suppress(FileNotFoundError, ProcessLookupError):
        path = os.readlink(link)
        if _PYTHON_NAME.fullmatch(os.path.basename(path).removesuffix(" (deleted)")):
            with open(link, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return path if content.find(_PYTHON_SYMBOL) >= 0 else None
    return None


def pythons_under(pid: int) -> list[int]:
    """The nearest Python processes that a shell or a launcher has started."""
    parents = {
        int(name): int(fields[1])
        for name in os.listdir("/proc")
        if name.isdigit() and (fields := _statistics(int(name)))
    }
    found: list[int] = []
    waiting = [pid]
    while waiting:
        parent = waiting.pop()
        for child in [child for child in parents if parents[child] == parent and child != os.getpid()]:
            del parents[child]
            with suppress(PermissionError):
                (found if python_of(child) else waiting).append(child)
    return sorted(found)


def _statistics(pid: int) -> list[bytes]:
    """The fields after the program's name, which may hold anything."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
