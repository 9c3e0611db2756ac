"""Search for the messages whose return or removal makes a step pass a check."""

from dataclasses import dataclass, replace

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.operations.requests import StepRequest
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.blame.run import BlameReport, BlameRun, calls_to_allow
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.step_sampler import SamplingOptions, StepSampler


@dataclass(frozen=True, kw_only=True)
class BlameRequest(StepRequest, SamplingOptions):
    against: Reference | Session | None = None
    against_step: int | None = None


@dataclass(frozen=True)
class BlamePlan:
    quote: Quote
    scheduler: Scheduler
    search: BlameRun


def plan(request: BlameRequest, confirm: Confirm | None = None) -> BlamePlan:
    request.check.refuse_idle_judge()
    if not request.check:
        raise BadInput(
            "blame needs a check that says what a good reply is",
            hint="give --expect TEXT, --expect-regex REGEX, --expect-tool NAME, an opposite such as "
            "--expect-not TEXT, or --check FUNCTION",
        )
    if request.against is None and request.against_step is not None:
        raise BadInput(
            "a step of the good run is given, but no good run", hint="name that run with --against REC"
        )
    good = None if request.against is None else request.open(request.against)
    scheduler = Scheduler(replace(request, max_calls=calls_to_allow(request)), request.dir)
    sampler = StepSampler(scheduler, request.draft(), request, request.confirmer(confirm))
    search = BlameRun(sampler, good, request.against_step)
    return BlamePlan(search.quote(), scheduler, search)


def run(plan: BlamePlan, callbacks: Callbacks) -> BlameReport:
    with plan.scheduler.running(plan.quote, callbacks):
        return plan.search.run()
