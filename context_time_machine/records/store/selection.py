"""Choose records by name, by date and by outcome."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fnmatch import fnmatchcase

from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.outcome import Outcome

Names = str | Iterable[str] | None
# An ISO date or time, or an age such as "7d".
Moment = str | date | timedelta | None

_VERDICTS = {"passed", "failed", "unknown"}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]|(?:sec|min|second|minute|hour|day|week)s?)")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True, slots=True)
class RecordSelection:
    names: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    # Verdicts and labels, in lower case.
    outcomes: frozenset[str] = frozenset()

    @classmethod
    def checked(cls, name: Names, since: Moment, until: Moment, outcome: Names = None) -> "RecordSelection":
        outcomes = frozenset(word.strip().casefold() for word in _texts(outcome, "an outcome to choose by"))
        first, last = moment_of(since, "--since"), moment_of(until, "--until", time_of_day=time.max)
        if first and last and first > last:
            raise BadInput(f"--since {since} is later than --until {until}; swap them")
        return cls(_texts(name, "a name"), first, last, outcomes)

    def has_name(self, name: str) -> bool:
        # A test's name may hold brackets, which a glob would not take literally.
        return not self.names or any(name == pattern or fnmatchcase(name, pattern) for pattern in self.names)

    def has_time(self, moment: datetime) -> bool:
        return (self.since or moment) <= moment <= (self.until or moment)

    def has_outcome(self, outcome: Outcome | None) -> bool:
        if not self.outcomes:
            return True
        outcome = outcome or Outcome()
        # A label such as "failed" must not put a run among those with the opposite verdict.
        return (
            outcome.verdict in self.outcomes or (outcome.label or "").casefold() in self.outcomes - _VERDICTS
        )


def _texts(given: Names, what: str) -> tuple[str, ...]:
    if given is None:
        return ()
    texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise BadInput(f"{what} must be text, not {given!r}")
    return texts


def moment_of(given: Moment, flag: str, *, time_of_day: time = time.min) -> datetime | None:
    """A date alone means `time_of_day` on it. A time with no zone is local."""
    if given is None:
        return None
    with suppress(ValueError, OverflowError, OSError):
        value = _parsed(given.strip()) if isinstance(given, str) else given
        if isinstance(value, timedelta) and value >= timedelta(0):
            return datetime.now(UTC) - value
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time_of_day)
            return moment.astimezone(UTC)
    raise BadInput(
        f"{flag} takes an age (30m, 12h, 7d, 4w) or a date (2026-03-14, 2026-03-14T12:00), not {given!r}"
    )


def _parsed(text: str) -> date | timedelta:
    if age := _AGE.fullmatch(text):
        return timedelta(**{_UNITS[age[2][0]]: float(age[1])})
    with suppress(ValueError):
        return date.fromisoformat(text)
    return datetime.fromisoformat(text)
