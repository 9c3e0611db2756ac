"""Read Python's audit events about new programs, and tell those that will guard themselves."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.processes.commands import (
    commands_in,
    is_a_shell,
    program_position,
    words_of,
)
from context_time_machine.recorder.processes.isolation import isolated_by

_PYTHON = re.compile(r"python[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
# What the hook on `os.system` puts first.
_OUR_EXPORTS = re.compile(r"^\. \S*timemachine-\S*; ")


def _in_a_shell(script: Any) -> list[str]:
    return ["sh", "-c", _OUR_EXPORTS.sub("", os.fsdecode(script))]


COMMANDS: dict[str, Callable[..., list[str]]] = {
    # On Windows it is one line.
    "subprocess.Popen": lambda program, words, *_: (
        [each.strip('"') for each in re.findall(r'"[^"]*"|\S+', words)]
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
        commands = [each for each in commands_in(words[2]) if each[0] != "cd"]
        return not redirects and "`" not in words[2] and all(map(_runs_only_python, commands))
    return bool(words) and bool(_PYTHON.fullmatch(os.path.basename(words[0])) or _is_a_script(words[0]))


def _is_a_script(program: str) -> bool:
    with suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        first = os.fsdecode(file.readline(256))
        return first.startswith("#!") and is_hooked_python(first[2:].split())
    return False
