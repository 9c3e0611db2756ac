"""`DivergenceFinder`: the first step at which two runs' contexts differ materially."""

import re
from collections.abc import Iterable
from dataclasses import replace

from context_time_machine.analysis.divergence.baseline import by_cosine
from context_time_machine.analysis.divergence.comparison import deciding_row
from context_time_machine.analysis.divergence.departures.consequence import Consequence
from context_time_machine.analysis.divergence.departures.counterparts import Departure
from context_time_machine.analysis.divergence.departures.matching import ActingRun, CallMatching
from context_time_machine.analysis.divergence.departures.search import DepartureSearch
from context_time_machine.analysis.divergence.departures.wording import RunNames, as_result, describe
from context_time_machine.analysis.divergence.judge import SamenessJudge
from context_time_machine.analysis.divergence.paired_runs import PairedRuns
from context_time_machine.analysis.divergence.results import DivergenceResult, message_diff_of
from context_time_machine.analysis.divergence.run import ComparedRun, ElementReader
from context_time_machine.analysis.divergence.summary import about_uncompared, summary_of
from context_time_machine.analysis.local_models.embeddings import EmbeddingService, embedder_for
from context_time_machine.analysis.local_models.meaning import Meaning, check_options
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.common.user_patterns import UserPattern

Patterns = Iterable[str | re.Pattern[str]] | str | re.Pattern[str]


class DivergenceFinder:
    """Finds the step at which two runs parted.

    `method` is "hybrid", or "cosine" for the baseline. Text that an `ignore` pattern matches is noise.
    """

    def __init__(
        self,
        divergence_threshold: float = 0.85,
        *,
        method: str = "hybrid",
        embedding_model: str | EmbeddingService | None = None,
        ignore: Patterns = (),
    ) -> None:
        check_options(method, divergence_threshold)
        self.threshold = divergence_threshold
        self.method = method
        self.embedder = embedder_for(embedding_model)
        listed = [ignore] if isinstance(ignore, str | re.Pattern) else ignore
        self._ignore = [UserPattern(rule, role="the ignore rule") for rule in listed]
        if self._ignore and method == "cosine":
            raise BadInput("the cosine method ignores nothing; leave out either it or the patterns")

    def find(self, session_a: Session, session_b: Session, *, agent: str | None = None) -> DivergenceResult:
        if self.method == "cosine":
            ours, theirs, uncompared = _comparable_turns(session_a, session_b, agent)
            ids = session_a.session_id, session_b.session_id
            found = by_cosine(ids, ours, theirs, self.embedder, self.threshold)
            summary = " ".join([found.summary, *about_uncompared(uncompared)])
            return replace(found, summary=summary, uncompared_steps=uncompared)
        return self.line_up(session_a, session_b, agent)[0]

    def line_up(
        self, session_a: Session, session_b: Session, agent: str | None = None
    ) -> tuple[DivergenceResult, PairedRuns]:
        """`find`, with the runs that show any pair of steps. Not part of the public API."""
        reader, meaning = ElementReader(self._ignore), Meaning(self.embedder)
        ours, theirs, uncompared = _comparable_turns(session_a, session_b, agent)
        a, b = ComparedRun(ours, reader), ComparedRun(theirs, reader)
        clean = reader.clean if self._ignore else None
        acting = ActingRun(session_a, agent, clean), ActingRun(session_b, agent, clean)
        runs = PairedRuns(a, b, SamenessJudge((a.clock, b.clock), meaning, self.threshold), acting)
        lead = _leading_departure(*acting)
        aligned, parting = runs.aligned_steps(), runs.parting()
        result = DivergenceResult(
            session_a_id=session_a.session_id,
            session_b_id=session_b.session_id,
            method=self.method,
            summary="",
            first_literal_difference=runs.first_literal_difference(),
            first_different_action=runs.first_different_action(),
            first_consequential_action=as_result(lead) if lead else None,
            similarity_scores=[pair.similarity for pair in aligned if pair.similarity is not None],
            aligned_steps=aligned,
            uncompared_steps=uncompared,
            rows=[],
            notes=[],
        )
        deciding = answered_at = None
        if parting:
            rows = runs.rows(parting)
            deciding = deciding_row(rows)
            if deciding and deciding.cause == "model_reply" and not parting.a.turns[0].context.counted_reply:
                answered = parting.a if deciding.place == "reply" else parting.a.previous
                answered_at = answered.turns[-1].turn_number if answered else None
            result = replace(
                result,
                divergence_turn=parting.a.number,
                divergence_turn_b=parting.b.number,
                agent=parting.agent,
                cause=deciding.cause if deciding else None,
                meets_again=runs.meeting(parting),
                message_diff=message_diff_of(rows),
                rows=rows,
            )
        opening = _opening(lead, acting) if lead or parting else ""
        summary = opening + " ".join([summary_of(result, deciding, answered_at), *runs.run_problems()])
        return replace(result, summary=summary, notes=[*meaning.notes, *runs.notes()]), runs


def _opening(lead: Departure | None, runs: tuple[ActingRun, ActingRun]) -> str:
    if lead:
        return f"At step {lead.step}, {describe(lead, RunNames('A', 'B'))}.\n"
    is_whole = not any(run.is_cut_short or run.may_lack_calls for run in runs)
    has_change = any(action.effect.changes for action in runs[0].actions)
    return "No call that is known to change state differs.\n" if is_whole and has_change else ""


def _leading_departure(a: ActingRun, b: ActingRun) -> Departure | None:
    found = DepartureSearch([CallMatching(a, b)]).departures() if a.turns and b.turns else []
    return next((departure for departure in found if departure.consequence > Consequence.UNLIKELY), None)


def _comparable_turns(a: Session, b: Session, agent: str | None) -> tuple[list[Turn], list[Turn], list[int]]:
    """Each run's steps, and the numbers of those left out of both because a log lacks their input."""
    sides = a.turns_of(agent), b.turns_of(agent)
    unlogged = {turn.turn_number for side in sides for turn in side if turn.context.is_unlogged}
    ours, theirs = ([turn for turn in side if turn.turn_number not in unlogged] for side in sides)
    return ours, theirs, sorted(unlogged)
