"""The patterns of one .gitignore file."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_UNESCAPED_END = re.compile(r"((?:\\.|[^\\])*?) *", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "space": r" \t-\r",
    "blank": r" \t",
    "xdigit": "0-9a-fA-F",
    "punct": r"!-/:-@\[-`{-~",
    "cntrl": r"\x01-\x1f\x7f",
    "graph": "!-~",
    "print": " -~",
}
_NEVER = "(?!)"


class IgnoreFile:
    def __init__(self, text: str) -> None:
        lines = [line.removesuffix("\r") for line in text.removeprefix("\ufeff").split("\n")]
        trimmed = (_UNESCAPED_END.fullmatch(line) for line in lines if not line.startswith("#"))
        # The last pattern that matches decides, and an alternation takes its first.
        patterns = [match[1] for match in trimmed if match and match[1].strip("!/")][::-1]
        self._keeps = [pattern.startswith("!") for pattern in patterns]
        alternatives = (f"{_translated(pattern.removeprefix('!'))}()" for pattern in patterns)
        self._any = re.compile("|".join(alternatives) or _NEVER)

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "IgnoreFile | None":
        """None if there is no such file, or it has no patterns."""
        with suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    read = cls(os.fsdecode(file.read()))
                return read if read._keeps else None
        return None

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """`path` is from this file's folder. None if no pattern speaks of it."""
        match = self._any.match(f"{path.rpartition('/')[2]}\0{path}\0{'d' if is_folder else 'f'}")
        return not self._keeps[match.lastindex - 1] if match and match.lastindex else None


def _translated(pattern: str) -> str:
    """For the subject that `ignores` makes, in which a bare name is first and so fails fast."""
    kind = "d" if pattern.endswith("/") else ""
    pattern = pattern.removesuffix("/")
    segments: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern.removeprefix("/")):
        if token == "/":
            segments.append([])
        else:
            segments[-1].append(token)
    *folders, last = segments
    if "/" not in pattern:
        return rf"{_segment(last)}\x00[^\x00]*\x00{kind}"
    parts = [r"(?:[^\x00]*/)?" if _is_any_depth(folder) else f"{_segment(folder)}/" for folder in folders]
    parts.append(r"[^\x00]+" if _is_any_depth(last) else _segment(last))
    return rf"[^\x00]*+\x00{''.join(parts)}\x00{kind}"


def _is_any_depth(tokens: list[str]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith("**")


def _segment(tokens: list[str]) -> str:
    pieces = [""]
    for token in tokens:
        if token.startswith("*"):
            pieces.append("")
        else:
            pieces[-1] += _character(token)
    if len(pieces) == 1:
        return pieces[0]
    # The earliest place for a middle piece is always a good one, so it is never tried again.
    middle = "".join(rf"(?>[^/\x00]*?{piece})" for piece in pieces[1:-1])
    return rf"{pieces[0]}{middle}[^/\x00]*{pieces[-1]}"


def _character(token: str) -> str:
    if token == "?":
        return r"[^/\x00]"
    if token in ("[", "\\"):
        return _NEVER
    if not token.startswith("["):
        return re.escape(token[-1])
    is_negated = token[1] in "!^"
    members = ""
    for named, low, high in _MEMBER.findall(token[1 + is_negated : -1]):
        if named:
            members += _CLASSES.get(named, "")
        else:
            members += re.escape(low[-1]) + (f"-{re.escape(high[-1])}" if high[-1:] > low[-1] else "")
    return rf"(?![/\x00])[{'^' * is_negated}{members}]" if members else _NEVER


# An entry's times, inode, mode, owner, size and object name come before its flags.
_FLAGS_AT = 60
_HAS_MORE_FLAGS = 0x4000


def tracked_paths(index: Path) -> set[str]:
    """Git never ignores these, nor the folders that hold them. An unreadable index tracks nothing."""
    paths: set[str] = set()
    with suppress(OSError, ValueError, IndexError, struct.error):
        for path in map(os.fsdecode, list(_names(index.read_bytes()))):
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
    return paths


def _names(data: bytes) -> Iterator[bytes]:
    version, count = struct.unpack_from(">II", data, 4)
    start, name = 12, b""
    for _ in range(count):
        (flags,) = struct.unpack_from(">H", data, start + _FLAGS_AT)
        at = start + _FLAGS_AT + (4 if flags & _HAS_MORE_FLAGS else 2)
        if version < 4:
            end = data.index(b"\0", at)
            name, start = data[at:end], start + (end - start + 8) // 8 * 8
        else:
            # Version 4 says how much of the previous name to drop.
            dropped = data[at] & 127
            while data[at] & 128:
                at += 1
                dropped = (dropped + 1) << 7 | data[at] & 127
            end = data.index(b"\0", at + 1)
            name, start = name[: len(name) - dropped] + data[at + 1 : end], end + 1
        yield name
