"""Read Python's audit events as the changes to files, or the commands, that they are about to cause."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from context_time_machine.recorder.processes.commands import (
    commands_in,
    is_a_shell,
    program_position,
    words_of,
)
from context_time_machine.recorder.processes.isolation import isolated_by
from context_time_machine.recorder.system_calls.files import absolute
from context_time_machine.replay.containment.system.seccomp import CHANGING
from context_time_machine.replay.containment.writable_paths import PathChange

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


_PYTHON = re.compile(r"python[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
# What the hook on `os.system` puts first.
_OUR_EXPORTS = re.compile(r"^\. \S*timemachine-\S*; ")


def _in_a_shell(script: Any) -> list[str]:
    return ["sh", "-c", _OUR_EXPORTS.sub("", os.fsdecode(script))]


COMMANDS: dict[str, Callable[..., list[str]]] = {
    # On Windows it is one line.
    "subprocess.Popen": lambda program, words, *_: (
        [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', words)]
        if isinstance(words, str)
        else words_of(words)
    ),
    "os.system": _in_a_shell,
    **dict.fromkeys(("os.exec", "os.posix_spawn"), lambda program, words, environment: words_of(words)),
    "os.spawn": lambda mode, program, words, environment: words_of(words),
    "os.startfile": lambda path, operation: words_of(path),
}


def shown(words: list[str]) -> str:
    return words[2] if is_a_shell(words) else " ".join(words)


def is_hooked_python(words: list[str]) -> bool:
    return not isolated_by(words) and _runs_only_python(words)


def _runs_only_python(words: list[str]) -> bool:
    words = words[program_position(words) :]
    if is_a_shell(words):
        redirects = ">" in re.sub(r"""\d?>(&\d| ?/dev/null)|'[^']*'|"[^"`$]*\"""", "", words[2])
        commands = [command for command in commands_in(words[2]) if command[0] != "cd"]
        return not redirects and "`" not in words[2] and all(map(_runs_only_python, commands))
    return bool(words) and bool(_PYTHON.fullmatch(os.path.basename(words[0])) or _is_a_script(words[0]))


def _is_a_script(program: str) -> bool:
    with suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        first = os.fsdecode(file.readline(256))
        return first.startswith("#!") and is_hooked_python(first[2:].split())
    return False
