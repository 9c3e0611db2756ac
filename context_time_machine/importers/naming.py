"""What an imported run is called."""

import re
from pathlib import PurePath
from typing import Any, Literal

from context_time_machine.common.errors import BadInput
from context_time_machine.importers.input.compression import SUFFIXES
from context_time_machine.records.store.titles import is_shown, on_one_line

NamedBy = Literal["user", "log", "file", "prompt"]

_LONGEST_NAME = 200
# A UUID, a hash, or a prefix with random letters, such as `ses_4f9aK2mQx7Lp0RtZ`.
_MADE_BY_A_MACHINE = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-|(?<![a-z0-9])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}(?![a-z0-9])"
    r"|(?<![a-z0-9])(?=(?:[a-z]*\d){3})[a-z0-9]{16,}",
    re.IGNORECASE,
)
_LONG_TOKEN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z0-9]{16,}", re.IGNORECASE)
# A random token keeps changing between letters and digits, or between cases.
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_FEWEST_PIECES = 7
_WORD = re.compile(r"[^\W\d_]+")
# What any log may be called.
_COMMON_WORD = re.compile(
    r"[a-z]|(agent|chat|conversation|data|dump|event|export|file|history|import|input|log|message|out|output"
    r"|result|rollout|run|session|span|stdin|temp|thread|tmp|trace|traj|trajectory|transcript|upload)s?",
    re.IGNORECASE,
)


def stem_of(path: PurePath) -> str:
    plain = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    return plain.stem.removesuffix(".trace").removesuffix(".traj")


def is_made_by_a_machine(name: str) -> bool:
    return " " not in name.strip() and bool(_MADE_BY_A_MACHINE.search(name[:_LONGEST_NAME]))


def is_unique(id: str) -> bool:
    """Whether it holds a token that was drawn at random, unlike `task-7` or a UUID of zeros."""
    tokens = _LONG_TOKEN.findall(id[:_LONGEST_NAME])
    return any(len(set(_PIECE.findall(token))) >= _FEWEST_PIECES for token in tokens)


def means_something(name: str) -> bool:
    words = _WORD.findall(name[:_LONGEST_NAME])
    return not is_made_by_a_machine(name) and not all(map(_COMMON_WORD.fullmatch, words))


def checked_name(name: Any) -> str:
    if (
        not isinstance(name, str)
        or not 0 < len(name.strip()) <= _LONGEST_NAME
        or not all(map(is_shown, name))
    ):
        raise BadInput(f"a name is one line of text, of 1 to {_LONGEST_NAME} characters")
    if name.strip() in ("last", "-"):
        raise BadInput(f"`{name.strip()}` has a meaning of its own as a record; choose another name")
    return on_one_line(name)
