"""A retention curve in blocks, with its numbers under the axis."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.fleet.results import Point, ProfilePoint
from context_time_machine.cli.views.text import ADDED, DIM, line

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LEVELS = ("100%", "75%", "50%", "25%")
_MARGIN, _WIDEST, _TICK = 10, 90, 9


def retention_chart(curve: list[Point], width: int) -> Iterator[Text]:
    columns = _columns(curve, max(_TICK, min(_WIDEST, width - _MARGIN - _TICK)))
    # Only all is drawn full, and only nothing empty.
    top = 8 * len(_LEVELS)
    heights = [
        top if each.retention == 1 else min(top - 1, math.ceil(top * each.retention)) for _, each in columns
    ]
    for row, level in enumerate(_LEVELS, 1):
        blocks = "".join(_EIGHTHS[min(8, max(0, height - (top - 8 * row)))] for height in heights)
        yield line((f"{level:>{_MARGIN - 2}} ┤", DIM), (blocks.rstrip(), ADDED))
    ticks = _ticks([step for step, _ in columns])
    yield line(
        (f"{'└':>{_MARGIN}}" + "".join("┬" if at in ticks else "─" for at in range(len(columns))), DIM)
    )
    labels = [_labels(*columns[at]) for at in ticks]
    for name in labels[0]:
        text = ""
        for at, each in zip(ticks, labels, strict=True):
            text = text.ljust(at) + each[name]
        yield line((f"{name:>{_MARGIN - 2}}  ", DIM), text)


def percent(share: float) -> str:
    """Only all is 100%, and only nothing 0%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(0.99, max(0.01, share)):.0%}"


def _columns(curve: list[Point], room: int) -> list[tuple[int, Point]]:
    """Each column's step, and how things stand there."""
    steps = [each.step for each in curve]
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
