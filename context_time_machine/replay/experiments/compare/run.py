"""Fork several times, in several ways, and set the results side by side."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from statistics import fmean

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.replay.callbacks import Confirm, Quote
from context_time_machine.replay.experiments.compare.fork_samples import ForkSamples, SampleRun
from context_time_machine.replay.experiments.compare.variants import Variant
from context_time_machine.replay.experiments.compare.verifying import verify_command, why_never_started
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling.checks import Check, Reply
from context_time_machine.replay.experiments.sampling.scheduler import (
    CONCURRENCY,
    Halted,
    Scheduler,
    interrupted_by_any_signal,
)
from context_time_machine.replay.experiments.sampling.spending import (
    about_other_languages,
    about_spending,
    learn_prices,
    total_cost,
)
from context_time_machine.replay.experiments.sampling.statistics import PassCount, p_different
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import describe_reuse
from context_time_machine.replay.fork.run import ForkOptions
from context_time_machine.replay.metering.bills import spend_in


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


class ForkComparison:
    """Making one sends nothing."""

    def __init__(
        self,
        scheduler: Scheduler,
        draft: Draft,
        variants: list[Variant],
        options: ForkOptions,
        check: Check,
        confirm: Confirm | None,
    ) -> None:
        """`draft` has the edits that every variant shares."""
        self._scheduler, self._draft, self._check, self._confirm = scheduler, draft, check, confirm
        self._budget, self._account = scheduler.budget, scheduler.account
        self._count = self._budget.samples or 1
        self._is_direct = is_direct = options.is_direct(draft.session)
        self._verify = verify_command(check.commands, is_direct=is_direct, has_setup=bool(options.setup))
        runs_code = not is_direct or options.tools is not None
        if runs_code and options.in_place and (self._budget.concurrency or 1) > 1:
            raise BadInput(
                "in place, all samples use one folder", hint="leave out --in-place or --concurrency N"
            )
        self._effects = _effects(draft.point.step, in_place=options.in_place) if runs_code else None
        learn_prices(self._account, draft.session, draft.point.step)
        self._checker = Checker(scheduler, check, draft.session, options, confirm)
        self._subjects = [self._subject(variant, options, len(variants) > 1) for variant in variants]
        self._warnings = list(dict.fromkeys(note for subject in self._subjects for note in subject.cautions))
        is_several = self._count * len(variants) > 1
        if runs_code and is_several and options.in_place:
            self._warnings.append("With --in-place, each sample finds the files as the one before left them.")
        if self._account.caps.are_set and not is_direct:
            self._warnings += about_other_languages(draft.session)
        # Forks that run together may all be cut short by a cap that one of them alone would have fitted.
        # The tools of a direct fork run in this process, which has one working folder.
        are_apart = not runs_code or not (options.in_place or is_direct)
        is_parallel = is_several and are_apart and not self._account.caps.are_set
        self.width = self._budget.concurrency or (CONCURRENCY if is_parallel else 1)
        self.needed = [
            subject for nth in range(self._count) for subject in self._subjects if nth >= subject.kept
        ]

    def quote(self) -> Quote:
        estimates = {subject: subject.estimate.calls_and_cost() for subject in self._subjects}
        quote = Quote(
            what=f"{plural(len(self.needed), 'fork')}, if each goes on as long as the parent did",
            calls=sum(estimates[subject][0] for subject in self.needed),
            is_exact=False,
            where=", ".join(dict.fromkeys(subject.estimate.model for subject in self._subjects)),
            cost=total_cost([estimates[subject][1] for subject in self.needed]),
            max_calls=self._budget.max_calls,
            max_cost=self._budget.max_cost,
            effects=self._effects,
            cautions=list(self._warnings),
        )
        return self._checker.added_to(quote, len(self.needed) + self._checker.calls_for(self._replies()))

    def run(self) -> Comparison:
        halted, subjects = None, self._subjects
        try:
            with nullcontext() if self._is_direct else interrupted_by_any_signal():
                self._scheduler.collect(self.needed)
            self._checker.ask(self._replies())
        except Halted as raised:
            halted = raised
        rows: list[VariantRow] = []
        unstarted = why_never_started(ending for subject in subjects for ending in subject.verifications)
        for subject in subjects:
            rows.append(self._row(subject, rows[0] if rows else None, unstarted))
        refusal = next((row.error for row in rows if row.error), unstarted)
        for subject in subjects if not halted else ():
            subject.finish()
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
            error=str(halted) if halted and halted.is_error else refusal,
            calls=spend.calls,
            reused=reused,
            cost=spend.dollars and round(spend.dollars, 8),
            notes=[
                *self._warnings,
                *_about_unsure(rows),
                *self._checker.notes(),
                *_about_reuse(rows),
                *about_spending(spend, self._account),
                *([resumed] if reused else []),
            ],
        )

    def _replies(self) -> Iterator[Reply]:
        for subject in self._subjects:
            yield from subject.replies(self._check, self._count)

    def _subject(self, variant: Variant, options: ForkOptions, is_among_others: bool) -> ForkSamples:
        # One server's key and headers never go to another.
        if variant.base_url:
            options = replace(options, base_url=variant.base_url, api_key_env=None, headers=None)
        options = replace(
            options,
            api_key_env=variant.api_key_env or options.api_key_env,
            provider=variant.provider or options.provider,
        )
        try:
            if variant.provider and not self._is_direct:
                raise BadInput("only a direct fork can change its provider", hint="pass --direct")
            draft = self._draft.plus(variant.edits)
            return ForkSamples(variant.name, draft, options, self._scheduler, self._confirm, self._verify)
        except BadInput as error:
            if not is_among_others:
                raise
            raise BadInput(f"the variant {variant.name!r}: {error.problem}", hint=error.hint) from None

    def _row(self, subject: ForkSamples, first: VariantRow | None, unsure: str | None) -> VariantRow:
        runs = subject.runs(self._checker, self._count, unsure)
        verdicts = [run.passed for run in runs if run.passed is not None]
        tally = PassCount(sum(verdicts), len(verdicts))
        control = (
            PassCount(first.passes, first.samples) if first and first.passes is not None else PassCount()
        )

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
            p_value=p_different(tally, control) if tally.samples and control.samples else None,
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


def _about_unsure(rows: list[VariantRow]) -> list[str]:
    counts = Counter(run.unsure for row in rows for run in row.records if run.unsure)
    return [f"Unsure of {plural(count, 'sample')}, not counted: {why}." for why, count in counts.items()]


def _about_reuse(rows: list[VariantRow]) -> list[str]:
    runs = [run for row in rows for run in row.records]
    counts = Counter(said for run in runs for said in dict.fromkeys(map(describe_reuse, run.reused_answers)))
    return [f"In {plural(count, 'sample')}, {said}" for said, count in counts.items()]
