"""Fork several times, in several ways, and set the results side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from context_time_machine.operations.fork import ForkRequest
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.compare.run import Comparison, ForkComparison
from context_time_machine.replay.experiments.compare.variants import Variants, variants_from
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import Budget


@dataclass(frozen=True, kw_only=True)
class CompareRequest(ForkRequest, Budget):
    """Every variant has the `edits`, and is tried with each of the `systems` and each of the `models`."""

    variants: Variants | None = None
    systems: Sequence[str] = ()
    models: Sequence[str] = ()
    check: Check = field(default_factory=Check)

    def __post_init__(self) -> None:
        ForkRequest.__post_init__(self)
        Budget.__post_init__(self)


@dataclass(frozen=True)
class ComparePlan:
    quote: Quote
    scheduler: Scheduler
    comparison: ForkComparison


def plan(request: CompareRequest, confirm: Confirm | None = None) -> ComparePlan:
    request.check.refuse_idle_judge()
    draft, scheduler = request.draft(), Scheduler(request, request.dir)
    variants = variants_from(request.variants, request.systems, request.models)
    comparison = ForkComparison(
        scheduler, draft, variants, request, request.check, request.confirmer(confirm)
    )
    return ComparePlan(comparison.quote(), scheduler, comparison)


def run(plan: ComparePlan, callbacks: Callbacks) -> Comparison:
    samples, width = len(plan.comparison.needed), plan.comparison.width
    with plan.scheduler.running(plan.quote, callbacks, samples=samples, width=width, inline=width == 1):
        return plan.comparison.run()
