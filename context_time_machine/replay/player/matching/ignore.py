"""The user's rules for differences that do not count, and the rule to suggest for a mismatch."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from context_time_machine.common.user_patterns import PatternTooSlow, UserPattern, replace_spans
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.replay.player.matching.paths import ANY, ANY_DEPTH, Path, parse_path

Rules = Iterable[str | re.Pattern[str]] | str | re.Pattern[str]

_BLANK = "\0"
_TEXTS_KEPT = 1024
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
# What tends to differ between two runs of the same code. A pattern comes before any that it contains.
_VOLATILE = (
    ("a traceback", r"(?:  File .*\n(?:    .*\n)*)+"),
    ("an id", r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    ("a time", r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?"),
    ("a date", r"\d{4}-\d\d-\d\d"),
    ("a date", r"\d+/\d+/\d+"),
    ("a date", rf"{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}"),
    ("a date", rf"{_WEEKDAY}\d\d? {_MONTH} \d{{4}}"),
    ("a time", r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"),
    ("a temporary folder", r"/tmp[\w-]{6,}"),
    ("a time", r"\b1\d{9,18}(?:\.\d+)?\b"),
    ("an address", r"0x[0-9a-f]{6,}"),
    ("an id", r"(?<![0-9A-Za-z])[0-9a-f]{8,}\b"),
)


class IgnoreRules:
    """A rule that starts with `$.` or `$[` is a JSON path. Any other is a regular expression.

    `refuse` is told of a pattern that ran out of time, and gives the exception to raise.
    """

    def __init__(self, rules: Rules = (), refuse: Callable[[str], BaseException] = PatternTooSlow) -> None:
        self.patterns: list[UserPattern] = []
        self.paths: dict[str, Path] = {}
        self._refuse = refuse
        # Every request repeats the texts of the one before.
        self.blank = lru_cache(_TEXTS_KEPT)(self._blank)
        for rule in [rules] if isinstance(rules, str | re.Pattern) else rules:
            if isinstance(rule, str) and rule.startswith(("$.", "$[")):
                self.paths[rule] = parse_path(rule)
            else:
                self.patterns.append(UserPattern(rule, role="the ignore rule"))

    def spelled(self) -> list[str]:
        """The rules as strings that mean the same."""
        return [*(pattern.spelled for pattern in self.patterns), *self.paths]

    def rule_for(self, path: Path, from_end: Path) -> str | None:
        """`from_end` is the same path with its indexes counted from the end."""
        steps = list(zip(path, from_end, strict=True))
        return next((rule for rule, wanted in self.paths.items() if _covers(wanted, steps)), None)

    def _blank(self, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The text without its ignored parts, and those parts, each after its rule."""
        removed: list[tuple[str, str]] = []
        pieces = _split_at_masks(text)
        try:
            for pattern in self.patterns:
                for at in range(0, len(pieces), 2):
                    piece, spans = pieces[at], pattern.spans(pieces[at])
                    removed += [(pattern.pattern, piece[start:end]) for start, end in spans]
                    pieces[at] = replace_spans(piece, spans, _BLANK)
        except PatternTooSlow as error:
            raise self._refuse(str(error)) from None
        return "".join(pieces), removed


def _split_at_masks(text: str) -> list[str]:
    """Every second piece is a mask, whose digits are not text."""
    return re.split(f"({MASK.pattern})", text)


def _covers(wanted: Path, steps: Sequence[tuple[str | int, str | int]]) -> bool:
    if not wanted:
        return True
    if wanted[0] == ANY_DEPTH:
        return any(_covers(wanted[1:], steps[skipped:]) for skipped in range(len(steps)))
    return bool(steps) and wanted[0] in (ANY, *steps[0], str(steps[0][0])) and _covers(wanted[1:], steps[1:])


def suggest(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Patterns, each with what it stands for, that make the texts of every pair equal. Empty if none do."""

    def blanked(text: str, patterns: list[str]) -> str:
        pieces = _split_at_masks(text)
        for pattern in patterns:
            pieces[::2] = [re.sub(pattern, _BLANK, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def suffices(patterns: list[str]) -> bool:
        return all(blanked(recorded, patterns) == blanked(actual, patterns) for recorded, actual in pairs)

    needed = {pattern: meaning for meaning, pattern in _VOLATILE}
    if not pairs or not suffices(list(needed)):
        return {}
    for pattern in reversed(list(needed)):
        if suffices([other for other in needed if other != pattern]):
            del needed[pattern]
    return needed
