"""Read a command for what would start a Python in it without the hooks."""

import os
import re
from typing import Any

from context_time_machine.recorder.processes.commands import WRAPPERS, commands_in, program_position, words_of
from context_time_machine.recorder.processes.startup import BOOTSTRAP, LAUNCH_VARIABLE

CALLS = "any calls by a Python child that starts without the hooks"

_NEEDED = ("PYTHONPATH", LAUNCH_VARIABLE)
_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?|.*\.py")
_SHELL = re.compile(r"(ba|da|k|z)?sh")
_RUNNERS = frozenset({"conda", "hatch", "mamba", "micromamba", "pdm", "pipenv", "pixi", "poetry", "uv"})
_ISOLATING = re.compile(r"-[bBdiOPqRsuvx]*[IES]\w*")
_LOOKUP = re.compile(r"\$\((?:which|command -v) ([^\s()]+)\)")
_DEEPEST = 8

# For each variable that the hooks need and that is gone, what took it away.
_Lost = dict[str, str]


def isolated_by(command: Any) -> str | None:
    """Such as `-I` or `env -i`, in a command or in a line for the shell."""
    words = words_of(command)
    if not any("python" in word or ".py" in word for word in words):
        return None
    return _in_a_script(words[0], {}, 0) if len(words) == 1 else _in_a_command(words, {}, 0)


def _in_a_script(script: str, lost: _Lost, depth: int) -> str | None:
    for words in commands_in(_LOOKUP.sub(r"\1", script)) if depth < _DEEPEST else ():
        if words[0] == "unset":
            lost |= {name: f"unset {name}" for name in _NEEDED if name in words}
        elif words[0] == "export" or all(re.match(r"\w+=", word) for word in words):
            lost = _after(words, lost)
        elif cause := _in_a_command(words, lost, depth):
            return cause
    return None


def _in_a_command(words: list[str], lost: _Lost, depth: int) -> str | None:
    at = program_position(words)
    if "-S" in words[:at] and "env" in map(os.path.basename, words[:at]):
        split = words.index("-S")
        return _in_a_command([*words[:split], *" ".join(words[split + 1 :]).split()], lost, depth)
    lost = _after(words[:at], lost)
    if at == len(words):
        return None
    name, arguments = os.path.basename(words[at]), words[at + 1 :]
    if _PYTHON.fullmatch(name):
        return (None if name.endswith(".py") else _isolating_flag(arguments)) or next(
            iter(lost.values()), None
        )
    for position, word in enumerate(arguments):
        before = arguments[position - 1] if position else ""
        if _SHELL.fullmatch(name) and re.fullmatch("-[a-z]*c", before):
            return _in_a_script(word, lost, depth + 1)
        is_run = before in ("run", "exec") or (name in _RUNNERS and "run" in arguments[:position])
        if is_run and (word in WRAPPERS or _PYTHON.fullmatch(os.path.basename(word))):
            return _in_a_command(arguments[position:], lost, depth)
    return None


def _after(words: list[str], lost: _Lost) -> _Lost:
    """`words` come before a program."""
    lost, wrapper = dict(lost), ""
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if equals and name in _NEEDED:
            if BOOTSTRAP not in value and not re.search(rf"\$\{{?{name}\b", value):
                lost[name] = f"{name}="
            elif lost.get(name) != f"unset {name}" or BOOTSTRAP in value:
                lost.pop(name, None)
        elif not equals and os.path.basename(word) in (*WRAPPERS, "exec"):
            wrapper = os.path.basename(word)
            if wrapper in ("sudo", "doas"):
                lost |= dict.fromkeys(_NEEDED, wrapper)
        elif re.fullmatch(r"env (-|-v?i\w*|--ignore-environment)|exec -l?cl?", f"{wrapper} {word}"):
            lost |= dict.fromkeys(_NEEDED, "env -i" if wrapper == "env" else "exec -c")
        elif wrapper == "env":
            unset = word if before in ("-u", "--unset") else re.sub("^(-u|--unset=)", "", word)
            if unset in _NEEDED:
                lost[unset] = f"env -u {unset}"
    return lost


def _isolating_flag(arguments: list[str]) -> str | None:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if before in ("-W", "-X"):
            continue
        if not word.startswith("-") or word in ("-m", "-c"):
            break
        if _ISOLATING.fullmatch(word):
            return word
    return None
