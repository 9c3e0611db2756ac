"""The built-in rules, in one place: for a prompt, a file's contents, a command and a URL alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.rules import places, positions
from context_time_machine.records.masking.rules.assignments import assigned_secrets
from context_time_machine.records.masking.rules.names import (
    KEYWORD,
    LOWERED_AND_MERGED,
    RARE_NAMES,
    Certainty,
    keyword_offsets,
)
from context_time_machine.records.masking.rules.shapes import GUARD, SHAPES, UNGUARDED

# A needle is sought by the first of these that it holds. Each one in use costs a pass over the text.
_ANCHORS = b"(~@ABJ_-/.=5*"

# A needle up to and with its anchor, and the rest.
_Parts = tuple[bytes, bytes]

_AT_SIGN, _DASH, _SQL = "@", "-", "BY '"
# How far back a name or a flag may stand from the end of its value, on one line.
_LINE_REACH = 1000
_WORD_BACKWARDS = re.compile(r"[!-~]*+(?: reraeB)?")
_CUT = re.compile(r"(?:\.\.\.|…)(?:[\[(<][a-z\d ]{0,40}[\])>]?)?\Z")
_KEY_END = re.compile(r"-----END[A-Z ]{0,40}-----")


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


_FINDER = NeedleFinder(
    {
        **{needle: "" if needle in UNGUARDED else GUARD for needle in SHAPES},
        **dict.fromkeys((*RARE_NAMES, *positions.NEEDLES), ""),
        # Not that of a decorator.
        _AT_SIGN: r"""(?<![\s"]@)(?<!\\n@)(?=[\w\[%$])""",
        # That of a flag which may take a password.
        _DASH: (
            r"""(?<![^\s"'nt]-)(?<![^\\][nt]-)(?<![^\\]\\n-)"""
            r"""(?=[pPUawk]|[ANSXbst][\s"'\\]|AsPlain|[a-zA-Z]{0,8}u|-(?:proxy-)?user|-body"""
            r"|[\w-]{0,40}?(?:key|token|pass|pwd|secret|auth|cred|cookie))"
        ),
        _SQL: "",
    }
)


class FoundSecret(NamedTuple):
    start: int
    end: int
    # Whether only its surroundings give it away, so that it must be remembered to be known elsewhere.
    is_known_by_place: bool


def may_hold_a_secret(data: bytes) -> bool:
    """A quick test with no false negatives, for text or for JSON that holds it."""
    for anchor, pattern in _FINDER.searches:
        if anchor in data and pattern.search(data):
            return True
    return KEYWORD.search(data.translate(LOWERED_AND_MERGED)) is not None


def find_secrets(view: UnescapedSource, trusted: Certainty | None = None) -> Iterator[FoundSecret]:
    """Offsets are those of `view.text`. `trusted` is for a command or a URL: see `assigned_secrets`."""
    text, is_trusted = view.text, trusted is not None
    # One byte a character, so that the offsets hold.
    data = text.encode("ascii", "replace")
    names = list(keyword_offsets(data))
    placed = []
    shape_ends: dict[str, int] = {}
    for needle, start in _FINDER.find_all(data):
        if needle in SHAPES:
            if start >= shape_ends.get(needle, 0) and (match := SHAPES[needle].match(text, start)):
                shape_ends[needle] = match.end()
                yield FoundSecret(*match.span(match.lastgroup or 0), is_known_by_place=bool(match.lastgroup))
        elif needle == _AT_SIGN:
            placed.append(places.login_secret(text, start, is_trusted=is_trusted))
        elif needle == _SQL:
            placed.append(places.sql_secret(text, start))
        else:
            names.append(start)
            if needle == _DASH:
                placed.append(places.flag_secret(text, start, is_trusted=is_trusted))
    for offset in names:
        if text.startswith(positions.CLUES, offset):
            placed += positions.positional_secrets(text, offset)
    for span in (*placed, *assigned_secrets(view, names, trusted), *places.kubernetes_secrets(text)):
        if span:
            # The mark of a cut is no part of the secret, whose beginning a fork can then find.
            cut = _CUT.search(text, span[0] + 1, span[1])
            yield FoundSecret(span[0], cut.start() if cut else span[1], is_known_by_place=True)


def open_ending(text: str) -> int:
    """Where the end of a text begins that more text could turn into a secret."""
    word = _WORD_BACKWARDS.match(text[::-1])
    starts = [len(text) - (word.end() if word else 0)]
    if (key := text.rfind("-----BEGIN")) >= 0 and not _KEY_END.search(text, key):
        starts.append(key)
    # A value in quotes may have spaces, and the rest of a line can tell code from a setting.
    line = max(text.rfind("\n") + 1, len(text) - _LINE_REACH)
    data = text[line:].encode("ascii", "replace")
    starts += (line + offset for offset in keyword_offsets(data))
    starts += (line + offset for needle, offset in _FINDER.find_all(data) if needle not in SHAPES)
    return min(starts)
