"""Ask one question of many records: `fact --all`, `profile --all` and `diagnose --all`."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Any, cast

from context_time_machine.analysis.contexts import eviction
from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.facts.reading import THRESHOLD
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.fleet.aggregation import Aggregation
from context_time_machine.analysis.fleet.choice import RecordChoice, choose
from context_time_machine.analysis.fleet.cluster import dask_cluster
from context_time_machine.analysis.fleet.coverage import RecordCoverage
from context_time_machine.analysis.fleet.dispatch import findings
from context_time_machine.analysis.fleet.fact_question import FactQuestion
from context_time_machine.analysis.fleet.job import Job, models_named_in
from context_time_machine.analysis.fleet.profile_question import ProfileQuestion
from context_time_machine.analysis.fleet.results import FleetReport
from context_time_machine.analysis.fleet.suspect_groups import FleetDiagnosis, SuspectAggregation
from context_time_machine.analysis.fleet.suspect_question import SuspectQuestion
from context_time_machine.analysis.fleet.workers import Workers, local_processes
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.tokens.models import Prices, Windows, check_prices
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.store.selection import Moment, Names, RecordSelection
from context_time_machine.replay.callbacks import Callbacks, Progress, Quote

# Called with the records done and their total.
Count = Callable[[int, int], object]


@dataclass(frozen=True, kw_only=True)
class FleetRequest:
    # What is asked of each record.
    question: FactQuestion | ProfileQuestion | SuspectQuestion
    name: Names = None
    since: Moment = None
    until: Moment = None
    outcome: Names = None
    forks: bool = False
    limit: int | None = None
    # Several, or "all", to compare them.
    strategy: Strategy | Iterable[Strategy] | None = None
    window: Windows = None
    # At most one of these three. An executor is left running.
    executor: Executor | None = None
    jobs: int | None = None
    cluster: str | None = None
    dir: Directory = None


@dataclass(frozen=True)
class FleetPlan:
    quote: Quote
    request: FleetRequest
    job: Job[Any]
    strategy_labels: list[str]
    choice: RecordChoice


def fact_all(
    fact: str | Iterable[str],
    *,
    regex: bool = False,
    agent: str | None = None,
    threshold: float = THRESHOLD,
    method: str = "hybrid",
    embedding_model: str | None = None,
    progress: Count | None = None,
    **options: Any,
) -> FleetReport:
    """At which step a fact, or each of several, drops out of the context, across the store's records."""
    facts = tuple(fact) if isinstance(fact, Iterable) and not isinstance(fact, str) else (fact,)
    if not facts or not all(isinstance(text, str) and text.strip() for text in facts):
        raise BadInput(f"a fact must be some text, not {facts[0] if len(facts) == 1 else fact!r}")
    facts = tuple(dict.fromkeys(facts))
    # This checks the options. Only the model's name can travel.
    model = FactTracker(threshold, method=method, embedding_model=embedding_model).embedder.model_name
    question = FactQuestion(
        facts=facts, regex=regex, agent=agent, threshold=threshold, method=method, embedding_model=model
    )
    return cast(FleetReport, _ask(FleetRequest(question=question, **options), progress))


def profile_all(
    *, agent: str | None = None, price: Prices = None, progress: Count | None = None, **options: Any
) -> FleetReport:
    """How long the opening context lasts, with each run's tokens and cost, across the store's records."""
    question = ProfileQuestion(agent=agent, price=price)
    return cast(FleetReport, _ask(FleetRequest(question=question, **options), progress))


def diagnose_all(*, progress: Count | None = None, **options: Any) -> FleetDiagnosis:
    """How many of the store's runs have each kind of offline finding, by tool and by the run's outcome."""
    return cast(FleetDiagnosis, _ask(FleetRequest(question=SuspectQuestion(), **options), progress))


