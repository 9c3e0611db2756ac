"""What a detector, a comparison or a judge says about a step. None of it is proof."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from context_time_machine.common.jsonio import Json
from context_time_machine.history.edits import Edit, RestoreMessage


@dataclass(frozen=True)
class Evidence:
    step: int
    # What is quoted, in a few words: "the result of lookup_order".
    source: str
    # One unbroken piece of the record's own text.
    quote: str
    # The id of the run that is quoted, if that is not the failed one.
    record: str | None = None


@dataclass(frozen=True)
class Repair:
    """Edits that would undo a finding, for an experiment to try."""

    step: int
    description: str
    edits: Sequence[Edit]


@dataclass(frozen=True, kw_only=True)
class Finding:
    step: int
    kind: str
    # One sentence that says what happened, and does not call it a cause.
    summary: str
    evidence: Sequence[Evidence]
    # From 0 to 1: how strongly this alone points at the step.
    weight: float = 0.5
    repairs: Sequence[Repair] = ()
    # The tool that it is about, if there is one.
    tool: str | None = None

    def to_dict(self) -> Json:
        return {
            "kind": self.kind,
            "tool": self.tool,
            "summary": self.summary,
            "evidence": [asdict(evidence) for evidence in self.evidence],
        }


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A step and its findings, the strongest first."""

    step: int
    agent: str
    # From 0 to 1. It orders the suspects, and is not a probability.
    score: float
    # False if runs that went well often have the like.
    stands_out: bool
    findings: Sequence[Finding]

    @property
    def kind(self) -> str:
        return self.findings[0].kind

    @property
    def summary(self) -> str:
        return self.findings[0].summary

    @property
    def evidence(self) -> Sequence[Evidence]:
        return self.findings[0].evidence

    def to_dict(self) -> Json:
        return {
            "step": self.step,
            "agent": self.agent,
            **self.findings[0].to_dict(),
            "score": round(self.score, 3),
            "stands_out": self.stands_out,
            "other_findings": [finding.to_dict() for finding in self.findings[1:]],
        }


def restoring(at: int, step: int, position: int) -> Repair:
    """At one step, put back a message of an earlier one."""
    return Repair(at, f"restore message {position} of step {step}", [RestoreMessage(step, position)])
