"""Find the last step from which a run can still succeed, when any one fork may mislead.

It keeps no state but what its samples tell it, so the same samples lead it down the same path again.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

from context_time_machine.replay.experiments.diagnose.belief import DropBelief
from context_time_machine.replay.experiments.sampling.statistics import PassCount, p_better

SEARCH = "search"

# The share of the prior that suspects may have, and the weight of "no fork passes" beside all the steps.
_SUSPECTS_SHARE, _NEVER = 0.5, 0.15
_SURE = 0.93
_MOST_FORKS, _MOST_CONFIRMATIONS = 110, 3
# So many forks from the first step must fail before it is said that none passes.
_FAILURES_FROM_THE_START = 8
# How often the recorded run is judged, how often if it passed once, and how many passes are no accident.
_FIRST_JUDGINGS, _ALL_JUDGINGS, _FLAKY = 3, 12, 3
# The samples of each side at each look, and the p-value above which the test is then given up.
_LOOKS = ((5, 0.9), (8, 0.6), (11, 0.4), (15, 0.25), (20, 0.12), (28, 0.05), (40, 0))
# For each look. Fisher's test is cautious, so all the looks of a test together err about once in 150.
_LEVEL = 0.005

# Takes so many more samples of each step, in a pool. None stands for the recorded run itself, judged again.
# A step gives no samples once it cannot be forked.
ForkFrom = Callable[[Sequence[int | None], int, str], list[PassCount]]


class Contrast(NamedTuple):
    better: PassCount
    worse: PassCount
    p_value: float

    @property
    def holds(self) -> bool:
        return self.p_value <= _LEVEL

    @property
    def is_close(self) -> bool:
        return not self.holds and self.p_value < 0.05


class Drop(NamedTuple):
    """Forks from `step` set against those from `following`, which is the next that can be forked."""

    step: int
    following: int | None
    pool: str
    contrast: Contrast


Ending = Literal["drop", "run_passes", "flaky_check", "never_passes", "no_drop", "no_forks"]


def contrast_of(sample: Callable[[int], Sequence[PassCount]], least: int = 0) -> Contrast:
    """A sequential test. `sample(n)` takes n fresh samples of each side, the likely winner first."""
    better = worse = PassCount()
    taken = 0
    for size, hopeless in _LOOKS:
        if (size := max(size, least)) > taken:
            more, taken = sample(size - taken), size
            better, worse = better.plus(more[0]), worse.plus(more[1])
            if not (more[0].samples and more[1].samples and _LEVEL < p_better(better, worse) <= hopeless):
                break
    return Contrast(better, worse, p_better(better, worse))


class Bisection:
    def __init__(
        self, calls: Mapping[int, int], suspicion: Mapping[int, float], fork: ForkFrom, least: int = 0
    ) -> None:
        """`calls` has each step that may be forked, in order, with what a fork from it is likely to take."""
        self._calls, self._fork, self._least = calls, fork, least
        self._steps = list(calls)
        suspected = sum(suspicion.get(step, 0) for step in calls)
        share = _SUSPECTS_SHARE * min(1, suspected) / (suspected or 1)
        even = (1 - share * suspected) / len(calls)
        self._prior = [_NEVER, *(even + share * suspicion.get(step, 0) for step in calls)]
        self.tallies: defaultdict[int | None, PassCount] = defaultdict(PassCount)
        self.drops: list[Drop] = []

    def run(self) -> Ending:
        """After "drop", the last of `drops` holds."""
        if self._sample(None, _FIRST_JUDGINGS).passes:
            self._sample(None, _ALL_JUDGINGS - _FIRST_JUDGINGS)
        # A confirmation that failed is not repeated before the search has learnt something more.
        may_confirm = True
        for forks in count():
            if ending := self._about_the_recorded_run():
                return ending
            if not self._steps:
                return "no_forks"
            belief = self._belief()
            place, is_last_chance = belief.likeliest, forks >= _MOST_FORKS
            is_sure = belief.chances[place] >= (0.5 if is_last_chance else _SURE)
            if is_sure and not place:
                if self.tallies[self._steps[0]].samples >= _FAILURES_FROM_THE_START:
                    return "never_passes"
                self._sample(self._steps[0], 1)
            elif is_sure and may_confirm:
                if self._confirm(place - 1).holds:
                    return "drop"
                if is_last_chance or len(self.drops) >= _MOST_CONFIRMATIONS:
                    break
                may_confirm = False
            elif is_last_chance:
                break
            else:
                # Starting a program is a cost too, so the cheapest fork is not taken for nearly free.
                overhead = self._calls[self._steps[0]] / 2
                costs = [self._calls[step] + overhead for step in self._steps]
                self._sample(self._steps[belief.best_point(costs)], 1)
                may_confirm = True
        return self._about_the_recorded_run() or "no_drop"

    def likely_range(self) -> tuple[int, int] | None:
        """The steps between which the drop most likely is, if some fork has passed."""
        if not any(self.tallies[step].passes for step in self._steps):
            return None
        belief = self._belief()
        first, last = (max(1, belief.quantile(share)) for share in (0.025, 0.975))
        following = self._steps[last] if last < len(self._steps) else None
        return self._steps[first - 1], max(step for step in self._calls if not following or step < following)

    def _belief(self) -> DropBelief:
        tried = ((point, self.tallies.get(step)) for point, step in enumerate(self._steps))
        return DropBelief(self._prior, {point: tally for point, tally in tried if tally})

    def _about_the_recorded_run(self) -> Ending | None:
        passes, samples = self.tallies[None]
        if passes and passes == samples:
            return "run_passes"
        return "flaky_check" if passes >= _FLAKY and 5 * passes >= samples else None

    def _sample(self, step: int | None, count: int) -> PassCount:
        return self._samples([step], count, SEARCH)[0]

    def _samples(self, steps: Sequence[int | None], count: int, pool: str) -> list[PassCount]:
        tallies = self._fork(steps, count, pool)
        for step, tally in zip(steps, tallies, strict=True):
            self.tallies[step] = self.tallies[step].plus(tally)
            if step is not None and not tally.samples:
                # A drop there can no longer be told from one at the step before.
                point = self._steps.index(step)
                self._prior[point] += self._prior.pop(point + 1)
                del self._steps[point]
        return tallies

    def _confirm(self, point: int) -> Contrast:
        step, following = self._steps[point], next(iter(self._steps[point + 1 : point + 2]), None)
        pool = f"confirmation {len(self.drops) + 1} at {step}"
        contrast = contrast_of(lambda count: self._samples([step, following], count, pool), self._least)
        self.drops.append(Drop(step, following, pool, contrast))
        return contrast
