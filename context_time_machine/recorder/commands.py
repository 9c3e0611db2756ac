"""Read a command that the agent starts, for what would keep the hooks from a Python in it."""

import os
import re
import shlex
from itertools import takewhile
from typing import Any

from context_time_machine.recorder.startup import BOOTSTRAP

_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")
_BEFORE_A_PROGRAM = re.compile(r".*[;&|]|\w+=.*|exec|run|-c")
WRAPPERS = frozenset({"env", "nice", "nohup", "setsid", "stdbuf", "taskset", "time", "timeout", "xargs"})
_ISOLATING = re.compile(r"-[bBdiOPqRsuvx]*[IES]\w*")
_ASSIGNMENT = "PYTHONPATH="
_IN_A_SCRIPT = re.compile(rf"(?:^|[;&|(\n])\s*(?:(?:export|env|\w+=\S*)[ \t]+)*?{_ASSIGNMENT}")
# After one of these, only a shell can tell a command from text.
_QUOTING = re.compile(r"""['"`\\#]|<<|$""")


def isolating_flag(command: Any) -> str | None:
    """The flag with which a Python in a command, or in a line for the shell, would ignore the hooks."""
    words = words_of(command)
    if len(words) == 1 or is_a_shell(words):
        words = " ".join(words).split()
    names = [os.path.basename(word.strip("'\"")) for word in words]
    for position, name in enumerate(names):
        if _PYTHON.fullmatch(name) and (
            position == 0
            or _BEFORE_A_PROGRAM.fullmatch(words[position - 1])
            or not WRAPPERS.isdisjoint(names[:position])
        ):
            rest = words[position + 1 :]
            flags = takewhile(lambda each: each.startswith("-") and each not in ("-m", "-c"), rest)
            if flag := next(filter(_ISOLATING.fullmatch, flags), None):
                return flag
    return None


def keeping_hooks(command: Any, *, is_script: bool) -> Any:
    """The command, with the hooks put back wherever it plainly sets PYTHONPATH."""
    words = words_of(command)
    if not any(_ASSIGNMENT in word for word in words):
        return command
    if is_script or is_a_shell(words):
        at = 0 if is_script else 2
        words[at] = _script_keeping_hooks(words[at])
    elif os.path.basename(words[0]) == "env":
        settings = list(takewhile(lambda word: "=" in word, words[1:]))
        hooked = f"{_ASSIGNMENT}{BOOTSTRAP}{os.pathsep}"
        words[1 : 1 + len(settings)] = [
            hooked + word.removeprefix(_ASSIGNMENT) if word.startswith(_ASSIGNMENT) else word
            for word in settings
        ]
    return words if isinstance(command, list | tuple) else words[0]


def _script_keeping_hooks(script: str) -> str:
    plain = next(_QUOTING.finditer(script)).start()

    # An empty entry would put the current folder on the path.
    def hooked(match: re.Match[str]) -> str:
        is_empty = script[match.end() : match.end() + 1] in ("", " ", ";", "\n")
        return match[0] + shlex.quote(BOOTSTRAP) + ("" if is_empty else os.pathsep)

    return _IN_A_SCRIPT.sub(hooked, script[:plain]) + script[plain:]


def is_a_shell(words: list[str]) -> bool:
    return len(words) > 2 and words[0].endswith("sh") and bool(re.fullmatch("-[a-z]*c", words[1]))


def words_of(command: Any) -> list[str]:
    """None at all for what is not a command, or is an iterator that reading would use up."""
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    try:
        return [os.fsdecode(part) for part in parts] if isinstance(parts, list | tuple) else []
    except TypeError:
        return []
