"""Describe Python's audit events about files."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from context_time_machine.recorder.core.origin import is_installed
from context_time_machine.recorder.system_calls.listing import Described

_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/etc/ssl/", "/etc/pki/", "/usr/lib/ssl/", "/usr/share/zoneinfo/")
_NOT_FILES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/stdin")
_OWN_OUTPUT = ("/dev/stdout", "/dev/stderr")


def absolute(path: Any, folder_descriptor: int | None = None) -> str:
    """Raises TypeError for a descriptor, whose file was listed when it was opened."""
    name = os.fsdecode(path)
    with suppress(OSError):
        if folder_descriptor is not None and folder_descriptor >= 0 and not os.path.isabs(name):
            name = os.path.join(os.readlink(f"/proc/self/fd/{folder_descriptor}"), name)
        return os.path.abspath(name)
    return name


def _open(file: Any, mode: str | None, flags: int) -> Described:
    path = absolute(file)
    # tempfile opens a folder, to make its file there.
    if path in _NOT_FILES or path in _OWN_OUTPUT or os.path.isdir(path):
        return None
    if flags & _CHANGING or set(mode or "") & set("wax+"):
        return "append" if flags & os.O_APPEND else "write", {"path": path}
    if is_installed(path) or path.startswith(_SYSTEM_FOLDERS):
        return None
    return "read", {"path": path} if os.path.exists(path) else {"path": path, "missing": True}


def _mkdir(folder: Any, mode: int, descriptor: int) -> Described:
    path = absolute(folder, descriptor)
    return None if os.path.isdir(path) else ("mkdir", {"path": path})


def _on_one(operation: str, path: Any, descriptor: int | None = None) -> Described:
    return operation, {"path": absolute(path, descriptor)}


def _on_two(
    operation: str, path: Any, to: Any, descriptor: int | None = None, to_descriptor: int | None = None
) -> Described:
    return operation, {"path": absolute(path, descriptor), "to": absolute(to, to_descriptor)}


def _sqlite(database: Any) -> Described:
    name = os.fsdecode(database)
    if not name or ":memory:" in name or "mode=memory" in name:
        return None
    return "sqlite", {"database": name if name.startswith("file:") else absolute(name)}


EVENTS: dict[str, Callable[..., Described]] = {
    "open": _open,
    "os.mkdir": _mkdir,
    "os.remove": partial(_on_one, "remove"),
    "os.rmdir": partial(_on_one, "rmdir"),
    "shutil.rmtree": partial(_on_one, "rmtree"),
    "os.rename": partial(_on_two, "rename"),
    "os.link": partial(_on_two, "link"),
    "shutil.move": partial(_on_two, "move"),
    "shutil.copyfile": partial(_on_two, "copy"),
    "shutil.copytree": partial(_on_two, "copy"),
    "os.symlink": lambda to, path, descriptor: (
        "symlink",
        {"path": absolute(path, descriptor), "to": os.fsdecode(to)},
    ),
    "os.truncate": lambda path, length: ("truncate", {"path": absolute(path), "length": length}),
    "os.chmod": lambda path, mode, descriptor: (
        "chmod",
        {"path": absolute(path, descriptor), "mode": f"{mode & 0o7777:o}"},
    ),
    "os.chown": lambda path, user, group, descriptor: (
        "chown",
        {"path": absolute(path, descriptor), "to": f"{user}:{group}"},
    ),
    "os.utime": lambda path, times, nanoseconds, descriptor: _on_one("touch", path, descriptor),
    "sqlite3.connect": _sqlite,
}
