"""The user's rules for differences that do not count, and the rule to suggest for a mismatch."""

import re
from collections.abc import Iterable, Sequence

from context_time_machine.errors import BadInput
from context_time_machine.records.redaction import MASK, spell_pattern
from context_time_machine.replay.playback.paths import ANY, ANY_DEPTH, Path, parse_path

Rules = Iterable[str | re.Pattern[str]] | str | re.Pattern[str]

_BLANK = "\0"
_NUMBER_OR_ID = re.compile(r"[0-9a-f]+(?:-[0-9a-f]+)*")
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
    """A rule that starts with `$.` or `$[` is a JSON path. Any other is a regular expression."""

    def __init__(self, rules: Rules = ()) -> None:
        self.patterns: list[re.Pattern[str]] = []
        self.paths: dict[str, Path] = {}
        for rule in [rules] if isinstance(rules, str | re.Pattern) else rules:
            if isinstance(rule, str) and rule.startswith(("$.", "$[")):
                self.paths[rule] = parse_path(rule)
                continue
            try:
                self.patterns.append(re.compile(rule))
            except (re.error, TypeError, OverflowError, RecursionError) as error:
                raise BadInput(f"ignore rule {rule!r} is not a regular expression: {error}") from None

    def spelled(self) -> list[str]:
        """The rules as strings that mean the same."""
        return [*map(spell_pattern, self.patterns), *self.paths]

    def rule_for(self, path: Path, from_end: Path) -> str | None:
        """`from_end` is the same path with its indexes counted from the end."""
        steps = list(zip(path, from_end, strict=True))
        return next((rule for rule, wanted in self.paths.items() if _covers(wanted, steps)), None)

    def blank(self, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The text without its ignored parts, and those parts, each after its rule."""
        removed: list[tuple[str, str]] = []

        def remove(match: re.Match[str]) -> str:
            if not match[0]:
                return ""
            removed.append((match.re.pattern, match[0]))
            return _BLANK

        # A mask's digits are not text.
        pieces = re.split(f"({MASK.pattern})", text)
        for pattern in self.patterns:
            pieces[::2] = [pattern.sub(remove, piece) for piece in pieces[::2]]
        return "".join(pieces), removed


def shape_of(text: str) -> str:
    """A name or a prompt, without any number, time or id in it."""
    return _NUMBER_OR_ID.sub(lambda match: match[0] if match[0].isalpha() else "0", text)


def _covers(wanted: Path, steps: Sequence[tuple[str | int, str | int]]) -> bool:
    if not wanted:
        return True
    if wanted[0] == ANY_DEPTH:
        return any(_covers(wanted[1:], steps[skipped:]) for skipped in range(len(steps)))
    return bool(steps) and wanted[0] in (ANY, *steps[0], str(steps[0][0])) and _covers(wanted[1:], steps[1:])


def suggest(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Patterns, each with what it stands for, that make the texts of every pair equal. Empty if none do."""

    def suffices(patterns: Iterable[str]) -> bool:
        rules = IgnoreRules(patterns)
        return all(rules.blank(recorded)[0] == rules.blank(actual)[0] for recorded, actual in pairs)

    needed = {pattern: meaning for meaning, pattern in _VOLATILE}
    if not pairs or not suffices(needed):
        return {}
    for pattern in reversed(list(needed)):
        if suffices(each for each in needed if each != pattern):
            del needed[pattern]
    return needed
