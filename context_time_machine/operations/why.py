"""Say what had become of a fact by a step. With a check, also test whether that is the cause."""

from dataclasses import dataclass

from context_time_machine.analysis.local_models.embeddings import EmbeddingService
from context_time_machine.operations.requests import StepRequest
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.step_sampler import SamplingOptions, StepSampler
from context_time_machine.replay.experiments.why.run import WhyReport, WhyTest, explain


@dataclass(frozen=True, kw_only=True)
class WhyRequest(StepRequest, SamplingOptions):
    fact: str
    regex: bool = False
    embedding_model: str | EmbeddingService | None = None


@dataclass(frozen=True)
class WhyPlan:
    """`offline` is the report as far as it goes without a call."""

    quote: Quote
    offline: WhyReport
    experiment: tuple[Scheduler, WhyTest] | None = None


def plan(request: WhyRequest, confirm: Confirm | None = None) -> WhyPlan:
    request.check.refuse_idle_judge()
    session = request.open(request.record)
    explanation = explain(
        session,
        request.step,
        request.fact,
        request,
        regex=request.regex,
        embedding_model=request.embedding_model,
    )
    if not request.check:
        return WhyPlan(Quote(what="an offline diagnosis"), explanation.report)
    scheduler = Scheduler(request, request.dir)
    sampler = StepSampler(scheduler, request.draft(session), request, request.confirmer(confirm))
    test = WhyTest(sampler, explanation)
    return WhyPlan(test.quote(), explanation.report, (scheduler, test))


def run(plan: WhyPlan, callbacks: Callbacks) -> WhyReport:
    if plan.experiment is None:
        return plan.offline
    scheduler, test = plan.experiment
    with scheduler.running(plan.quote, callbacks):
        return test.run()
