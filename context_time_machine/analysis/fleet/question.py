"""What is asked of each record. It travels to the workers, so it is plain data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from context_time_machine.analysis.fleet.curves import Course
from context_time_machine.analysis.session.session import Session


class Question(Protocol):
    @property
    def agent(self) -> str | None: ...

    def ask(self, recorded: Session, simulated: Iterator[Session]) -> "RecordAnswer":
        """`simulated` gives the run under each strategy in turn."""


@dataclass(frozen=True, slots=True)
class RecordAnswer:
    # For each strategy, a course for each fact, or the opening's alone.
    courses: list[list[Course]]
    notes: list[str]


def identity_of(session: Session) -> dict[str, Any]:
    """The fields that begin every row."""
    return {
        "id": session.session_id,
        "name": session.name,
        "started_at": session.created_at.isoformat(timespec="seconds"),
        "status": session.status,
        "steps": session.turn_count,
        "run_outcome": session.outcome and session.outcome.verdict,
        "run_score": session.outcome and session.outcome.score,
    }


def counting_notes(session: Session) -> list[str]:
    """A worker without the vocabulary counts differently, which must not pass unsaid."""
    method = session.turns[0].message_token_method
    return [f"Tokens were {method}."] if "no tiktoken vocabulary" in method else []
