"""What a proof is told, and the options that it hands on to its forks and its resent steps."""

from dataclasses import dataclass, field, fields
from typing import Any

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.history.edits import collect
from context_time_machine.records.masking.redaction import Patterns
from context_time_machine.replay.experiments.blame.run import calls_to_allow
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.experiments.sampling.step_sampler import SamplingOptions
from context_time_machine.replay.fork.run import ForkOptions
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS
from context_time_machine.replay.options import LaunchOptions, RouteOptions

# The default cap pays for so many forks from the first step, up to a number of calls.
_WHOLE_FORKS, _MOST_CALLS = 100, 5000


@dataclass(frozen=True, kw_only=True)
class ProofOptions(Budget, LaunchOptions, RouteOptions):
    """`samples` is for `blame`, and is the least that a confirmation may take of each side."""

    # On the run's outcome.
    check: Check = field(default_factory=Check)
    # Whose last reply is the outcome. By default it is that of the agent which spoke last.
    agent: str | None = None
    # Only send single steps again, and start no program.
    direct: bool = False
    # For each fork. By default it may go on twice as long as the run did.
    max_steps: int | None = None
    redact: Patterns = ()
    # For an imported log, which may not say which model made it. Such a run has no program to fork.
    model: str | None = None

    def __post_init__(self) -> None:
        Budget.__post_init__(self)
        LaunchOptions.__post_init__(self)
        if self.max_steps is not None and (type(self.max_steps) is not int or self.max_steps < 1):
            raise BadInput(f"--max-steps must be 1 or more, not {self.max_steps!r}")
        if self.in_place:
            raise BadInput(
                "in place, each fork would find the files as the one before left them",
                hint="leave out --in-place",
            )

    def forks_whole_runs(self, session: Session) -> bool:
        return bool(self.check) and not self.for_forks(1).is_direct(session)

    def calls_to_allow(self, session: Session) -> int:
        """A search has no end of its own, so it always has a cap."""
        forks = min(_WHOLE_FORKS * session.turn_count, _MOST_CALLS) if self.forks_whole_runs(session) else 0
        return self.max_calls or forks + 2 * calls_to_allow(self.for_one_step(Check()))

    def for_forks(self, steps_left: int) -> ForkOptions:
        most = self.max_steps or max(DEFAULT_MAX_STEPS, 2 * steps_left)
        return ForkOptions(**self._shared_with(ForkOptions, max_steps=most))

    def for_one_step(self, check: Check) -> SamplingOptions:
        return SamplingOptions(
            **self._shared_with(SamplingOptions, check=check, edits=collect(model=self.model))
        )

    def _shared_with(self, kind: Any, **changed: Any) -> dict[str, Any]:
        names = {own.name for own in fields(ProofOptions)} & {other.name for other in fields(kind)}
        return {name: getattr(self, name) for name in names} | changed
