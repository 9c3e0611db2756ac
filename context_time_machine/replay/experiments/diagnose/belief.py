"""Where the forks so far put the drop in the pass rate, and which fork would tell the most.

The model is one drop: forks pass at one rate up to some point, and at a lower one after it. Both are unknown.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from context_time_machine.replay.experiments.sampling.statistics import PassCount

_HARDLY_EVER = 0.005
_BEFORE = {0.12: 1, 0.25: 2, 0.4: 3, 0.55: 3, 0.7: 3, 0.85: 3, 0.98: 3}
_AFTER = {_HARDLY_EVER: 12, 0.06: 3, 0.15: 2, 0.3: 1.5, 0.5: 1}
_RATES = [
    (high, low, first * second)
    for high, first in _BEFORE.items()
    for low, second in _AFTER.items()
    if low <= 0.6 * high
]
_ALL_RATES = sum(weight for *_, weight in _RATES)
_QUANTILES = [at / 20 for at in range(1, 20)]


class _Stretch(NamedTuple):
    """Neighbouring places for the drop, which no fork so far tells apart."""

    start: int
    stop: int
    chance: float
    high: float
    low: float


class DropBelief:
    """Place k is "the first k points have the higher rate". So place 0 says that no fork passes."""

    def __init__(self, prior: Sequence[float], tallies: Mapping[int, PassCount]) -> None:
        """`prior` has a weight for each place, and `tallies` are by point."""
        self._below = below = [0.0, *accumulate(prior)]
        cuts = sorted({0, 1, len(prior), *(point + 1 for point in tallies)})
        total, before, found = sum_of(list(tallies.values())), PassCount(), []
        for start, stop in pairwise(cuts):
            before = before.plus(tallies.get(start - 1, PassCount()))
            after = PassCount(total.passes - before.passes, total.samples - before.samples)
            log, high, low = _fit(before, after) if start else (after.log_likelihood(_HARDLY_EVER), 0, 0)
            found.append(_Stretch(start, stop, log + math.log(below[stop] - below[start]), high, low))
        most = max(stretch.chance for stretch in found)
        whole = sum(math.exp(stretch.chance - most) for stretch in found)
        self._stretches = [one._replace(chance=math.exp(one.chance - most) / whole) for one in found]
        self.chances = [
            one.chance * prior[place] / (below[one.stop] - below[one.start])
            for one in self._stretches
            for place in range(one.start, one.stop)
        ]
        self._cumulative = list(accumulate(self.chances))

    @property
    def likeliest(self) -> int:
        return self.chances.index(max(self.chances))

    def quantile(self, share: float) -> int:
        return min(bisect_left(self._cumulative, share), len(self.chances) - 1)

    def best_point(self, costs: Sequence[float]) -> int:
        """The one whose next fork tells the most about the place, for its cost."""
        last = len(costs) - 1
        near = {self.quantile(share) - side for share in _QUANTILES for side in (0, 1)}
        points = sorted({0, last, *(min(max(point, 0), last) for point in near)})
        return max(points, key=lambda point: self._information(point) / costs[point])

    def _information(self, point: int) -> float:
        below, mean, noise = self._below, 0.0, 0.0
        for start, stop, chance, high, low in self._stretches:
            cut = min(max(point + 1, start), stop)
            later = (below[stop] - below[cut]) / (below[stop] - below[start])
            mean += chance * (later * high + (1 - later) * low)
            noise += chance * (later * _entropy(high) + (1 - later) * _entropy(low))
        return _entropy(mean) - noise


def sum_of(tallies: Sequence[PassCount]) -> PassCount:
    return PassCount(sum(tally.passes for tally in tallies), sum(tally.samples for tally in tallies))


def _fit(before: PassCount, after: PassCount) -> tuple[float, float, float]:
    """The log of the tallies' likelihood over all pairs of rates, and the two rates to expect."""
    logs = [before.log_likelihood(high) + after.log_likelihood(low) for high, low, _ in _RATES]
    most, whole, highs, lows = max(logs), 0.0, 0.0, 0.0
    for log, (high, low, weight) in zip(logs, _RATES, strict=True):
        share = weight * math.exp(log - most)
        whole, highs, lows = whole + share, highs + share * high, lows + share * low
    return most + math.log(whole / _ALL_RATES), highs / whole, lows / whole


def _entropy(chance: float) -> float:
    return -chance * math.log(chance) - (1 - chance) * math.log(1 - chance) if 0 < chance < 1 else 0.0
