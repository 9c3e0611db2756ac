"""Many runs at once: the curves in blocks, and the tables."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from context_time_machine.analysis.fleet.results import FleetReport, Point, ProfilePoint, Retention
from context_time_machine.cli.views.text import heading, line, table
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.blocks import ASIDE, CAUTION, GOOD, STRONG, Phrase
from context_time_machine.reports.fleet import (
    count_cell,
    fleet_details,
    fleet_verdict,
    percent,
    recommendation,
    record_cells,
    remarks_on,
)

_MOST_ROWS = 30
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LEVELS = ("100%", "75%", "50%", "25%")
_MARGIN, _WIDEST, _TICK = 10, 90, 9


def fleet_view(report: FleetReport, width: int, *, full: bool) -> Iterator[Text]:
    for fact, group in groupby(report.results, lambda result: result.fact):
        results = list(group)
        yield heading("The opening context" if fact is None else f"Fact: {squeeze(fact, width - 15)}")
        yield from _subject(results, width, full)
        yield Text()
    yield from (line((remark, CAUTION)) for remark in remarks_on(report, full=full))


def _subject(results: list[Retention], width: int, full: bool) -> Iterator[Text]:
    if len(results) > 1 and any(result.curve for result in results):
        yield line((recommendation(results), STRONG))
        yield from _comparison(results)
        yield Text()
    for result in results:
        if result.strategy != "recorded":
            strategy = "each model's strategy" if result.strategy == "default" else result.strategy
            limit = f"a limit of {result.limit:,} tokens" if result.limit else "each model's window"
            yield line((f"Simulated: {strategy}, under {limit}", CAUTION))
        yield line((fleet_verdict(result), STRONG))
        yield from map(line, fleet_details(result))
        if result.curve:
            yield from _chart(result.curve, width)
        yield Text()
    yield from _records(results, width, full)


def _comparison(results: list[Retention]) -> Iterator[Text]:
    def share(value: float | None) -> str:
        return "" if value is None else percent(value)

    rows: list[list[Phrase]] = [
        [
            (result.strategy, GOOD if result.is_best else ""),
            count_cell(result.summary.median_step) or "not reached" * bool(result.curve),
            count_cell(result.summary.lost),
            count_cell(result.summary.kept),
            count_cell(result.summary.unsure),
            share(result.summary.final_retention),
            share(result.summary.mean_retention),
        ]
        for result in results
    ]
    unsure = "unsure" * any(result.summary.unsure for result in results)
    header = ["strategy", "median step", "lost", "kept", unsure, "final retention", "mean retention"]
    return table(header, rows, right=range(1, 7))


def _records(results: list[Retention], width: int, full: bool) -> Iterator[Text]:
    """When strategies are compared, each has a column."""
    records = list(zip(*(result.rows for result in results), strict=True))
    shown = records if full else records[:_MOST_ROWS]
    cells = [record_cells(rows, [result.strategy for result in results]) for rows in shown]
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
        yield line((f"… {plural(more, 'older record')}; --full or --csv lists them", ASIDE))


def _chart(curve: list[Point], width: int) -> Iterator[Text]:
    columns = _columns(curve, max(_TICK, min(_WIDEST, width - _MARGIN - _TICK)))
    # Only all is drawn full, and only nothing empty.
    top = 8 * len(_LEVELS)
    heights = [
        top if point.retention == 1 else min(top - 1, math.ceil(top * point.retention))
        for _, point in columns
    ]
    for row, level in enumerate(_LEVELS, 1):
        blocks = "".join(_EIGHTHS[min(8, max(0, height - (top - 8 * row)))] for height in heights)
        yield line((f"{level:>{_MARGIN - 2}} ┤", ASIDE), (blocks.rstrip(), GOOD))
    ticks = _ticks([step for step, _ in columns])
    yield line(
        (f"{'└':>{_MARGIN}}" + "".join("┬" if at in ticks else "─" for at in range(len(columns))), ASIDE)
    )
    labels = [_labels(*columns[at]) for at in ticks]
    for name in labels[0]:
        text = ""
        for at, label in zip(ticks, labels, strict=True):
            text = text.ljust(at) + label[name]
        yield line((f"{name:>{_MARGIN - 2}}  ", ASIDE), text)


def _columns(curve: list[Point], room: int) -> list[tuple[int, Point]]:
    """Each column's step, and how things stand there."""
    steps = [point.step for point in curve]
    span = steps[-1] - steps[0] + 1
    if span <= room:
        shown = [step for step in range(steps[0], steps[-1] + 1) for _ in range(min(_TICK, room // span))]
    else:
        shown = [steps[0] + (span - 1) * at // (room - 1) for at in range(room)]
    return [(step, curve[bisect_right(steps, step) - 1]) for step in shown]


def _ticks(steps: list[int]) -> list[int]:
    """The columns to label: the first step's, the last one's, and between them as many as fit."""
    last, ticks = steps.index(steps[-1]), [0]
    for at in range(_TICK, last - _TICK + 1):
        if at - ticks[-1] >= _TICK and steps[at] != steps[at - 1]:
            ticks.append(at)
    return [*ticks, last] if last >= _TICK else ticks


def _labels(step: int, point: Point) -> dict[str, str]:
    # Between two points, those that the earlier one lost are no longer at risk.
    at_risk = point.at_risk - (point.lost + point.censored) * (step > point.step)
    labels = {"step": f"{step:,}", "retained": percent(point.retention)}
    if not isinstance(point, ProfilePoint):
        return labels | {"at risk": f"{at_risk:,}"}
    size = point.context_tokens
    return labels | {
        "intact": percent(point.intact),
        "at risk": f"{at_risk:,}",
        "runs": f"{point.runs:,}",
        "context": f"{size:,}" if size < 10**6 else f"{size / 10**6:.1f}M",
    }
