"""Retention by step, from runs of different lengths.

A run that ends says nothing of later steps, so it only leaves the runs at risk: Kaplan and Meier's estimate.
Everything is summed in whole numbers as it arrives, so no curve depends on the order in which workers finish.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from context_time_machine.analysis.fleet.results import FleetRow, Point, ProfilePoint, Summary

# All that one run has to lose, in the units that are summed.
WHOLE = 10**9
_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Course:
    """One run, as a worker sends it back. The sequences have an item for each of its agent's steps."""

    row: FleetRow
    steps: Sequence[int]
    # Only a profile has these. The shares are out of WHOLE, and stop where the record cannot tell.
    sizes: Sequence[int] = ()
    shares: Sequence[int] = ()


# For each strategy, a course for each fact, or the opening's alone.
Courses = list[list[Course]]


class _Estimate:
    """With runs that hold all or nothing, this is the plain estimate. A run may also lose a part."""

    def __init__(self) -> None:
        self.total = 0
        self.lost: Counter[int] = Counter()
        self.censored: Counter[int] = Counter()

    def over(self, steps: list[int]) -> Iterator[tuple[int, float]]:
        """How much is at risk at each step, and the retention after it."""
        at_risk, retention = self.total, 1.0
        for step in steps:
            if self.lost[step]:
                retention *= 1 - self.lost[step] / at_risk
            yield at_risk, round(retention, _DIGITS)
            at_risk -= self.lost[step] + self.censored[step]


class Cohort:
    """The runs so far, for one fact and one strategy."""

    def __init__(self) -> None:
        self.rows: dict[str, FleetRow] = {}
        self._steps: set[int] = set()
        self._runs, self._shares = _Estimate(), _Estimate()
        # How the contexts' total size changes at a step, and the runs that begin and end there.
        self._growth: Counter[int] = Counter()
        self._begun: Counter[int] = Counter()
        self._ended: Counter[int] = Counter()
        self._final_sizes: Counter[int] = Counter()

    def add(self, course: Course) -> None:
        row = self.rows[course.row.id] = course.row
        if row.lost_at is not None:
            self._runs.lost[row.lost_at] += 1
        elif row.held_until is not None:
            self._runs.censored[row.held_until] += 1
        else:
            return
        self._runs.total += 1
        self._steps.update(course.steps)
        if course.sizes:
            self._add_profile(course)

    def curve(self) -> list[Point]:
        # The step after a run's last has a point too, or its context would seem to last until the next.
        last = max(self._steps, default=0)
        steps = sorted(self._steps.union(end + 1 for end in self._ended if end < last))
        points = [
            Point(
                step=step,
                retention=retention,
                at_risk=at_risk,
                lost=self._runs.lost[step],
                censored=self._runs.censored[step],
            )
            for step, (at_risk, retention) in zip(steps, self._runs.over(steps), strict=True)
        ]
        if self._begun:
            return list(self._with_profile(points))
        # Once the last run at risk has been censored, nothing is known.
        return [point for point in points if point.at_risk or not point.retention]

    def _add_profile(self, course: Course) -> None:
        steps, sizes, shares = course.steps, course.sizes, course.shares
        self._shares.total += WHOLE
        for step, (before, after) in zip(steps, pairwise([WHOLE, *shares]), strict=False):
            if after < before:
                self._shares.lost[step] += before - after
        self._shares.censored[steps[len(shares) - 1]] += shares[-1]
        for step, (before, after) in zip(steps, pairwise([0, *sizes]), strict=True):
            self._growth[step] += after - before
        self._begun[steps[0]] += 1
        self._ended[steps[-1]] += 1
        self._final_sizes[steps[-1]] += sizes[-1]

    def _with_profile(self, points: list[Point]) -> Iterator[Point]:
        """Between an agent's steps, its context counts as it last was."""
        runs = tokens = 0
        shares = self._shares.over([point.step for point in points])
        for point, (at_risk, share) in zip(points, shares, strict=True):
            if share and not at_risk:
                return
            runs, tokens = runs + self._begun[point.step], tokens + self._growth[point.step]
            yield ProfilePoint(
                step=point.step,
                retention=share,
                at_risk=point.at_risk,
                lost=point.lost,
                censored=point.censored,
                intact=point.retention,
                runs=runs,
                context_tokens=round(tokens / max(1, runs)),
            )
            runs, tokens = runs - self._ended[point.step], tokens - self._final_sizes[point.step]


def summary_of(rows: list[FleetRow], curve: list[Point]) -> Summary:
    outcomes = Counter(row.outcome for row in rows)
    holders = sum(row.first_step is not None for row in rows)

    def first_step_at(level: float) -> int | None:
        return next((point.step for point in curve if _without_loss(point) <= level), None)

    return Summary(
        runs=len(rows),
        lost=outcomes["lost"],
        kept=outcomes["kept"],
        unsure=outcomes["unsure"],
        unknown=outcomes["unknown"],
        never=outcomes["never"],
        kept_share=round(outcomes["kept"] / holders, _DIGITS) if holders else None,
        lower_quartile_step=first_step_at(0.75),
        median_step=first_step_at(0.5),
        upper_quartile_step=first_step_at(0.25),
        last_step=curve[-1].step if curve else None,
        final_retention=curve[-1].retention if curve else None,
        mean_retention=mean_retention(curve, curve[-1].step) if curve else None,
    )


def mean_retention(curve: list[Point], last_step: int) -> float:
    """The area under the curve up to a step, as a share of the most that it could be."""
    points = [point for point in curve if point.step <= last_step] or curve[:1]
    ends = [*(point.step for point in points[1:]), max(last_step, points[-1].step) + 1]
    area = sum(point.retention * (end - point.step) for point, end in zip(points, ends, strict=True))
    return round(area / (ends[-1] - points[0].step), _DIGITS)


def _without_loss(point: Point) -> float:
    return point.intact if isinstance(point, ProfilePoint) else point.retention
