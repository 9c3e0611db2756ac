"""The result of `diagnose`: suspects, and apart from them whatever an experiment has proved."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Self

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.diagnose.result import Proof
from context_time_machine.replay.experiments.judge.reader import JudgeReading
from context_time_machine.reports.record import cautions_about

ALONE, COMPARED, READ, TESTED = 1, 2, 3, 4


@dataclass(frozen=True)
class ComparedWith:
    id: str
    name: str


@dataclass(frozen=True, kw_only=True)
class RunDiagnosis:
    """`decisive_step` is None, and `culprits` is empty, unless an experiment proved them."""

    id: str
    name: str
    steps: int
    # "passed" or "failed", if the record says.
    run_outcome: str | None
    # The highest that was reached, from 1 to 4.
    level: int
    against: list[ComparedWith]
    # The likeliest first.
    suspects: list[Suspect]
    decisive_step: int | None = None
    # What the model said and called at that step.
    decisive_reply: str | None = None
    culprits: list[Culprit] = field(default_factory=list)
    # "suspects", "nothing_stands_out", "no_steps", "stopped", or that of the `proof`.
    outcome: str
    conclusion: str
    # Why work that was asked for was left undone. `error` is set too, unless a cap or the user stopped it.
    stopped: str | None = None
    error: str | None = None
    reading: JudgeReading | None = None
    proof: Proof | None = None
    calls: int = 0
    cost: float | None = 0.0
    # What bears on how far the result can be trusted.
    warnings: list[str]
    # Those, and then the lesser remarks.
    notes: list[str]
    # What the next command is for, or what would take the diagnosis further.
    advice: str | None = None
    next_command: str | None = None

    def to_dict(self) -> Json:
        return {part.name: getattr(self, part.name) for part in fields(self)} | {
            "against": list(map(asdict, self.against)),
            "suspects": [suspect.to_dict() for suspect in self.suspects],
            "culprits": list(map(asdict, self.culprits)),
            "reading": self.reading and self.reading.to_dict(),
            "proof": self.proof and self.proof.to_dict(),
        }

    def noting(self, *texts: str) -> Self:
        warnings = list(dict.fromkeys([*self.warnings, *texts]))
        return replace(self, warnings=warnings, notes=list(dict.fromkeys([*warnings, *self.notes])))

    def halting(self, why: str, error: str | None = None) -> Self:
        return replace(self, outcome="stopped", stopped=why, error=error or self.error)

    def stopping(self, error: BadInput, what: str) -> Self:
        why = error.worded("flag")
        return self.halting(f"{what}: {why}.", why)

    def with_reading(self, reading: JudgeReading, suspects: list[Suspect]) -> Self:
        outcome, conclusion = _unproved(suspects)
        found = replace(
            self,
            level=READ if reading.answered else self.level,
            suspects=suspects,
            outcome="stopped" if self.stopped else outcome,
            conclusion=conclusion,
            reading=reading,
            error=self.error or reading.error,
        ).noting(*reading.notes)
        return found.halting(reading.stopped) if reading.stopped else found

    def with_proof(self, proof: Proof) -> Self:
        has_samples = proof.forks or any(experiment.samples for experiment in proof.experiments)
        found = replace(
            self,
            level=TESTED if has_samples or proof.outcome != "stopped" else self.level,
            suspects=sorted(self.suspects, key=lambda suspect: suspect.step != proof.decisive_step),
            decisive_step=proof.decisive_step,
            culprits=proof.culprits,
            outcome=proof.outcome,
            conclusion=proof.conclusion,
            proof=proof,
            error=proof.error or self.error,
        ).noting(*proof.notes)
        if proof.outcome == "stopped" and proof.decisive_step is None:
            return replace(found, conclusion=self.conclusion).halting(proof.conclusion)
        return found


def offline_diagnosis(
    session: Session, goods: Sequence[Session], suspects: list[Suspect], warnings: Sequence[str]
) -> RunDiagnosis:
    outcome, conclusion = _unproved(suspects)
    if not session.turns:
        outcome, conclusion = "no_steps", "The record holds no model call, so it has no step to suspect."
    passed = session.outcome and session.outcome.passed
    cautions = list(cautions_about(session))
    return RunDiagnosis(
        id=session.session_id,
        name=session.name,
        steps=session.turn_count,
        run_outcome=None if passed is None else "passed" if passed else "failed",
        level=COMPARED if goods and session.turns else ALONE,
        against=[ComparedWith(good.session_id, good.name) for good in goods],
        suspects=suspects,
        outcome=outcome,
        conclusion=conclusion,
        warnings=[],
        notes=[caution.text for caution in cautions],
    ).noting(
        *["The run is still being recorded, so this is only its start."] * (session.status == "recording"),
        *(caution.text for caution in cautions if caution.level != "note"),
        *["The run is marked as passed. The run that failed goes first."] * bool(passed and goods),
        *warnings,
    )


def _unproved(suspects: Sequence[Suspect]) -> tuple[str, str]:
    """The outcome and the conclusion, where no experiment has spoken."""
    count = sum(suspect.stands_out for suspect in suspects)
    if not count:
        return "nothing_stands_out", "Nothing stands out."
    first = suspects[0].step
    if count == 1:
        return "suspects", f"Step {first} stands out. It is a suspect, and nothing is proved."
    return (
        "suspects",
        f"{plural(count, 'step')} stand out, step {first} most. These are suspects: nothing is proved.",
    )
