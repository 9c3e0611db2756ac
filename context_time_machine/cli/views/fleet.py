"""Many runs at once: the answer in words, the curves, and a row for each record."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from context_time_machine.analysis.fleet.results import FactRow, FleetReport, FleetRow, ProfileRow, Retention
from context_time_machine.cli.views.retention_chart import percent, retention_chart
from context_time_machine.cli.views.text import (
    ADDED,
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    Piece,
    heading,
    line,
    table,
)
from context_time_machine.common.wording import dollars, plural, squeeze

_MOST_ROWS, _MOST_PROBLEMS = 30, 10
_OUTCOME_STYLES = {"lost": REMOVED, "kept": ADDED, "unsure": CHANGED, "unknown": CHANGED, "never": DIM}


def fleet_view(report: FleetReport, width: int, *, full: bool) -> Iterator[Text]:
    for fact, group in groupby(report.results, lambda each: each.fact):
        results = list(group)
        yield heading("The opening context" if fact is None else f"Fact: {squeeze(fact, width - 15)}")
        yield from _subject(results, width, full)
        yield Text()
    yield from (line((each, CHANGED)) for each in remarks_on(report, full=full))


def remarks_on(report: FleetReport, *, full: bool) -> list[str]:
    """What the figures leave out."""
    skipped = report.skipped if full else report.skipped[:_MOST_PROBLEMS]
    remarks = [f"Skipped: {each.problem}" for each in skipped]
    if more := len(report.skipped) - len(skipped):
        remarks.append(f"Skipped {more:,} more; --full lists them.")
    reasons = {
        "forks": "of forks (--forks counts them)",
        "no_steps": "with no step",
        "no_agent": "without that agent",
    }
    if left_out := [
        f"{plural(count, 'record')} {reasons[why]}" for why, count in report.left_out.items() if count
    ]:
        remarks.append(f"Left out: {'; '.join(left_out)}.")
    return [" ".join(each.splitlines()) for each in (*remarks, *report.notes)]


def _subject(results: list[Retention], width: int, full: bool) -> Iterator[Text]:
    if len(results) > 1 and any(each.curve for each in results):
        yield line((_recommendation(results), BOLD))
        yield from _comparison(results)
        yield Text()
    for result in results:
        if result.strategy != "recorded":
            strategy = "each model's strategy" if result.strategy == "default" else result.strategy
            limit = f"a limit of {result.limit:,} tokens" if result.limit else "each model's window"
            yield line((f"Simulated: {strategy}, under {limit}", CHANGED))
        yield line((_verdict(result), BOLD))
        yield from map(line, _details(result))
        if result.curve:
            yield from retention_chart(result.curve, width)
        yield Text()
    yield from _records(results, width, full)


def _verdict(result: Retention) -> str:
    summary = result.summary
    has_doubt = bool(summary.unsure or summary.unknown)
    if not result.curve:
        return "No run is known to have had it." if has_doubt else "No run had it."
    if not summary.lost:
        if stranded := _not_passed_on(result):
            return (
                f"In {plural(stranded, 'run')}, one agent kept it, but a later one is not known to have it."
            )
        return f"No run {'is known to have ' * has_doubt}lost it, up to step {summary.last_step:,}."
    what = "it" if result.fact is not None else "some of it"
    runs = "runs that had it" if summary.never else "runs"
    if summary.lost == summary.runs == 1:
        return f"The run lost {what} at step {summary.median_step:,}."
    if summary.median_step is None:
        if has_doubt or _not_passed_on(result):
            return (
                f"Fewer than half of the {runs} are known to have lost {what} by step {summary.last_step:,}."
            )
        return f"Most {runs} keep it: fewer than half have lost {what} by step {summary.last_step:,}."
    quartiles = {"a quarter": summary.lower_quartile_step, "three quarters": summary.upper_quartile_step}
    spread = "".join(
        f"; {share} by step {step:,}"
        for share, step in quartiles.items()
        if step not in (None, summary.median_step)
    )
    said = f"Half of the {runs} have lost {what} by step {summary.median_step:,} (the median{spread})."
    if 2 * summary.lost < summary.runs - summary.never:
        said += " That is an estimate from the runs that could be followed so far."
    return said


def _not_passed_on(result: Retention) -> int:
    return sum(isinstance(row, FactRow) and row.not_passed_to is not None for row in result.rows)


def _details(result: Retention) -> Iterator[str]:
    summary = result.summary
    share = "" if summary.kept_share is None else f" ({percent(summary.kept_share)} of those that had it)"
    stranded = _not_passed_on(result)
    end = "its agent's last step" if stranded else "the end"
    counts = {
        "lost it" if result.fact is not None else "lost some": summary.lost,
        f"kept it to {end}{share}": summary.kept,
        "unsure": summary.unsure,
        "unknown": summary.unknown,
        "never had it": summary.never,
    }
    yield f"{plural(summary.runs, 'run')}: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}."
    if stranded and summary.lost:
        yield f"In {plural(stranded, 'run')} that kept it, a later agent is not known to have it."
    if summary.unsure:
        yield (
            "An unsure run has a related passage that may or may not state it; `fact --session ID` shows it. "
            "The curve follows such a run only as far as it is known to have had the fact."
        )
    if len(losses := {row.lost_at for row in result.rows if row.lost_at is not None}) > 1:
        yield f"The earliest loss is at step {min(losses):,}, and the latest at step {max(losses):,}."
    elif losses and summary.median_step is None:
        yield f"Where it is lost, that is at step {min(losses):,}."
    if profiles := [row for row in result.rows if isinstance(row, ProfileRow)]:
        if summary.final_retention is not None:
            yield f"By step {summary.last_step:,}, {percent(summary.final_retention)} of its tokens remain."
        yield _spending(profiles)
    own = sum(row.outcome == "lost" and not row.simulated for row in result.rows)
    if own and result.strategy != "recorded":
        yield f"In {plural(own, 'run')} the agent itself dropped it, which no simulated strategy can undo."


def _spending(rows: list[ProfileRow]) -> str:
    sent, made = sum(each.input_tokens for each in rows), sum(each.output_tokens for each in rows)
    costs = [each.cost for each in rows if each.cost is not None]
    partial = sum(row.is_cost_partial or bool(row.unpriced_steps) for row in rows) if costs else 0
    cost = "at least " * bool(partial) + dollars(sum(costs) if costs else None)
    caveat = f" ({plural(partial, 'run')} with unpriced calls)" if partial else ""
    return f"In all: {sent:,} tokens in, {made:,} out; cost {cost}{caveat}."


def _recommendation(results: list[Retention]) -> str:
    best = [each.strategy for each in results if each.is_best]
    has_doubt = any(result.summary.unsure for result in results)
    if len(best) in (0, len(results)):
        return f"No strategy {'is known to keep' if has_doubt else 'keeps'} it longer than another."
    return (
        f"{' and '.join(best)} keep{'s' * (len(best) == 1)} it longest{', as far as is known' * has_doubt}."
    )


def _comparison(results: list[Retention]) -> Iterator[Text]:
    def share(value: float | None) -> str:
        return "" if value is None else percent(value)

    rows: list[list[Piece]] = [
        [
            (each.strategy, ADDED if each.is_best else ""),
            _number(each.summary.median_step) or "not reached" * bool(each.curve),
            _number(each.summary.lost),
            _number(each.summary.kept),
            _number(each.summary.unsure),
            share(each.summary.final_retention),
            share(each.summary.mean_retention),
        ]
        for each in results
    ]
    unsure = "unsure" * any(result.summary.unsure for result in results)
    header = ["strategy", "median step", "lost", "kept", unsure, "final retention", "mean retention"]
    return table(header, rows, right=range(1, 7))


def _records(results: list[Retention], width: int, full: bool) -> Iterator[Text]:
    """When strategies are compared, each has a column."""
    records = list(zip(*(result.rows for result in results), strict=True))
    shown = records if full else records[:_MOST_ROWS]
    cells = [_cells(rows, [result.strategy for result in results]) for rows in shown]
    header = list(cells[0])
    numbers = range(2, header.index("agent"))
    if all(rows[0].agent == "main" for rows in shown):
        header[header.index("agent")] = ""
    if not any(rows[0].run_outcome for rows in shown):
        header[header.index("outcome")] = ""
    yield from table(
        header, [list(cell.values()) for cell in cells], right=numbers, width=None if full else width
    )
    if more := len(records) - len(shown):
        yield line((f"… {plural(more, 'older record')}; --full or --csv lists them", DIM))


def _cells(rows: tuple[FleetRow, ...], strategies: list[str]) -> dict[str, Piece]:
    row = rows[0]
    cells: dict[str, Piece] = {
        "id": squeeze(row.id, 60),
        "name": squeeze(row.name, 24),
        "steps": _number(row.steps),
    }
    if isinstance(row, FactRow):
        cells["entered"] = _number(row.first_step)
    elif isinstance(row, ProfileRow) and len(rows) == 1:
        cells |= {
            "peak": _number(row.peak_tokens),
            "tokens": _number(row.input_tokens + row.output_tokens),
            "cost": dollars(row.cost),
            "1st eviction": _number(row.first_eviction),
        }
    cells["agent"] = squeeze(row.agent, 20)
    cells["outcome"] = squeeze(row.run_outcome or "", 20)
    subject = "fact" if isinstance(row, FactRow) else "opening"
    names = [f"under {each}" for each in strategies] if len(rows) > 1 else [subject]
    return cells | {
        name: (_outcome(each), _OUTCOME_STYLES[each.outcome]) for name, each in zip(names, rows, strict=True)
    }


def _outcome(row: FleetRow) -> str:
    if row.outcome == "never":
        return "never had it"
    if row.outcome in ("unsure", "unknown"):
        return row.outcome if row.held_until is None else f"{row.outcome} after {row.held_until:,}"
    if isinstance(row, FactRow) and row.not_passed_to is not None:
        return f"kept; not known to reach {squeeze(row.not_passed_to, 20)}"
    if row.outcome == "kept":
        return "kept" + f" ({row.status})" * (row.status != "completed")
    detail = ""
    if isinstance(row, FactRow):
        detail = f", {row.reason}" * (row.reason not in ("dropped", "unknown"))
        detail += "" if row.returned_at is None else f", back at {row.returned_at:,}"
    elif isinstance(row, ProfileRow) and row.opening_retained is not None:
        detail = f", {percent(row.opening_retained)} left"
    return f"lost at {_number(row.lost_at)}{detail}"


def _number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"
