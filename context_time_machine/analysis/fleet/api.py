"""`fact_all` and `profile_all`."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TypedDict, Unpack

from context_time_machine.analysis.contexts import eviction
from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.facts.reading import THRESHOLD
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.fleet.choice import choose
from context_time_machine.analysis.fleet.cluster import dask_cluster
from context_time_machine.analysis.fleet.dispatch import findings
from context_time_machine.analysis.fleet.fact_question import FactQuestion
from context_time_machine.analysis.fleet.gathering import Gathering
from context_time_machine.analysis.fleet.job import Job, models_named_in
from context_time_machine.analysis.fleet.profile_question import ProfileQuestion
from context_time_machine.analysis.fleet.question import Question
from context_time_machine.analysis.fleet.results import FleetReport
from context_time_machine.analysis.fleet.workers import Workers, local_processes
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.tokens.models import Prices, Windows, check_prices
from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.store.selection import Moment, Names, RecordSelection


class FleetOptions(TypedDict, total=False):
    name: Names
    since: Moment
    until: Moment
    outcome: Names
    forks: bool
    limit: int | None
    # Several, or "all", to compare them.
    strategy: Strategy | Iterable[Strategy] | None
    window: Windows
    # At most one of these three. An executor is left running.
    executor: Executor | None
    jobs: int | None
    cluster: str | None
    # Called with the records done and their total.
    progress: Callable[[int, int], object] | None
    dir: Directory


def fact_all(
    fact: str | Iterable[str],
    *,
    regex: bool = False,
    agent: str | None = None,
    threshold: float = THRESHOLD,
    method: str = "hybrid",
    embedding_model: str | None = None,
    **options: Unpack[FleetOptions],
) -> FleetReport:
    """At which step a fact, or each of several, drops out of the context, across the store's records."""
    facts = tuple(fact) if isinstance(fact, Iterable) and not isinstance(fact, str) else (fact,)
    if not facts or not all(isinstance(each, str) and each.strip() for each in facts):
        raise BadInput(f"a fact must be some text, not {facts[0] if len(facts) == 1 else fact!r}")
    facts = tuple(dict.fromkeys(facts))
    # This checks the options. Only the model's name can travel.
    model = FactTracker(threshold, method=method, embedding_model=embedding_model).embedder.model_name
    question = FactQuestion(
        facts=facts, regex=regex, agent=agent, threshold=threshold, method=method, embedding_model=model
    )
    return _ask(question, facts, None, options)


def profile_all(
    *, agent: str | None = None, price: Prices = None, **options: Unpack[FleetOptions]
) -> FleetReport:
    """How long the opening context lasts, with each run's tokens and cost, across the store's records."""
    check_prices(price)
    return _ask(ProfileQuestion(agent=agent, price=price), [None], price, options)


def _ask(
    question: Question, facts: Sequence[str | None], price: Prices, options: FleetOptions
) -> FleetReport:
    if unknown := sorted(options.keys() - FleetOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    limit, window, progress = options.get("limit"), options.get("window"), options.get("progress")
    Limits.checked(limit, None, window)
    strategies = _strategies(options.get("strategy")) or {"recorded" if limit is None else "default": None}
    job = Job(
        question=question,
        limit=limit,
        strategies=list(strategies.values()),
        window=window,
        models=models_named_in(window, price),
    )
    selection = RecordSelection.checked(
        options.get("name"), options.get("since"), options.get("until"), options.get("outcome")
    )
    choice = choose(selection, forks=options.get("forks", False), directory=options.get("dir"))
    gathering = Gathering(job, facts, list(strategies), choice)
    with (
        _workers(options, len(choice.steps)) as workers,
        closing(findings(job, choice.steps, workers)) as found,
    ):
        for done, finding in enumerate(found, 1):
            gathering.add(finding)
            if progress:
                progress(done, len(choice.steps))
    return gathering.report()


def _strategies(given: Strategy | Iterable[Strategy] | None) -> dict[str, Strategy | None]:
    """By their labels. One that is spelled module:function stays so, for each worker to import."""
    listed = (
        []
        if given is None
        else [given]
        if isinstance(given, str) or not isinstance(given, Iterable)
        else given
    )
    found: dict[str, Strategy | None] = {}
    for each in listed:
        if each == "all":
            found |= {name: name for name in eviction.STRATEGIES}
            continue
        checked = eviction.checked(each)
        if isinstance(each, str) and callable(checked):
            module, _, function = each.rpartition(":")
            # A cluster's workers have other working folders.
            found[each] = f"{os.path.abspath(module)}:{function}" if os.path.isfile(module) else each
        else:
            label = eviction.name_of(checked)
            found[label if found.get(label, checked) == checked else f"{label} ({len(found) + 1})"] = checked
    return found


def _workers(options: FleetOptions, records: int) -> AbstractContextManager[Workers]:
    executor, jobs, cluster = options.get("executor"), options.get("jobs"), options.get("cluster")
    if len(given := [name for name in ("executor", "jobs", "cluster") if options.get(name) is not None]) > 1:
        raise BadInput(f"{' and '.join(given)} each say where the work runs; give only one")
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise BadInput(f"--jobs takes a number of processes, 1 or more, not {jobs!r}")
    if executor is None:
        return local_processes(jobs, records) if cluster is None else dask_cluster(cluster)
    if not isinstance(executor, Executor):
        raise BadInput(
            "the executor must be a concurrent.futures.Executor; for Dask, give client.get_executor()"
        )
    return nullcontext(Workers(executor))
