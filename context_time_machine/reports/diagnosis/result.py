"""The result of `diagnose`: suspects, and apart from them whatever an experiment has proved."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields

from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.replay.experiments.changes import Culprit

ALONE, COMPARED, READ, TESTED = 1, 2, 3, 4


@dataclass(frozen=True)
class GoodRun:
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
    against: list[GoodRun]
    # The likeliest first.
    suspects: list[Suspect]
    decisive_step: int | None = None
    culprits: list[Culprit] = field(default_factory=list)
    outcome: str
    conclusion: str
    error: str | None = None
    calls: int = 0
    cost: float | None = 0.0
    # The most important first.
    notes: list[str]
    # What the next command does, or what would take the diagnosis further.
    advice: str | None = None
    next_command: str | None = None

    def to_dict(self) -> Json:
        return {part.name: getattr(self, part.name) for part in fields(self)} | {
            "against": list(map(asdict, self.against)),
            "suspects": [suspect.to_dict() for suspect in self.suspects],
            "culprits": list(map(asdict, self.culprits)),
        }


def unproved(suspects: Sequence[Suspect]) -> tuple[str, str]:
    """The outcome and the conclusion, where no experiment has spoken."""
    count = sum(suspect.stands_out for suspect in suspects)
    if not count:
        return "nothing_stands_out", "Nothing stands out."
    first = suspects[0].step
    if count == 1:
        return "suspects", f"Step {first} stands out. It is a suspect, and nothing is proved."
    return "suspects", (
        f"{plural(count, 'step')} stand out, step {first} most. They are suspects, and nothing is proved."
    )
