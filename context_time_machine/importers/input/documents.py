"""The JSON values in a file, read a piece at a time."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

MAX_BYTES = 512 << 20
MAX_DEPTH = 200
PIECE_BYTES = 1 << 20

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
TOO_LARGE = (
    f"is larger than the limit of {MAX_BYTES >> 20} MiB; write it as JSON Lines, or split it into runs"
)

_BETWEEN_DOCUMENTS = re.compile(r"[\s\ufeff\x1a]*")
_DECODER = json.JSONDecoder(strict=False)


class Unreadable(ValueError):
    """Its arguments are a place, and what is wrong there."""


class JsonDocument(NamedTuple):
    value: Any
    line: int
    characters: int


def text_of(file: IO[bytes]) -> Iterator[str]:
    """In pieces, with a line feed at each line's end."""
    has_line_feeds = any("\n" in piece for piece in opening_of(_decoded(file)))
    return (piece if has_line_feeds else piece.replace("\r", "\n") for piece in _decoded(file))


def opening_of(pieces: Iterator[str]) -> Iterator[str]:
    """As far as one document may reach."""
    return islice(pieces, MAX_BYTES // PIECE_BYTES)


def _decoded(file: IO[bytes]) -> Iterator[str]:
    file.seek(0)
    # Incremental also since a file that was cut off may end in the middle of a character.
    decoder = codecs.getincrementaldecoder(json.detect_encoding(file.read(4)))("surrogatepass")
    file.seek(0)
    line = 1
    while data := file.read(PIECE_BYTES):
        try:
            piece = decoder.decode(data)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise Unreadable(f"line {line}", "is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        line += piece.count("\n")
        yield piece


class _Window:
    """The part of the text that is being parsed. It ends where a line does."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.text, self.position, self.line, self.is_last = "", 0, 1, False
        self._pieces, self._ahead = pieces, ""

    def move_to(self, position: int) -> None:
        """And on, past any space."""
        space = _BETWEEN_DOCUMENTS.match(self.text, position)
        position = space.end() if space else position
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def extend(self) -> None:
        """Fourfold, so that a long document is parsed only a few times."""
        # From the start of the line, so that an error's column is right.
        start = self.text.rfind("\n", 0, self.position) + 1
        parts = [self.text[start:], self._ahead]
        self.position -= start
        size, wanted = sum(map(len, parts)), min(4 * len(parts[0]), MAX_BYTES)
        for piece in self._pieces:
            size += len(piece)
            if size > MAX_BYTES + PIECE_BYTES:
                raise Unreadable(f"the JSON at line {self.line}", TOO_LARGE)
            if size > wanted and (end := piece.rfind("\n") + 1):
                self.text, self._ahead = "".join([*parts, piece[:end]]), piece[end:]
                return
            parts.append(piece)
        self.text, self.is_last = "".join(parts), True


def documents_in(pieces: Iterator[str], on_cut_line: Callable[[int], object]) -> Iterator[JsonDocument]:
    """One value, or one after another. A last line that is no value is left out, if it is not the first."""
    window, has_earlier = _Window(pieces), False
    while True:
        window.move_to(window.position)
        text, start, line = window.text, window.position, window.line
        if start == len(text):
            if window.is_last:
                return
            window.extend()
            continue
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise Unreadable(f"the JSON at line {line}", TOO_DEEP) from None
        except ValueError as error:
            rest = text[start:].rstrip()
            if not window.is_last and ("\n" not in rest or _ran_out(error, start + len(rest))):
                window.extend()
                continue
            if has_earlier and "\n" not in rest:
                on_cut_line(line)
                return
            raise _explained(error, window, rest, has_earlier=has_earlier) from None
        if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH and _is_too_deep(value):
            raise Unreadable(f"the JSON at line {line}", TOO_DEEP)
        yield JsonDocument(value, line, end - start)
        window.move_to(end)
        has_earlier = True


def embedded(value: Any) -> Any:
    """Tracers put JSON inside strings. Any other text stays as it is."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                value = value if _is_too_deep(parsed := json.loads(value)) else parsed
    return value


def _ran_out(error: ValueError, end: int) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.pos >= end or error.msg.startswith("Unterminated")
    )


def _explained(error: ValueError, window: _Window, rest: str, *, has_earlier: bool) -> Unreadable:
    if not isinstance(error, json.JSONDecodeError):
        return Unreadable(f"the JSON at line {window.line}", "holds a number too long to read; shorten it")
    second = rest.partition("\n")[2].lstrip("\r\n").partition("\n")[0]
    is_lines = has_earlier or (rest.startswith("{") and isinstance(embedded(second), dict))
    if is_lines and not rest.startswith(("{\n", "{\r", "[\n", "[\r")):
        # A line that is cut short runs into the next, which is where the parser notices.
        return Unreadable(f"line {window.line}", "is cut off or is not JSON; mend or remove it")
    line = window.line + window.text.count("\n", window.position, error.pos)
    if _ran_out(error, window.position + len(rest)):
        return Unreadable(f"line {line}", "is cut off before the JSON ends; export the file again")
    return Unreadable(f"line {line}", f"is not JSON ({error.msg}, column {error.colno}); mend it")


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) in (dict, list)
        ]
    return bool(level)
