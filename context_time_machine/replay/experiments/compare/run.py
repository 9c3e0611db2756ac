"""`tm.compare`: fork several times, in several ways, and set the results side by side."""

from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.experiments.compare.fork_samples import ForkSamples, SampleRun
from context_time_machine.replay.experiments.compare.variants import Variant, Variants, variants_from
from context_time_machine.replay.experiments.compare.verifying import why_never_started, with_verify
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from context_time_machine.replay.experiments.sampling.scheduler import (
    Halted,
    Scheduler,
    interrupted_by_any_signal,
)
from context_time_machine.replay.experiments.sampling.setup import opened, take_budget, take_check
from context_time_machine.replay.experiments.sampling.spending import (
    Budget,
    CostEstimate,
    about_other_languages,
    about_spending,
    total_cost,
)
from context_time_machine.replay.experiments.sampling.statistics import PassCount, p_different
from context_time_machine.replay.fork.answers import Tools
from context_time_machine.replay.fork.direct import Direct
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.report import describe_reuse
from context_time_machine.replay.fork.run import ForkOptions, How, way_to_run
from context_time_machine.replay.launch.restart import Command, Paths, Restart, without_asking
from context_time_machine.replay.live.destination import Destination
from context_time_machine.replay.metering.bills import spend_in

_CONCURRENT = 4


@dataclass(frozen=True, kw_only=True)
class VariantRow:
    """`steps`, `tokens`, `cost` and `seconds` are means. `p_value` is against the first row."""

    name: str
    edits: list[Json]
    passes: int | None
    samples: int
    errors: int
    rate: float | None
    interval: tuple[float, float] | None
    p_value: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    seconds: float | None
    error: str | None
    records: list[SampleRun]
    # The forks that met an API error or the budget, and are not counted.
    uncounted: list[str]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`id` is the first sample's record."""

    id: str | None
    parent: str
    step: int
    check: list[str]
    variants: list[VariantRow]
    stopped: str | None
    error: str | None
    calls: int
    reused: int
    cost: float | None
    notes: list[str]

    def to_dict(self) -> Json:
        return asdict(self)


def compare(
    record: Reference | Session,
    step: int,
    variants: Variants | None = None,
    *,
    command: Command = None,
    setup: str | None = None,
    current: Paths = (),
    direct: bool = False,
    tools: Tools = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    headers: Mapping[str, str] | None = None,
    trust: bool = False,
    dir: Directory = None,
    **options: Any,
) -> Comparison:
    """Run `samples` forks of each variant: a dict of the edits that `tm.fork` takes, or one in a TOML file.

    The keyword arguments are the flags of `timemachine fork`.
    """
    session, check, budget = opened(record, dir), take_check(options), take_budget(options)
    destination = Destination(base_url, api_key_env, dict(headers or {}))
    paths = Restart.of(command, setup, current, trust).current
    how = way_to_run(session, command, setup, direct, tools, provider, without_asking(trust), paths)
    fork_options = ForkOptions(**options, destination=destination, directory=dir)
    return ForkComparison(
        Draft(session, step), variants_from(variants), fork_options, how, check, budget
    ).run()


