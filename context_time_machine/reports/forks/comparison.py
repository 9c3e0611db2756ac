"""Variants of a fork, side by side."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from context_time_machine.common.wording import dollars, plural, seconds, squeeze
from context_time_machine.history.edits import describe
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.replay.experiments.compare.run import Comparison, VariantRow
from context_time_machine.replay.experiments.compare.verifying import describe_ending
from context_time_machine.replay.experiments.sampling.statistics import spell_p
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    STRONG,
    Block,
    Clipped,
    Phrase,
    Table,
    Title,
)
from context_time_machine.reports.forks.causes import pass_cells, spending_line

_LISTED = 4


def comparison_report(comparison: Comparison) -> Iterator[Block]:
    rows, has_check = comparison.variants, bool(comparison.check)
    yield Title(f"Forks of {comparison.parent} at step {comparison.step}")
    header = [
        "variant",
        "passes" if has_check else "samples",
        "95% range" * has_check,
        "p" * any(row.p_value is not None for row in rows),
        "errors" * any(row.errors for row in rows),
        *("steps", "tokens", "cost", "time"),
    ]
    yield Table(header, list(map(_cells, rows)), range(1, len(header)))
    against = " p is against the first row." if header[3] else ""
    yield [(f"Steps, tokens, cost and time are the means of the live part.{against}", ASIDE)]
    for row in rows:
        yield []
        yield from _records(row)
    yield []
    runs = [run for row in rows for run in row.records if run.files]
    if best := max(runs, key=lambda run: bool(run.passed), default=None):
        command = command_for(Path(best.path).parents[1], "checkout", best.id, "DIR")
        yield [(f"To get a sample's files: {command}", ASIDE)]
    if comparison.stopped:
        yield [(comparison.stopped, BAD if comparison.error else CAUTION)]
    yield spending_line(comparison.calls, comparison.cost)
    yield from ([(note, CAUTION)] for note in comparison.notes)


def _cells(row: VariantRow) -> list[Phrase]:
    passes: list[Phrase] = [f"{row.samples:,}", ""]
    return [
        squeeze(row.name, 48),
        *(passes if row.passes is None else pass_cells(row.passes, row.samples, row.interval)),
        "" if row.p_value is None else spell_p(row.p_value),
        f"{row.errors:,}" if row.errors else "",
        "" if row.steps is None else f"{row.steps:,.1f}",
        "" if row.tokens is None else f"{row.tokens:,.0f}",
        dollars(row.cost) if row.records else "",
        "" if row.seconds is None else seconds(row.seconds),
    ]


def _records(row: VariantRow) -> Iterator[Block]:
    edits = "; ".join(map(describe, row.edits))
    yield Clipped([(row.name, STRONG), (f"  {edits}" if edits and edits != row.name else "", ASIDE)])
    unjudged = "records" if row.passes is None else "unsure"
    for label, verdict in (("passed", True), ("failed", False), (unjudged, None)):
        if ids := [record.id for record in row.records if record.passed is verdict]:
            more = f" and {len(ids) - _LISTED:,} more (`sessions --all`)" if len(ids) > _LISTED else ""
            yield [(f"  {label}: ", ASIDE), " ".join(ids[:_LISTED]), (more, ASIDE)]
    for reason, times in Counter(record.stopped for record in row.records if record.stopped).most_common(2):
        yield [(f"  {plural(times, 'sample')} ended early: {squeeze(reason)}", CAUTION)]
    endings = (record.verified for record in row.records if record.verified and record.passed is False)
    failures = [ending for ending in endings if ending["exit_code"] != 0]
    if failures:
        count, first = plural(len(failures), "sample"), describe_ending(failures[0])
        yield [(f"  --verify failed in {count}, first with {first}", CAUTION)]
    if row.error:
        yield [(f"  It failed: {squeeze(row.error)}", BAD)]
