"""What a worker does. It needs only the records: they are already masked, so reading takes no key."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.fleet.results import Omission
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.tokens.models import Windows
from context_time_machine.common.errors import TOO_DEEP, BadInput, DamagedRecord, TimeMachineError
from context_time_machine.records.format.metadata import read_metadata

T_co = TypeVar("T_co", covariant=True)


class Question(Protocol[T_co]):
    """What is asked of each record. It travels to the workers, so it is plain data."""

    @property
    def agent(self) -> str | None: ...

    def ask(self, recorded: Session, simulated: Iterator[Session]) -> "RecordAnswer[T_co]":
        """`simulated` gives the run under each strategy in turn."""


@dataclass(frozen=True, slots=True)
class RecordAnswer(Generic[T_co]):
    found: T_co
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


@dataclass(frozen=True, slots=True)
class RecordOutcome(Generic[T_co]):
    """What came of one record: an answer, or why there is none."""

    folder: Path
    answer: RecordAnswer[T_co] | None = None
    omission: Omission | None = None
    problem: str | None = None
    # Those of the job's `models` that it uses.
    models: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Generic[T_co]):
    question: Question[T_co]
    limit: int | None
    strategies: Sequence[Strategy | None]
    window: Windows
    # The models that the user gave a window or a price for.
    models: frozenset[str]

    def run(self, folders: Sequence[Path]) -> list[RecordOutcome[T_co]]:
        """Raises only for what is wrong with the job itself, and would be for any record."""
        try:
            limits = self._limits()
            return [self._examine(folder, limits) for folder in folders]
        except BadInput as error:
            # A subclass may not survive the journey back.
            raise BadInput(str(error)) from None

    def _limits(self) -> list[Limits]:
        try:
            return [Limits.checked(self.limit, strategy, self.window) for strategy in self.strategies]
        except BadInput as error:
            # The caller has checked them all, so the cause is where this worker runs.
            raise BadInput(
                f"on a worker, {error}; install it there, or give file.py:function in a shared folder"
            ) from None

    def _examine(self, folder: Path, limits: list[Limits]) -> RecordOutcome[T_co]:
        try:
            return self._finding(folder, limits)
        except BadInput:
            raise
        except DamagedRecord as error:
            problem = str(error)
        except RecursionError:
            problem = f"record {folder.name}: {TOO_DEEP.partition(';')[0]}"
        except Exception as error:
            # Whatever one record does, the others' results are still wanted.
            problem = f"record {folder.name} could not be analysed: {error!r}"
        return RecordOutcome(folder, problem=problem)

    def _finding(self, folder: Path, limits: list[Limits]) -> RecordOutcome[T_co]:
        if not is_readable(folder):
            return RecordOutcome(folder)
        try:
            # Cut metadata would open, but may have lost the name and the date that it was chosen by.
            read_metadata(folder)
            recorded = load(folder, dir=folder.parent.parent, window=self.window)
        except TimeMachineError as error:
            return RecordOutcome(folder, problem=str(error))
        if not recorded.turns:
            return RecordOutcome(folder, omission="no_steps")
        agent = self.question.agent
        if agent is not None and all(turn.agent_name != agent for turn in recorded.turns):
            return RecordOutcome(folder, omission="no_agent")
        answer = self.question.ask(recorded, map(recorded.under, limits))
        used = {turn.model_id for turn in recorded.turns} if self.models else set()
        return RecordOutcome(folder, answer, models=self.models & used)


def is_readable(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)


def models_named_in(*settings: object) -> frozenset[str]:
    return frozenset(name for setting in settings if isinstance(setting, Mapping) for name in setting) - {"*"}
