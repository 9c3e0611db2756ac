"""At which step one run first lost a fact."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

from context_time_machine.analysis.facts.results import FactResult, Presence, successor_without
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.fleet.curves import Course, Courses
from context_time_machine.analysis.fleet.job import RecordAnswer, counting_notes, identity_of
from context_time_machine.analysis.fleet.results import FactRow, Outcome
from context_time_machine.analysis.local_models.embeddings import EmbeddingService, embedder_for
from context_time_machine.analysis.session.session import Session
from context_time_machine.records.format.events import MAIN

_LACKING = ("absent", "altered")
_choosing_embedder = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class FactQuestion:
    facts: tuple[str, ...]
    regex: bool
    agent: str | None
    threshold: float
    method: str
    embedding_model: str | None
    # So that a worker does not take a later question for this one.
    id: bytes = field(default_factory=lambda: os.urandom(8))

    def ask(self, recorded: Session, simulated: Iterator[Session]) -> RecordAnswer[Courses]:
        with _choosing_embedder:
            tracker = _tracker(self, os.getpid())

        def track(session: Session) -> list[FactResult]:
            return tracker.track_all(session, self.facts, regex=self.regex, agent=self.agent)

        as_recorded = cache(lambda: track(recorded))
        courses, notes = [], []
        for session in simulated:
            results = track(session)
            notes += [note for result in results for note in result.notes]
            origins = results
            if session is not recorded:
                notes += counting_notes(session)
                if any(turn.simulation for turn in session.turns):
                    origins = as_recorded()
            courses.append([_course(session, *pair) for pair in zip(results, origins, strict=True)])
        return RecordAnswer(courses, notes)


@lru_cache(maxsize=1)
def _tracker(question: FactQuestion, pid: int) -> FactTracker:
    """One for all of a worker's records, so that they share a pattern's time limit."""
    embedder = _embedder(question.embedding_model, pid)
    return FactTracker(question.threshold, method=question.method, embedding_model=embedder)


@lru_cache(maxsize=1)
def _embedder(model: str | None, pid: int) -> EmbeddingService:
    """One for each worker, however many threads it has. A model's own threads do not survive a fork."""
    return embedder_for(model)


def _course(session: Session, result: FactResult, origin: FactResult) -> Course:
    """`origin` is the run as recorded, since a strategy that evicts a fact as it arrives has lost it too."""
    entries = [entry for entry in result.presence_entries if entry.agent == origin.agent]
    first = origin.first_appeared_turn
    since = [entry for entry in entries if first is not None and entry.turn_number >= first]
    lost_at = next((at_step.turn_number for at_step in since if at_step.status in _LACKING), None)
    present = [at_step.turn_number for at_step in since if at_step.is_present]
    held = [step for step in present if lost_at is None or step < lost_at]
    exits = (interval.exit for interval in result.intervals if held and interval.last_step == held[-1])
    exit = next(exits, None) if lost_at is not None else None
    is_simulated = any(
        entry.turn_number == lost_at and entry.status not in _LACKING for entry in origin.presence_entries
    )
    if origin is result:
        # A transcript that outgrows its window is simulated unasked.
        is_simulated = bool(exit and exit.simulated)
    outcome = "lost" if lost_at is not None else _outcome_without_loss(result.presence_entries, since)
    successor = successor_without(result, origin.agent) if outcome == "kept" else None
    row = FactRow(
        **identity_of(session),
        agent=origin.agent or MAIN,
        outcome=outcome,
        first_step=first,
        held_until=max(held, default=None),
        lost_at=lost_at,
        simulated=is_simulated,
        reason=exit.reason if exit else None if lost_at is None else "dropped",
        returned_at=next(iter(present[len(held) :]), None),
        steps_present=len(present),
        steps_unknown=sum(entry.status == "unknown" for entry in entries),
        steps_unsure=sum(entry.status == "unsure" for entry in entries),
        not_passed_to=successor.agent if successor else None,
    )
    return Course(row, [entry.turn_number for entry in entries])


def _outcome_without_loss(entries: list[Presence], since: list[Presence]) -> Outcome:
    """`entries` are every agent's, since "never" speaks for them all."""
    if since and since[-1].is_present:
        return "kept"
    statuses = {entry.status for entry in since[-1:] or entries}
    return "unsure" if "unsure" in statuses else "unknown" if "unknown" in statuses else "never"
