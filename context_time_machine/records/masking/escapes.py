"""See through escapes that are spelled out in a string, as when a tool's result is JSON inside JSON."""

import re
from bisect import bisect_right

_ESCAPE = re.compile(r"""\\(?<!\\\\)\\*+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrt"'/]))""")
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}


class UnescapedSource:
    """`text` is the source with each escape, however deeply nested, as its one character."""

    def __init__(self, source: str) -> None:
        # From each of these offsets in `text` on, the source is ahead by the matching amount.
        self._offsets, self._ahead = [0], [0]
        self.text = _ESCAPE.sub(self._character, source) if "\\" in source else source

    def source_offset(self, offset: int) -> int:
        return offset + self._ahead[bisect_right(self._offsets, offset) - 1]

    def backslashes_at(self, offset: int) -> int:
        """How many backslashes the source spent on a quote or a line break, which tells how deep it lies."""
        return self.source_offset(offset + 1) - self.source_offset(offset) - 1

    def _character(self, escape: re.Match[str]) -> str:
        self._offsets.append(escape.start() - self._ahead[-1] + 1)
        self._ahead.append(self._ahead[-1] + len(escape[0]) - 1)
        return _SHORT.get(escape[3], escape[3]) if escape[3] else chr(int(escape[1] or escape[2], 16))