class ForkComparison:
    def __init__(
        self,
        draft: Draft,
        variants: list[Variant],
        options: ForkOptions,
        how: How,
        check: Check,
        budget: Budget,
    ) -> None:
        """`draft` has the edits that every variant shares."""
        self._draft, self._check, self._budget = draft, check, budget
        self._count = budget.samples or 1
        how = with_verify(how, check.commands)
        runs_code = not isinstance(how, Direct) or how.tools is not None
        if runs_code and options.in_place and (budget.concurrency or 1) > 1:
            raise BadInput("with --in-place all samples use one folder; leave out that or --concurrency")
        self._effects = _effects(draft.point.step, in_place=options.in_place) if runs_code else None
        self._sample_cache = SampleCache(store_root(options.directory), draft.session.session_id)
        # Trust is asked for only once, and many programs cannot share one terminal.
        how = replace(how, confirm=how.confirm and cache(how.confirm))
        if not isinstance(how, Direct):
            how = replace(how, without_stdin=True, is_quiet=True)
        self._account = budget.open_account(draft.session, draft.point.step)
        options = replace(options, account=self._account)
        self._subjects = [self._subject(variant, options, how, len(variants) > 1) for variant in variants]
        self._warnings = list(dict.fromkeys(note for subject in self._subjects for note in subject.cautions))
        is_several = self._count * len(variants) > 1
        if runs_code and is_several and options.in_place:
            self._warnings.append("With --in-place, each sample finds the files as the one before left them.")
        if self._account.caps.are_set and not isinstance(how, Direct):
            self._warnings += about_other_languages(draft.session)
        # Forks that run together may all be cut short by a cap that one of them alone would have fitted.
        # The tools of a direct fork run in this process, which has one working folder.
        are_apart = not runs_code or not (options.in_place or isinstance(how, Direct))
        is_parallel = is_several and are_apart and not self._account.caps.are_set
        width = budget.concurrency or (_CONCURRENT if is_parallel else 1)
        self._starts_programs = not isinstance(how, Direct)
        self._scheduler = Scheduler(budget, self._account, width, self._begin, inline=width == 1)

    def run(self) -> Comparison:
        halted, subjects = None, self._subjects
        try:
            with interrupted_by_any_signal() if self._starts_programs else nullcontext():
                self._scheduler.collect(
                    [subject for nth in range(self._count) for subject in subjects if nth >= subject.kept]
                )
        except Halted as raised:
            halted = raised
        finally:
            self._scheduler.close()
            self._account.close()
        rows: list[VariantRow] = []
        unstarted = why_never_started(ending for subject in subjects for ending in subject.verifications)
        for each in subjects:
            rows.append(self._row(each, rows[0] if rows else None, unstarted))
        error = (
            str(halted)
            if halted and halted.is_error
            else next((each.error for each in rows if each.error), unstarted)
        )
        for each in subjects if not halted else ():
            each.finish()
        reused = sum(min(subject.kept, self._count) for subject in subjects)
        resumed = f"{plural(reused, 'sample')} came from an unfinished run; --fresh starts again."
        spend = spend_in(self._account)
        return Comparison(
            id=next((run.id for row in rows for run in row.records), None),
            parent=self._draft.session.session_id,
            step=self._draft.point.step,
            check=self._check.flags,
            variants=rows,
            stopped=f"It stopped {halted}; {self._budget.how_to_resume}." if halted else None,
            error=error,
            calls=spend.calls,
            reused=reused,
            cost=spend.dollars and round(spend.dollars, 8),
            notes=[
                *self._warnings,
                *_about_doubts(rows),
                *_about_reuse(rows),
                *about_spending(spend, self._account),
                *([resumed] if reused else []),
            ],
        )

    def _subject(
        self, variant: Variant, options: ForkOptions, how: How, is_among_others: bool
    ) -> ForkSamples:
        draft, own = Draft(self._draft.session, self._draft.point.step), options.destination
        # One server's key and headers never go to another.
        destination = Destination(variant.base_url) if variant.base_url else own
        destination = replace(destination, api_key_env=variant.api_key_env or destination.api_key_env)
        try:
            if variant.provider and not isinstance(how, Direct):
                raise BadInput("only a direct fork can change its provider; pass --direct")
            how = replace(how, provider=variant.provider or how.provider) if isinstance(how, Direct) else how
            draft.add(*self._draft.edits, *variant.edits)
            options = replace(options, destination=destination)
            return ForkSamples(variant.name, draft, options, how, self._budget, self._sample_cache)
        except BadInput as error:
            raise BadInput(f"the variant {variant.name!r}: {error}") if is_among_others else error from None

    def _begin(self) -> int:
        needed = [(max(0, self._count - subject.kept), *subject.expected) for subject in self._subjects]
        forks = sum(count for count, _, _ in needed)
        costs = [None if cost is None else count * cost for count, _, cost in needed]
        models = dict.fromkeys(
            subject.draft.editor.overlay.model or subject.draft.turn.model_id for subject in self._subjects
        )
        self._budget.require_consent(
            CostEstimate(
                what=f"{plural(forks, 'fork')}, if each goes on as long as the parent did",
                calls=sum(count * calls for count, calls, _ in needed),
                cost=total_cost(costs),
                where=", ".join(map(str, models)),
                is_exact=False,
                effects=self._effects,
                remarks=self._warnings,
            )
        )
        self._sample_cache.require_writable()
        return forks

    def _row(self, subject: ForkSamples, first: VariantRow | None, doubt: str | None) -> VariantRow:
        runs = subject.runs(self._check, self._count, doubt)
        verdicts = [run.passed for run in runs if run.passed is not None]
        tally = PassCount(sum(verdicts), len(verdicts))
        is_compared = first and first.passes is not None and first.samples and tally.samples

        def mean(name: str) -> float | None:
            values = [getattr(run, name) for run in runs]
            return round(fmean(values), 8) if values and None not in values else None

        return VariantRow(
            name=subject.name,
            edits=[edit.to_dict() for edit in subject.draft.edits],
            passes=tally.passes if self._check else None,
            samples=tally.samples if self._check else len(runs),
            errors=subject.errors,
            rate=tally.rate,
            interval=tally.interval,
            p_value=p_different(tally, PassCount(first.passes or 0, first.samples))
            if first and is_compared
            else None,
            steps=mean("steps"),
            tokens=mean("tokens"),
            cost=mean("cost"),
            seconds=mean("seconds"),
            error=subject.error,
            records=runs,
            uncounted=subject.failed_records,
        )


def _effects(step: int, *, in_place: bool) -> str:
    where = "the real folder" if in_place else "a private copy of the workspace"
    return f"From step {step} on, each sample runs tools for real in {where}, and they may use the network."


def _about_doubts(rows: list[VariantRow]) -> list[str]:
    counts = Counter(run.unsure for row in rows for run in row.records if run.unsure)
    return [f"Unsure of {plural(count, 'sample')}, not counted: {why}." for why, count in counts.items()]


def _about_reuse(rows: list[VariantRow]) -> list[str]:
    runs = [run for row in rows for run in row.records]
    counts = Counter(said for run in runs for said in dict.fromkeys(map(describe_reuse, run.reused_answers)))
    return [f"In {plural(count, 'sample')}, {said}" for said, count in counts.items()]
