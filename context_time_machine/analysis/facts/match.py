"""What one text has to say about a fact, and which of several texts decides."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.language.statement import Conflict

Status = Literal["verbatim", "paraphrase", "unsure", "altered", "absent", "unknown"]
Finding = tuple[Status, Conflict | None]
T = TypeVar("T")

PRESENT = ("verbatim", "paraphrase")


@dataclass(frozen=True, slots=True)
class FactMatch:
    """`span` is in the text as it was sent."""

    status: Status
    score: float
    span: Span
    conflict: Conflict | None = None


class Verdict(Generic[T]):
    """Offer it matches, each with where it is. Of equals, the first stands."""

    def __init__(self) -> None:
        self._best: dict[Status, tuple[FactMatch, T]] = {}

    def offer(self, match: FactMatch, where: T) -> None:
        if match.status not in self._best or match.score > self._best[match.status][0].score:
            self._best[match.status] = match, where

    def rests_on(self, where: T) -> bool:
        return any(where == place for _, place in self._best.values())

    def decide(self) -> tuple[FactMatch, T] | None:
        best = self._best
        related = [best[status] for status in ("altered", "unsure") if status in best]
        closest = max(related, key=lambda found: found[0].score, default=None)
        return best.get("verbatim") or best.get("paraphrase") or closest or best.get("absent")
