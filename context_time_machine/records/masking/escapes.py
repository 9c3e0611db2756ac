"""See through escapes that are spelled out in a string, as when a tool's result is JSON inside JSON."""

import re
from bisect import bisect_right
from collections.abc import Callable

_ESCAPE = re.compile(r"""\\(?<!\\\\)\\*+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrt"'/]))""")
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}


def _character(escape: re.Match[str]) -> str:
    return _SHORT.get(escape[3], escape[3]) if escape[3] else chr(int(escape[1] or escape[2], 16))


class Substituted:
    """`text` is `original` with each match replaced, and its offsets can be traced back."""

    def __init__(
        self, original: str, pattern: re.Pattern[str] | None, replace: Callable[[re.Match[str]], str]
    ) -> None:
        """`pattern` is None where it is known not to match."""
        self.original, self._pattern, self._replace = original, pattern, replace
        self.text = pattern.sub(replace, original) if pattern else original
        # Where each replacement ends in the text, and how far the original is ahead from there on.
        self._shifts: tuple[list[int], list[int]] | None = None

    def original_offset(self, offset: int) -> int:
        if self._shifts is None:
            ends, shifts = list[int](), [0]
            for match in self._pattern.finditer(self.original) if self._pattern else ():
                shifts.append(shifts[-1] + len(match[0]) - len(self._replace(match)))
                ends.append(match.end() - shifts[-1])
            self._shifts = ends, shifts
        ends, shifts = self._shifts
        return offset + shifts[bisect_right(ends, offset)]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        return self.original_offset(start), self.original_offset(end)


class UnescapedSource(Substituted):
    """`text` is the source with each escape, however deeply nested, as its one character."""

    def __init__(self, source: str) -> None:
        super().__init__(source, _ESCAPE if "\\" in source else None, _character)

    def backslashes_at(self, offset: int) -> int:
        """How many backslashes the source spent on a quote or a line break, which tells how deep it lies."""
        return self.original_offset(offset + 1) - self.original_offset(offset) - 1
