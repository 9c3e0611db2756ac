"""Read Python's audit events about files as the changes that they are about to make."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from context_time_machine.recorder.system_calls.files import absolute
from context_time_machine.replay.containment.places import PathChange
from context_time_machine.replay.containment.system.seccomp import CHANGING

_OWN_OUTPUT = re.compile(r"/dev/(stdout|stderr|fd/[12])|/proc/self/fd/[12]")


def resolved(path: Any, folder: int | None = None, *, follows: bool = True) -> str:
    if isinstance(path, int):
        described = os.path.realpath(f"/proc/self/fd/{path}")
        return described if os.path.exists(described) and not described.startswith("/proc/") else ""
    # Not made absolute first, which would take `link/..` for the link's own folder.
    name = os.path.join(absolute(".", folder), os.fsdecode(path))
    above, last = os.path.split(name.rstrip(os.sep))
    if follows or last in ("", ".", ".."):
        return os.path.realpath(name)
    return os.path.join(os.path.realpath(above), last)


def _open(file: Any, mode: str | None, flags: int) -> list[PathChange]:
    if not (flags & CHANGING or set(mode or "") & set("wax+")):
        return []
    if isinstance(file, int) or _OWN_OUTPUT.fullmatch(os.fsdecode(file)):
        return []
    path = resolved(file, follows=not flags & os.O_EXCL)
    # tempfile opens a folder, to make its file there.
    if os.path.isdir(path):
        return [PathChange("write", os.path.join(path, "(unnamed)"), True)]
    may_create = bool(flags & os.O_CREAT or set(mode or "") & set("wax"))
    return [PathChange("create" if flags & os.O_EXCL else "write", path, may_create)]


def _on_a_name(effect: str, path: Any, folder: int | None = None) -> list[PathChange]:
    return [PathChange(effect, resolved(path, folder, follows=False), effect == "create")]


def _on_attributes(path: Any, *rest: Any) -> list[PathChange]:
    return [PathChange("change", resolved(path, rest[-1] if rest and isinstance(rest[-1], int) else None))]


def _rename(old: Any, new: Any, old_folder: int, new_folder: int) -> list[PathChange]:
    target = PathChange("write", resolved(new, new_folder, follows=False), True)
    return [*_on_a_name("rename", old, old_folder), target]


def _link(old: Any, new: Any, old_folder: int, new_folder: int) -> list[PathChange]:
    return [*_on_a_name("create", new, new_folder), PathChange("link", resolved(old, old_folder))]


CHANGES: dict[str, Callable[..., list[PathChange]]] = {
    "open": _open,
    "os.truncate": lambda path, length: (
        [] if isinstance(path, int) else [PathChange("write", resolved(path))]
    ),
    "os.mkdir": lambda path, mode, folder: _on_a_name("create", path, folder),
    "os.symlink": lambda to, path, folder: _on_a_name("create", path, folder),
    **dict.fromkeys(("os.remove", "os.rmdir", "shutil.rmtree"), partial(_on_a_name, "remove")),
    "os.rename": _rename,
    "os.link": _link,
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), _on_attributes),
    **dict.fromkeys(("os.chflags", "os.setxattr", "os.removexattr"), lambda path, *_: _on_attributes(path)),
    # On Windows it copies without opening the file.
    "shutil.copyfile": lambda old, new: [PathChange("write", resolved(new), True)],
    "_winapi.CopyFile2": lambda old, new, flags: [PathChange("write", resolved(new), True)],
}