def plan(request: FleetRequest) -> FleetPlan:
    limit, window, question = request.limit, request.window, request.question
    if isinstance(question, SuspectQuestion) and (limit is not None or request.strategy):
        raise BadInput(
            "a diagnosis reads what really happened, and simulates nothing",
            hint="leave out --limit N and --strategy S",
        )
    price = question.price if isinstance(question, ProfileQuestion) else None
    check_prices(price)
    Limits.checked(limit, None, window)
    strategies = _strategies(request.strategy) or {"recorded" if limit is None else "default": None}
    job: Job[Any] = Job(
        question=question,
        limit=limit,
        strategies=list(strategies.values()),
        window=window,
        models=models_named_in(window, price),
    )
    selection = RecordSelection.checked(request.name, request.since, request.until, request.outcome)
    choice = choose(selection, forks=request.forks, directory=request.dir)
    _check_workers(request)
    quote = Quote(what=f"an offline analysis of {plural(len(choice.steps), 'record')}")
    return FleetPlan(quote, request, job, list(strategies), choice)


def run(plan: FleetPlan, callbacks: Callbacks) -> FleetReport | FleetDiagnosis:
    """It only reads, and so needs no consent. Cancelled, it gives no report, since a part would mislead."""
    job, steps = plan.job, plan.choice.steps
    aggregation, coverage = _aggregation(plan), RecordCoverage(job, plan.choice)
    with (
        _workers(plan.request, len(steps)) as workers,
        closing(findings(job, steps, workers, callbacks.raise_if_cancelled)) as found,
    ):
        for done, finding in enumerate(found, 1):
            coverage.add(finding)
            if finding.answer:
                aggregation.add(finding.answer.found)
            if callbacks.progress:
                callbacks.progress(Progress(done, len(steps)))
    coverage.require_an_answer()
    return aggregation.report(coverage)


def _aggregation(plan: FleetPlan) -> Aggregation | SuspectAggregation:
    question = plan.request.question
    if isinstance(question, SuspectQuestion):
        return SuspectAggregation(store_root(plan.request.dir))
    facts = question.facts if isinstance(question, FactQuestion) else [None]
    return Aggregation(facts, plan.strategy_labels, plan.job.limit)


def _ask(request: FleetRequest, count: Count | None) -> FleetReport | FleetDiagnosis:
    counting = Callbacks(progress=count and (lambda progress: count(progress.done, progress.total or 0)))
    return run(plan(request), counting)


def _strategies(given: Strategy | Iterable[Strategy] | None) -> dict[str, Strategy | None]:
    """By their labels. One that is spelled module:function stays so, for each worker to import."""
    if given is None:
        return {}
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    found: dict[str, Strategy | None] = {}
    for strategy in listed:
        if strategy == "all":
            found |= {name: name for name in eviction.STRATEGIES}
            continue
        checked = eviction.checked(strategy)
        if isinstance(strategy, str) and callable(checked):
            module, _, function = strategy.rpartition(":")
            # A cluster's workers have other working folders.
            found[strategy] = f"{os.path.abspath(module)}:{function}" if os.path.isfile(module) else strategy
        else:
            label = eviction.name_of(checked)
            found[label if found.get(label, checked) == checked else f"{label} ({len(found) + 1})"] = checked
    return found


def _check_workers(request: FleetRequest) -> None:
    executor, jobs = request.executor, request.jobs
    given = [name for name in ("executor", "jobs", "cluster") if getattr(request, name) is not None]
    if len(given) > 1:
        raise BadInput(f"{' and '.join(given)} each say where the work runs; give only one")
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise BadInput(f"--jobs takes a number of processes, 1 or more, not {jobs!r}")
    if executor is not None and not isinstance(executor, Executor):
        raise BadInput(
            "the executor must be a concurrent.futures.Executor; for Dask, give client.get_executor()"
        )


def _workers(request: FleetRequest, records: int) -> AbstractContextManager[Workers]:
    if request.executor is not None:
        return nullcontext(Workers(request.executor))
    return (
        local_processes(request.jobs, records) if request.cluster is None else dask_cluster(request.cluster)
    )
