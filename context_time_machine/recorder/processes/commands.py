"""Read a command that the agent starts, and keep the hooks on the PYTHONPATH that it sets."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from context_time_machine.recorder.processes.startup import BOOTSTRAP

# Each runs the program that follows it, and has these options whose value is the next word.
WRAPPERS = {
    "doas": ("-u",),
    "env": ("-u", "--unset", "-C", "--chdir"),
    "nice": (),
    "nohup": (),
    "setsid": (),
    "stdbuf": ("-i", "-o", "-e"),
    "sudo": ("-u", "--user", "-g", "--group", "-D", "--chdir", "-p"),
    "taskset": (),
    "time": ("-f", "-o"),
    "timeout": ("-s", "--signal"),
    "xargs": ("-I", "-a", "-d"),
}
_KEYWORDS = frozenset({"exec", "command", "do", "then", "else", "if", "elif", "while", "until", "!", "{"})
_SETTING = re.compile(r"\w+=|-|\$\{?\w*\}?[smh]?$|(0x[\da-f]+|[\d.,-]+[smhd]?)$")
_SUBSTITUTION = re.compile(r"""\$\(([^()'"\n]*)\)""")
_ASSIGNMENT = "PYTHONPATH="
_LEADING = r"export|env|exec|nice|nohup|setsid|time|timeout[ \t]+[\d.]+[smhd]?|\w+=\S*"
_IN_A_SCRIPT = re.compile(rf"(?:^|[;&|(\n])\s*(?:(?:{_LEADING})[ \t]+)*?{_ASSIGNMENT}")
# After one of these, only a shell can tell a command from text.
_QUOTING = re.compile(r"""['"`\\#]|<<|$""")


def program_position(words: list[str]) -> int:
    """Where the program is, after any wrappers with their options and any assignments."""
    options: tuple[str, ...] = ()
    for position, word in enumerate(words):
        if (position and words[position - 1] in options) or _SETTING.match(word) or word in _KEYWORDS:
            continue
        if os.path.basename(word) not in WRAPPERS:
            return position
        options = WRAPPERS[os.path.basename(word)]
    return len(words)


def commands_in(script: str) -> Iterator[list[str]]:
    """The words of each simple command in a shell's script."""
    # A here-document is text, such as a file that is being written.
    script = re.sub(r"""(?sm)<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?^\s*\1$""", r"\2", script)
    script = re.sub(r"(?m)^[ \t]*#.*", "", script.replace("\\\n", ""))
    # So that it does not cut in two the command that it is in.
    script = "\n".join([_SUBSTITUTION.sub("$_", script), *_SUBSTITUTION.findall(script)])
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    tokens: list[str] = []
    with suppress(ValueError):  # A quote is left open.
        tokens.extend(lexer)
    for is_separator, group in groupby(tokens, lambda token: bool(token) and not token.strip(";&|()\n")):
        if not is_separator:
            yield list(group)


def keeping_hooks(command: Any, *, is_script: bool) -> Any:
    """The command, with the hooks put back wherever it plainly sets PYTHONPATH."""
    words = words_of(command)
    if not any(_ASSIGNMENT in word for word in words):
        return command
    at = 0 if is_script else program_position(words)
    hooked = f"{_ASSIGNMENT}{BOOTSTRAP}{os.pathsep}"
    words[:at] = [
        hooked + word.removeprefix(_ASSIGNMENT) if word.startswith(_ASSIGNMENT) else word
        for word in words[:at]
    ]
    if is_script or is_a_shell(words[at:]):
        at += 0 if is_script else 2
        words[at] = _script_keeping_hooks(words[at])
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
