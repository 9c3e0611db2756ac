"""Compare what the agent sends with what the record holds. Key order never counts."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_text
from context_time_machine.replay.player.matching.ignore import IgnoreRules
from context_time_machine.replay.player.matching.masks import MaskMatcher
from context_time_machine.replay.player.matching.paths import Path, spell_path

ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "(absent)"})()


class ValueDifference(NamedTuple):
    path: Path
    recorded: Any
    actual: Any


class Excused(NamedTuple):
    rule: str
    path: str
    recorded: Any
    actual: Any


class ValueComparison:
    """Of one pair of values. What it excused or unmasked holds only if the two are taken as a match."""

    def __init__(self, recorded: Any, actual: Any, rules: IgnoreRules, masks: MaskMatcher) -> None:
        self._values = (recorded, actual)
        self._rules = rules
        self._masks = masks
        self.excused: list[Excused] = []
        self.secrets: dict[str, str] = {}

    def matches(self) -> bool:
        return next(self.differences(), None) is None

    def differences(self) -> Iterator[ValueDifference]:
        """The ends of lists come first, since that is where one step differs from the next."""
        return self._compare(*self._values, (), ())

    def _compare(self, recorded: Any, actual: Any, path: Path, from_end: Path) -> Iterator[ValueDifference]:
        if _is_same(recorded, actual):
            return
        if rule := self._rules.rule_for(path, from_end):
            self.excused.append(Excused(rule, spell_path(path), recorded, actual))
        elif isinstance(recorded, dict) and isinstance(actual, dict):
            for name, ours, theirs in self._fields(recorded, actual):
                yield from self._compare(ours, theirs, (*path, name), (*from_end, name))
        elif isinstance(recorded, list) and isinstance(actual, list):
            size = max(len(recorded), len(actual))
            for index, (ours, theirs) in reversed(list(enumerate(_paired(recorded, actual)))):
                yield from self._compare(ours, theirs, (*path, index), (*from_end, index - size))
        elif not self._is_equivalent(recorded, actual, path):
            yield ValueDifference(path, recorded, actual)

    def _fields(self, recorded: Json, actual: Json) -> Iterator[tuple[str, Any, Any]]:
        extra = [name for name in actual if name not in recorded]
        for name, value in recorded.items():
            twin = name
            if name not in actual:
                twin = next((other for other in extra if self._masks.unify(name, other, self.secrets)), name)
                extra = [other for other in extra if other != twin]
            yield name, value, actual.get(twin, ABSENT)
        yield from ((name, ABSENT, actual[name]) for name in extra)

    def _is_equivalent(self, recorded: Any, actual: Any, path: Path) -> bool:
        kinds = {type(recorded), type(actual)}
        if not kinds <= {str, int, float}:
            return False
        if str not in kinds and recorded == actual:
            return True
        ours, theirs = as_text(recorded), as_text(actual)
        # The same digits as a number and as a string are a difference, unless a mask made the string.
        if ours == theirs:
            return False
        if self._unmasks(ours, theirs):
            return True
        if not self._rules.patterns:
            return False
        if "[masked:" in ours:
            theirs = self._masks.known_secrets.mask(theirs) if self._masks.can_verify else theirs
        (ours, our_parts), (theirs, their_parts) = self._rules.blank(ours), self._rules.blank(theirs)
        if ours != theirs and not self._unmasks(ours, theirs):
            return False
        for (rule, old), (_, new) in zip(our_parts, their_parts, strict=False):
            if old != new:
                self.excused.append(Excused(rule, spell_path(path), old, new))
        return True

    def _unmasks(self, recorded: str, actual: str) -> bool:
        masks = self._masks
        if masks.unify(recorded, actual, self.secrets):
            return True
        # A short password is masked in a tool's result, and not in the message that repeats it.
        if not (masks.can_verify or masks.known_secrets.masks_in(actual.encode(errors="replace"))):
            return False
        if masks.unify(actual, recorded, self.secrets):
            return True
        # Each side may have a mask where the other has the secret.
        return "[masked:" in actual and masks.unify(
            actual, masks.known_secrets.reveal_known(recorded), self.secrets
        )


def _is_same(recorded: Any, actual: Any) -> bool:
    if type(recorded) is not type(actual) or recorded != actual:
        return False
    # Inside a container, Python takes True for 1.
    return not isinstance(recorded, dict | list) or jsonio.dumps(recorded) == jsonio.dumps(actual)


def _paired(recorded: list[Any], actual: list[Any]) -> list[tuple[Any, Any]]:
    """A shared ending stays together, so that one message more or less is one difference."""
    head = tail = 0
    shorter = min(len(recorded), len(actual)) if len(recorded) != len(actual) else 0
    while head < shorter and recorded[head] == actual[head]:
        head += 1
    while head + tail < shorter and recorded[-1 - tail] == actual[-1 - tail]:
        tail += 1
    ours, theirs = len(recorded) - tail, len(actual) - tail
    return [
        *zip_longest(recorded[:ours], actual[:theirs], fillvalue=ABSENT),
        *zip(recorded[ours:], actual[theirs:], strict=True),
    ]
