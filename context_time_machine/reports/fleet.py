"""Many runs at once: the answer in words, and a row for each record."""

from collections.abc import Iterator

from context_time_machine.analysis.fleet.results import FactRow, FleetReport, FleetRow, ProfileRow, Retention
from context_time_machine.analysis.fleet.suspect_groups import FleetDiagnosis
from context_time_machine.common.wording import dollars, plural, squeeze
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, GOOD, Phrase

_MOST_PROBLEMS = 10
_OUTCOME_TONES = {"lost": BAD, "kept": GOOD, "unsure": CAUTION, "unknown": CAUTION, "never": ASIDE}


def remarks_on(report: FleetReport | FleetDiagnosis, *, full: bool) -> list[str]:
    """What the figures leave out."""
    skipped = report.skipped if full else report.skipped[:_MOST_PROBLEMS]
    remarks = [f"Skipped: {record.problem}" for record in skipped]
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
    return [" ".join(remark.splitlines()) for remark in (*remarks, *report.notes)]


def fleet_verdict(result: Retention) -> str:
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


def fleet_details(result: Retention) -> Iterator[str]:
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
            "An unsure run has a related passage that may or may not state it; `fact ID TEXT` shows it. "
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
    sent, made = sum(row.input_tokens for row in rows), sum(row.output_tokens for row in rows)
    costs = [row.cost for row in rows if row.cost is not None]
    partial = sum(row.is_cost_partial or bool(row.unpriced_steps) for row in rows) if costs else 0
    cost = "at least " * bool(partial) + dollars(sum(costs) if costs else None)
    caveat = f" ({plural(partial, 'run')} with unpriced calls)" if partial else ""
    return f"In all: {sent:,} tokens in, {made:,} out; cost {cost}{caveat}."


def recommendation(results: list[Retention]) -> str:
    best = [result.strategy for result in results if result.is_best]
    has_doubt = any(result.summary.unsure for result in results)
    if len(best) in (0, len(results)):
        return f"No strategy {'is known to keep' if has_doubt else 'keeps'} it longer than another."
    return (
        f"{' and '.join(best)} keep{'s' * (len(best) == 1)} it longest{', as far as is known' * has_doubt}."
    )


def record_cells(rows: tuple[FleetRow, ...], strategies: list[str]) -> dict[str, Phrase]:
    row = rows[0]
    cells: dict[str, Phrase] = {
        "id": squeeze(row.id, 60),
        "name": squeeze(row.name, 24),
        "steps": count_cell(row.steps),
    }
    if isinstance(row, FactRow):
        cells["entered"] = count_cell(row.first_step)
    elif isinstance(row, ProfileRow) and len(rows) == 1:
        cells |= {
            "peak": count_cell(row.peak_tokens),
            "tokens": count_cell(row.input_tokens + row.output_tokens),
            "cost": dollars(row.cost),
            "1st eviction": count_cell(row.first_eviction),
        }
    cells["agent"] = squeeze(row.agent, 20)
    cells["outcome"] = squeeze(row.run_outcome or "", 20)
    subject = "fact" if isinstance(row, FactRow) else "opening"
    names = [f"under {strategy}" for strategy in strategies] if len(rows) > 1 else [subject]
    return cells | {
        name: (_outcome(run), _OUTCOME_TONES[run.outcome]) for name, run in zip(names, rows, strict=True)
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
    return f"lost at {count_cell(row.lost_at)}{detail}"


def count_cell(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def percent(share: float) -> str:
    """Only all is 100%, and only nothing 0%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(0.99, max(0.01, share)):.0%}"
