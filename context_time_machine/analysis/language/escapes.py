"""A text without its JSON escapes and typographic variants, and the way back to its own offsets."""

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property

# JSON inside JSON doubles the backslashes, so any number of them is one escape.
_ESCAPE = (
    r"\\++(?:u([dD][89abAB][0-9a-fA-F]{2})\\++u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([nrt\"'/])|)"
)
_ESCAPES = re.compile(_ESCAPE)
_ESCAPES_AND_ACCENTS = re.compile(rf"{_ESCAPE}|.[\u0300-\u036f\u3099\u309a]+")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_TYPOGRAPHY = re.compile("[\u2018\u2019\u201c\u201d\u2010\u2011]")
_TYPED = dict(zip("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", strict=True))


class Unescaped:
    def __init__(self, original: str) -> None:
        self.original = original
        is_composed = original.isascii() or unicodedata.is_normalized("NFC", original)
        self._pattern = _ESCAPES if is_composed else _ESCAPES_AND_ACCENTS
        text = original if is_composed and "\\" not in original else self._pattern.sub(_plain, original)
        self.text = text if text.isascii() else _TYPOGRAPHY.sub(lambda match: _TYPED[match[0]], text)

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        ends, shifts = self._shifts
        return start + shifts[bisect_right(ends, start)], end + shifts[bisect_right(ends, end)]

    @cached_property
    def _shifts(self) -> tuple[list[int], list[int]]:
        """Where each replacement ends in the text, and how far the original is ahead from there on."""
        ends, shifts = list[int](), [0]
        for match in self._pattern.finditer(self.original):
            shifts.append(shifts[-1] + len(match[0]) - len(_plain(match)))
            ends.append(match.end() - shifts[-1])
        return ends, shifts


def _plain(match: re.Match[str]) -> str:
    high, low, code, letter = match.groups()
    if letter:
        return _CONTROLS.get(letter, letter)
    if high:
        return bytes.fromhex(high + low).decode("utf-16-be")
    if code:
        return chr(int(code, 16))
    return "\\" if match[0][0] == "\\" else unicodedata.normalize("NFC", match[0])
