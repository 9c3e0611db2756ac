"""Look for many substrings at once. Every text that is recorded passes through here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

# A needle is sought by the first of these that it holds. Each one in use costs a pass over the text.
_ANCHORS = b"~@ABJ_-/.=5"


class NeedleFinder:
    """Each search starts with one literal byte, which the engine skips to many times faster than to a set."""

    def __init__(self, guards: Mapping[str, str]) -> None:
        """`guards` gives, for each needle, an assertion that must hold just after its anchor."""
        grouped: dict[int, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        self._needles: dict[int, list[tuple[bytes, int]]] = defaultdict(list)
        for text, guard in guards.items():
            needle = text.encode()
            anchor = next(byte for byte in _ANCHORS if byte in needle)
            cut = needle.rindex(anchor) + 1
            grouped[anchor][guard].append(b"%b(?<=%b)" % (re.escape(needle[cut:]), re.escape(needle)))
            self._needles[anchor].append((needle, cut - 1))
        self._searches = [(anchor, _pattern(anchor, branches)) for anchor, branches in grouped.items()]

    def is_in(self, data: bytes) -> bool:
        for anchor, pattern in self._searches:  # noqa: SIM110
            if anchor in data and pattern.search(data):
                return True
        return False

    def find_all(self, data: bytes) -> Iterator[tuple[str, int]]:
        """Each needle that is there, with where it starts."""
        for anchor, pattern in self._searches:
            for match in pattern.finditer(data) if anchor in data else ():
                for needle, before in self._needles[anchor]:
                    if data.startswith(needle, match.start() - before):
                        yield needle.decode(), match.start() - before


def _pattern(anchor: int, branches: Mapping[str, list[bytes]]) -> re.Pattern[bytes]:
    groups = (b"%b(?:%b)" % (guard.encode(), b"|".join(each)) for guard, each in branches.items())
    return re.compile(b"%b(?:%b)" % (re.escape(bytes([anchor])), b"|".join(groups)))
