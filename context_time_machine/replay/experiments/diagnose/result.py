"""What the experiments of a diagnosis showed."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from context_time_machine.common.jsonio import Json
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.sampling.step_sampler import Experiment

ProofOutcome = Literal[
    # These three have a decisive step, and only the first has culprits.
    "cause",
    "chance",
    "step_only",
    # The forks stop passing somewhere in `step_range`.
    "range",
    "run_passes",
    "flaky_check",
    "no_single_step",
    "nothing_helps",
    "too_few_samples",
    "stopped",
]


@dataclass(frozen=True, kw_only=True)
class ForkTally:
    """The forks from one step. `uncounted` ones crashed, timed out or left the record, and are no samples."""

    step: int
    passes: int
    samples: int
    uncounted: int = 0
    # Why no more could be made.
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class ConfirmedSide:
    """`step` is None for the recorded run itself. `record` is a fork that passed, and was kept."""

    description: str
    step: int | None
    passes: int
    samples: int
    record: str | None = None


@dataclass(frozen=True, kw_only=True)
class FreshTest:
    """Two sides, on samples that played no part in choosing them."""

    claim: Literal["step", "fix"]
    better: ConfirmedSide
    worse: ConfirmedSide
    p_value: float
    holds: bool


@dataclass(frozen=True, kw_only=True)
class Proof:
    """`decisive_step` is None and `culprits` is empty unless fresh samples confirmed them."""

    outcome: ProofOutcome
    conclusion: str
    # Whether the run was forked to its end, or only single steps were sent again.
    method: Literal["forks", "single_step"] = "forks"
    decisive_step: int | None = None
    # The first and the last step that may be the decisive one, if none was confirmed.
    step_range: tuple[int, int] | None = None
    culprits: list[Culprit] = field(default_factory=list)
    # The edits that fix the decisive step.
    edits: list[Json] = field(default_factory=list)
    # The user's check as flags, and in words what the one step's reply was checked for.
    check: list[str] = field(default_factory=list)
    step_check: str | None = None
    # The unchanged forks, in the order of their steps, and the number of all forks that were used.
    fork_points: list[ForkTally] = field(default_factory=list)
    forks: int = 0
    confirmations: list[FreshTest] = field(default_factory=list)
    # Those of `blame`, on the one step's reply.
    experiments: list[Experiment] = field(default_factory=list)
    error: str | None = None
    next_command: str | None = None
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> Json:
        return asdict(self)
