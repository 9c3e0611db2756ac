"""Look for many substrings at once. Every text that is recorded passes through here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

# A needle is sought by the first of these that it holds. Each one in use costs a pass over the text.
_ANCHORS = b"(~@ABJ_-/.=5*"

# A needle up to and with its anchor, and the rest.
_Parts = tuple[bytes, bytes]


class NeedleFinder:
    """Each search starts with one literal byte, which the engine skips to many times faster than to a set."""

    def __init__(self, guards: Mapping[str, str]) -> None:
        """`guards` gives, for each needle, an assertion that must hold just after its anchor."""
        grouped: dict[int, dict[str, list[_Parts]]] = defaultdict(lambda: defaultdict(list))
        self._needles: dict[int, list[tuple[bytes, int]]] = defaultdict(list)
        for text, guard in guards.items():
            needle = text.encode()
            anchor = next(byte for byte in _ANCHORS if byte in needle)
            cut = needle.rindex(anchor) + 1
            grouped[anchor][guard].append((needle[:cut], needle[cut:]))
            self._needles[anchor].append((needle, cut - 1))
        # Each anchor, and the pattern that finds its needles.
        self.searches = [(anchor, _pattern(anchor, branches)) for anchor, branches in grouped.items()]

    def find_all(self, data: bytes) -> Iterator[tuple[str, int]]:
        """Each needle that is there, with where it starts."""
        for anchor, pattern in self.searches:
            for match in pattern.finditer(data) if anchor in data else ():
                for needle, before in self._needles[anchor]:
                    if data.startswith(needle, match.start() - before):
                        yield needle.decode(), match.start() - before


def _pattern(anchor: int, by_guard: Mapping[str, list[_Parts]]) -> re.Pattern[bytes]:
    groups = (guard.encode() + _any_of(needles) for guard, needles in by_guard.items())
    return re.compile(b"%b(?:%b)" % (re.escape(bytes([anchor])), b"|".join(groups)))


def _any_of(needles: list[_Parts]) -> bytes:
    """Looking behind is slow, so needles that end at their anchor are first halved by the byte before it."""
    letters = sorted({head[-2:-1] for head, tail in needles if not tail})
    if len(needles) <= 4 or len(letters) < 2:
        branches = (b"%b(?<=%b)" % (re.escape(tail), re.escape(head + tail)) for head, tail in needles)
        return b"(?:%b)" % b"|".join(branches)
    half = letters[: len(letters) // 2]
    inside: list[_Parts] = [(head, tail) for head, tail in needles if not tail and head[-2:-1] in half]
    rest = [needle for needle in needles if needle not in inside]
    return b"(?:(?<=[%b].)%b|%b)" % (re.escape(b"".join(half)), _any_of(inside), _any_of(rest))
