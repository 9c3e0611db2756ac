"""From a failed run to its suspect steps and, given consent, to the step and the cause."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.against import against
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.expected_action import ExpectedAction
from context_time_machine.analysis.suspects.findings import Finding, Suspect
from context_time_machine.analysis.suspects.ranking import rank
from context_time_machine.common.errors import BadInput, TimeMachineError
from context_time_machine.operations.diagnosis_advice import Adviser
from context_time_machine.operations.good_runs import Source, Sources, as_recorded, open_good_runs
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.run import ProofRun
from context_time_machine.replay.experiments.judge.reader import RunReader
from context_time_machine.replay.experiments.next_commands import about_secret_headers
from context_time_machine.replay.experiments.sampling.checks import KEYWORDS, Check, reply_of
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import about_spending, total_cost
from context_time_machine.replay.metering.bills import spend_in
from context_time_machine.reports.diagnosis.result import RunDiagnosis, offline_diagnosis


@dataclass(frozen=True, kw_only=True)
class DiagnoseRequest(ProofOptions):
    """The check holds the judge. With neither, and without `prove`, nothing is sent."""

    record: Source
    against: Sources = ()
    # With no check, test whether the run can act as a good run did.
    prove: bool = False

    def __post_init__(self) -> None:
        # An open file is an iterator, and must not be turned into a list as the other options' are.
        files = {name: value for name, value in vars(self).items() if hasattr(value, "read")}
        vars(self).update(dict.fromkeys(files))
        super().__post_init__()
        vars(self).update(files)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """As the constructor, but the check and the judge are given by their flags: `expect`, `judge`..."""
        check = Check(**{name: keywords.pop(name) for name in KEYWORDS if name in keywords})
        return cls(check=check, **keywords)


class UnfinishedDiagnosis(BadInput):
    """Consent was refused, or a check is broken. `report` has what was found before that."""

    report: RunDiagnosis


class _Work:
    """All that calls a model, under one budget and one consent. Raises BadInput if none of it can run."""

    def __init__(
        self,
        request: DiagnoseRequest,
        session: Session,
        goods: Sequence[Session],
        expected: ExpectedAction | None,
        findings: Sequence[Finding],
        suspects: Sequence[Suspect],
        confirm: Confirm | None,
        *,
        proves: bool,
    ) -> None:
        judge, confirm = request.check.judge, request.confirmer(confirm)

        def reader_on(scheduler: Scheduler) -> RunReader | None:
            return RunReader(scheduler, session, judge, request, confirm, findings) if judge else None

        self.scheduler = Scheduler(request, request.dir)
        self.reader = reader_on(self.scheduler)
        self.proof: ProofRun | None = None
        # Why the judge must work alone.
        self.refusal: BadInput | None = None
        if not proves:
            return
        try:
            if request.max_calls is None:
                # The search's own cap is raised by what the judge needs, which only a reader can tell.
                cap = request.calls_to_allow(session) + (self.reader.quote().calls if self.reader else 0)
                self.scheduler = Scheduler(replace(request, max_calls=cap), request.dir)
                self.reader = reader_on(self.scheduler)
            self.proof = ProofRun(self.scheduler, session, request, suspects, goods, expected, confirm)
        except BadInput as error:
            if not self.reader:
                raise
            self.refusal = error

    def quote(self) -> Quote:
        quotes = [part.quote() for part in (self.reader, self.proof) if part]
        # A part that has been paid for already is no part of the plan.
        quotes = [quote for quote in quotes if quote.calls or quote.effects] or quotes
        models = (model for quote in quotes if quote.where for model in quote.where.split(" and "))
        budget = self.scheduler.budget
        refused = [f"No experiment can run: {self.refusal.worded('flag')}."] if self.refusal else []
        return Quote(
            what=", and then ".join(quote.what for quote in quotes),
            calls=sum(quote.calls for quote in quotes),
            is_exact=all(quote.is_exact for quote in quotes),
            where=" and ".join(dict.fromkeys(models)),
            cost=total_cost([quote.cost for quote in quotes]),
            max_calls=budget.max_calls,
            max_cost=budget.max_cost,
            effects=" ".join(quote.effects for quote in quotes if quote.effects) or None,
            cautions=[*dict.fromkeys(text for quote in quotes for text in quote.cautions), *refused],
        )


@dataclass
class DiagnosePlan:
    quote: Quote
    # The diagnosis as far as it has got. Before `run`, that is the offline one.
    partial_result: RunDiagnosis
    # Why the judge or the experiments that were asked for cannot run.
    refusal: BadInput | None
    session: Session
    findings: list[Finding]
    adviser: Adviser
    work: _Work | None


def plan(request: DiagnoseRequest, confirm: Confirm | None = None) -> DiagnosePlan:
    session = as_recorded(request.record, request.dir)
    goods, notes = open_good_runs(request.against, session, request.dir)
    _check_options(request, session)
    if isinstance(request.record, Session) and request.record.limits.simulates:
        notes.append("The simulated limit is set aside: this is the run as it happened.")
    detection = detect(session)
    findings, expected = detection.findings, None
    if goods and session.turns:
        compared = against(session, goods)
        findings, expected = [*compared.findings, *findings], compared.expected
        notes += compared.notes
    found = offline_diagnosis(session, goods, rank(session, findings), [*notes, *detection.notes])

    reads = bool(session.turns and request.check.judge)
    proves = bool(session.turns and (request.check or (expected and (request.prove or reads))))
    work = refusal = None
    if reads or proves:
        try:
            work = _Work(request, session, goods, expected, findings, found.suspects, confirm, proves=proves)
            refusal = work.refusal
        except BadInput as error:
            refusal = error
        found = found.noting(*about_secret_headers(request.for_one_step(Check())))
    elif request.prove and session.turns:
        found = found.noting("Nothing was sent: a test needs a check, or a good run that acts otherwise.")
    if refusal:
        found = found.stopping(refusal, "No experiment could run" if work else "Nothing could be sent")
    adviser = Adviser(request, session, goods)
    found = adviser.advised(found, could_prove=expected is not None and not proves)
    quote = work.quote() if work else Quote(what="an offline diagnosis")
    return DiagnosePlan(quote, found, refusal, session, findings, adviser, work)


def run(plan: DiagnosePlan, callbacks: Callbacks) -> RunDiagnosis:
    """Whatever it raises, `plan.partial_result` keeps what was found."""
    found, work = plan.partial_result, plan.work
    if work is None:
        return found
    with work.scheduler.running(plan.quote, callbacks):
        try:
            if work.reader:
                reading = work.reader.run()
                found = found.with_reading(reading, rank(plan.session, [*plan.findings, *reading.findings]))
            if work.proof:
                found = found.with_proof(work.proof.run(found.suspects))
        except BadInput as error:
            unfinished = UnfinishedDiagnosis(error.problem, hint=error.hint)
            unfinished.report = _end(plan, work, found.stopping(error, "It stopped"), can_go_on=True)
            raise unfinished from error.__cause__
        except (TimeMachineError, OSError) as error:
            _end(plan, work, found.halting(f"It stopped: {error}.", str(error)), can_go_on=False)
            raise
        except KeyboardInterrupt:
            _end(plan, work, found.halting("It was interrupted."), can_go_on=True)
            raise
    # Work that the same command would take further says so.
    resumes = work.scheduler.budget.how_to_resume in f"{found.stopped} {found.conclusion}"
    return _end(plan, work, found, can_go_on=resumes)


def _check_options(request: DiagnoseRequest, session: Session) -> None:
    if request.agent is not None:
        if not request.check:
            raise BadInput(
                "an agent is named for a check to read, but there is no check",
                hint="give one such as --expect TEXT, or leave out --agent NAME",
            )
        # This raises if the run has no such agent.
        session.turns_of(request.agent)
    if request.model is not None and (session.source_format == "record" or request.command):
        raise BadInput(
            "another model would not show why this run failed, and only an imported log may lack its own",
            hint="leave out --model NAME, or compare models with fork",
        )


def _reply_at(session: Session, step: int) -> str:
    reply = reply_of(session.turn(step))
    calls = (f"{name}({json.dumps(given, ensure_ascii=False)})" for name, given in reply.tool_calls)
    # The calls go first, since a long text may be cut.
    return " ".join([*calls, reply.text]).strip()


def _end(plan: DiagnosePlan, work: _Work, found: RunDiagnosis, *, can_go_on: bool) -> RunDiagnosis:
    account = work.scheduler.account
    spend = spend_in(account)
    found = replace(found, calls=spend.calls, cost=spend.dollars and round(spend.dollars, 8))
    if found.decisive_step is not None:
        found = replace(found, decisive_reply=_reply_at(plan.session, found.decisive_step))
    plan.partial_result = plan.adviser.advised(
        found.noting(*about_spending(spend, account)), can_go_on=can_go_on
    )
    return plan.partial_result
