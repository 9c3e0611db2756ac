"""From a failed run to its suspect steps and, given consent, to the step and the cause."""

from dataclasses import dataclass
from typing import Any, Self

from context_time_machine.analysis.session.loader import Importable, load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.ranking import rank
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.options import RecordOptions
from context_time_machine.reports.diagnosis.result import ALONE, RunDiagnosis, unproved
from context_time_machine.reports.record import cautions_about


@dataclass(frozen=True, kw_only=True)
class DiagnoseRequest(Budget, RecordOptions):
    record: Importable | Session
    against: Any = ()

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        return cls(**keywords)


@dataclass(frozen=True)
class DiagnosePlan:
    quote: Quote
    offline: RunDiagnosis


def plan(request: DiagnoseRequest, confirm: Confirm | None = None) -> DiagnosePlan:
    record = request.record
    session = record if isinstance(record, Session) else load(record, dir=request.dir)
    findings, notes = detect(session)
    suspects = rank(session, findings)
    outcome, conclusion = unproved(suspects)
    offline = RunDiagnosis(
        id=session.session_id,
        name=session.name,
        steps=session.turn_count,
        run_outcome=None,
        level=ALONE,
        against=[],
        suspects=suspects,
        outcome=outcome,
        conclusion=conclusion,
        notes=[*notes, *(caution.text for caution in cautions_about(session))],
    )
    return DiagnosePlan(Quote(what="an offline diagnosis"), offline)


def run(plan: DiagnosePlan, callbacks: Callbacks) -> RunDiagnosis:
    return plan.offline
