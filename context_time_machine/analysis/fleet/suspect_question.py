"""Which kinds of finding one run has, and about which tools."""

from collections.abc import Iterator
from dataclasses import dataclass

from context_time_machine.analysis.fleet.job import RecordAnswer
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.findings import Finding

# A kind of finding and a tool. With no tool, it is the kind as a whole.
GroupKey = tuple[str, str | None]


@dataclass(frozen=True, slots=True)
class StrongestFinding:
    step: int
    summary: str
    weight: float


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFindings:
    id: str
    name: str
    # "passed", "failed" or "unknown".
    verdict: str
    # The strongest finding of each group.
    groups: dict[GroupKey, StrongestFinding]


@dataclass(frozen=True, slots=True)
class SuspectQuestion:
    agent: None = None

    def ask(self, recorded: Session, simulated: Iterator[Session]) -> RecordAnswer[RunFindings]:
        detection = detect(recorded)
        groups: dict[GroupKey, StrongestFinding] = {}
        for finding in sorted(detection.findings, key=_strongest_first):
            for tool in (None, finding.tool):
                groups.setdefault(
                    (finding.kind, tool), StrongestFinding(finding.step, finding.summary, finding.weight)
                )
        verdict = recorded.outcome.verdict if recorded.outcome else "unknown"
        run = RunFindings(id=recorded.session_id, name=recorded.name, verdict=verdict, groups=groups)
        partial = ["The record is incomplete, so a finding may be missing."] * (
            recorded.status == "incomplete"
        )
        return RecordAnswer(run, [*detection.notes, *partial])


def _strongest_first(finding: Finding) -> tuple[float, int]:
    return -finding.weight, finding.step
