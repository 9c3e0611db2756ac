"""What one text has to say about a fact, and which of several texts decides."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.language.conflicts import Conflict

Status = Literal["verbatim", "paraphrase", "unsure", "altered", "absent", "unknown"]
T = TypeVar("T")

PRESENT = ("verbatim", "paraphrase")

# By how much a contradiction must be the closer match, to overrule a paraphrase that addresses the point.
_CLEARLY_CLOSER = 0.1
# No contradiction elsewhere overrules such a paraphrase if it is this close: the context holds both.
_SURE = 0.86


@dataclass(frozen=True, slots=True)
class Match:
    """`span` is in the text as it was sent. `keys` are the fact's terms that the passage bears out."""

    status: Status
    score: float
    span: Span
    conflict: Conflict | None = None
    keys: frozenset[str] = frozenset()

    def overrules(self, paraphrase: "Match") -> bool:
        if self.conflict is None or self.score <= paraphrase.score:
            return False
        if self.conflict.key not in paraphrase.keys:
            return True
        # With several values changed it is more likely about something else, such as the next row.
        is_closer = self.score > paraphrase.score + _CLEARLY_CLOSER
        return is_closer and self.conflict.is_alone and paraphrase.score < _SURE


class Verdict(Generic[T]):
    """Offer it matches, each with where it is. Of equals, the first stands."""

    def __init__(self) -> None:
        self._best: dict[Status, tuple[Match, T]] = {}

    def offer(self, match: Match, where: T) -> None:
        if match.status not in self._best or match.score > self._best[match.status][0].score:
            self._best[match.status] = match, where

    def rests_on(self, where: T) -> bool:
        return any(where == each for _, each in self._best.values())

    def decide(self) -> tuple[Match, T] | None:
        best = self._best
        paraphrase, altered = best.get("paraphrase"), best.get("altered")
        if paraphrase and altered and altered[0].overrules(paraphrase[0]):
            paraphrase = None
        related = max(filter(None, [altered, best.get("unsure")]), key=lambda it: it[0].score, default=None)
        return best.get("verbatim") or paraphrase or related or best.get("absent")
