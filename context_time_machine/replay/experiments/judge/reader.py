"""A judge reads a run, piece by piece, and proposes a step, a reason and a check."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.ranking import MOST_FROM_ONE_RUN, STANDS_OUT
from context_time_machine.analysis.tokens.counting import token_ceiling
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural, safe, step_ranges
from context_time_machine.replay.callbacks import Confirm, Quote
from context_time_machine.replay.experiments.judge.model import ASSUMED_WINDOW, Judge, JudgeQuestion
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.experiments.judge.pieces import (
    INSTRUCTIONS,
    RunPiece,
    piece_at,
    question_about,
)
from context_time_machine.replay.experiments.judge.proposals import Proposals, ProposedCheck
from context_time_machine.replay.experiments.judge.run_text import RunText
from context_time_machine.replay.experiments.sampling.scheduler import Halted, Scheduler
from context_time_machine.replay.experiments.sampling.spending import total_cost
from context_time_machine.replay.options import RouteOptions

# The judge's first choice leads the findings from one run, unless it has doubts itself.
_FIRST_CHOICE = MOST_FROM_ONE_RUN + 0.05
_WEIGHTS = (STANDS_OUT - 0.1, STANDS_OUT, STANDS_OUT + 0.1)
_MOST_PROPOSALS = 5
_LEAST_ROOM = 250
# After so many pieces in a row with no answer, more would only waste money.
_PATIENCE = 3


@dataclass(frozen=True, kw_only=True)
class JudgeReading:
    """Of the `pieces` that were put to the judge, it `answered` so many in a way that could be read."""

    model: str
    where: str
    findings: list[Finding]
    checks: list[ProposedCheck]
    pieces: int
    answered: int
    notes: list[str]
    stopped: str | None
    error: str | None

    def to_dict(self) -> Json:
        return vars(self) | {
            "findings": [{"step": finding.step, **finding.to_dict()} for finding in self.findings],
            "checks": [check.to_dict() for check in self.checks],
        }


class RunReader:
    """Making one sends nothing. It goes as far as the answers that were kept from an earlier run take it."""

    def __init__(
        self,
        scheduler: Scheduler,
        session: Session,
        options: JudgeOptions,
        route: RouteOptions,
        confirm: Confirm | None,
        findings: Iterable[Finding] = (),
    ) -> None:
        self._scheduler, self._judge = scheduler, Judge(scheduler, session, options, route, confirm)
        self._run = RunText(session, self._judge.secrets)
        self._given = [self._masked(finding) for finding in sorted(findings, key=lambda one: -one.weight)]
        self._proposals = Proposals(session, self._run, options)
        self._room = self._judge.room - token_ceiling(INSTRUCTIONS)
        self._start = self._pieces = self._answered = self._kept = self._cuts = self._silences = 0
        # The steps that had no answer, by the reason.
        self._unread: defaultdict[str, list[int]] = defaultdict(list)
        self._refusal: str | None = None
        while self._has_more and not (asked := self._next())[1].is_open:
            self._take(*asked)

    def quote(self) -> Quote:
        sizes, start = list[float](), self._start
        while self._has_more and start < len(self._run.entries):
            piece = piece_at(self._run, start, self._room)
            sizes.append(
                token_ceiling(INSTRUCTIONS + question_about(self._run, piece, self._given, self._room))
            )
            start = piece.stop
        cautions = [f"The run's recorded text, with its secrets masked, is sent to {self._judge.url}."]
        if self._judge.is_window_assumed and len(sizes) > 1:
            cautions.append(
                f"The window of {self._judge.model} is not listed, so {ASSUMED_WINDOW:,} tokens are assumed; "
                "--judge-window gives it."
            )
        return Quote(
            what=f"the judge's reading of the run, in {plural(len(sizes), 'piece')}",
            calls=len(sizes),
            is_exact=False,
            where=self._judge.where,
            cost=total_cost([self._judge.cost_of(size) for size in sizes]),
            max_calls=self._scheduler.budget.max_calls,
            max_cost=self._scheduler.budget.max_cost,
            cautions=[*cautions, *self._judge.cautions] if sizes else [],
        )

    def run(self) -> JudgeReading:
        reason = error = None
        try:
            while self._has_more:
                piece, question = self._next()
                self._scheduler.activity = f"the judge reads {step_ranges(piece.steps)}"
                self._judge.ask([question])
                self._take(piece, question)
        except Halted as halted:
            reason = f"{halted}; {self._scheduler.budget.how_to_resume}"
            error = str(halted) if halted.is_error else None
        if self._room < _LEAST_ROOM:
            error = "its server finds even the smallest piece of the run too long"
            reason = f"since {error}"
        elif self._silences >= _PATIENCE and self._start < len(self._run.entries):
            reason = f"after {_PATIENCE} pieces in a row with no answer"
        proposals = self._proposals.best_first[:_MOST_PROPOSALS]
        return JudgeReading(
            model=self._judge.model,
            where=self._judge.url,
            findings=self._findings(),
            checks=[proposal.check for proposal in proposals if proposal.check],
            pieces=self._pieces,
            answered=self._answered,
            notes=list(map(safe, self._notes())),
            stopped=reason
            and safe(f"The judge stopped at step {self._run.entries[self._start].step}, {reason}."),
            error=error or (None if self._answered else self._refusal),
        )

    @property
    def _has_more(self) -> bool:
        return (
            self._start < len(self._run.entries) and self._room >= _LEAST_ROOM and self._silences < _PATIENCE
        )

    def _next(self) -> tuple[RunPiece, JudgeQuestion]:
        piece = piece_at(self._run, self._start, self._room)
        own = self._findings()
        text = question_about(
            self._run, piece, [*own[:1], *self._given[:1], *own[1:], *self._given[1:]], self._room
        )
        return piece, self._judge.question(INSTRUCTIONS, text)

    def _take(self, piece: RunPiece, question: JudgeQuestion) -> None:
        if question.is_too_long:
            # The later pieces are no longer than this one's halves.
            self._room = min(self._room, token_ceiling(question.text)) / 2
            return
        self._start, self._pieces = piece.stop, self._pieces + 1
        self._cuts += piece.cuts
        self._kept += question.was_kept
        if question.answer and self._proposals.take(question.answer, question.text):
            self._answered, self._silences = self._answered + 1, 0
        else:
            self._silences += 1
            self._unread[question.why_unread] += piece.steps
            self._refusal = question.error or self._refusal

    def _findings(self) -> list[Finding]:
        return [
            Finding(
                step=proposal.step,
                kind="judge",
                summary=f"In the judge's opinion: {proposal.reason}",
                evidence=proposal.evidence,
                weight=_FIRST_CHOICE if rank == 0 and proposal.confidence else _WEIGHTS[proposal.confidence],
            )
            for rank, proposal in enumerate(self._proposals.best_first[:_MOST_PROPOSALS])
        ]

    def _masked(self, finding: Finding) -> Finding:
        mask = self._judge.secrets.mask
        evidence = [replace(one, quote=mask(one.quote)) for one in finding.evidence[:1]]
        return replace(finding, summary=mask(finding.summary), evidence=evidence)

    def _notes(self) -> Iterator[str]:
        for why, steps in self._unread.items():
            yield f"There is no answer on {step_ranges(steps)}: {why.rstrip('.')}."
        discarded = list(self._proposals.notes())
        yield from discarded
        if self._answered and not discarded and not self._proposals.best_first:
            yield "The judge proposed no step."
        if self._cuts:
            yield f"The judge saw only the start and the end of {plural(self._cuts, 'long message')}."
        if self._kept:
            kept = plural(self._kept, "answer")
            yield f"{kept} of the judge came from an earlier run, at no cost; --fresh asks again."
