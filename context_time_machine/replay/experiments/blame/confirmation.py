"""Test a set of changes against the unchanged request, so that a useless one is seldom confirmed.

The samples of the changes are new. Those of the control are shared by all tests, and began before the search.
That is sound because a useless set passes no more often than the control, whichever set was chosen and why.
So each look at each test errs no more often than its level, and all the levels add up to under 4%.
"""

from typing import Generic, NamedTuple, Protocol, TypeVar

from context_time_machine.replay.experiments.sampling.statistics import USUALLY, PassCount, p_better

T = TypeVar("T")

# With fewer, not even a perfect result could be confirmed.
_FEWEST_SAMPLES = 5
_LOOKS = (5, 8, 12, 24)
_FALSE_ACCUSATIONS = 0.04
# The share of the remaining chance of a false accusation that each test takes.
_SHARE = 0.6
_WORTH_MORE_SAMPLES = 0.3
_SELDOM = 0.4


class Trials(Protocol[T]):
    def sample_control(self, count: int) -> PassCount:
        """So many more samples of the unchanged request."""

    def sample(self, changes: list[T]) -> PassCount:
        """One more sample, or none if the set cannot be sent. Raises TooLarge."""

    def sample_afresh(self, changes: list[T], count: int) -> PassCount:
        """So many samples that the search has not seen."""


class Confirmation(NamedTuple, Generic[T]):
    changes: list[T]
    control: PassCount
    fixed: PassCount
    p_value: float
    holds: bool


def looks_for(samples: int | None) -> tuple[int, ...]:
    """How many samples each side has, each time that the two are compared."""
    if samples is None:
        return _LOOKS
    first = max(_FEWEST_SAMPLES, samples)
    return first, 2 * first


class Confirmer(Generic[T]):
    def __init__(self, trials: Trials[T], samples: int | None) -> None:
        self._trials, self._looks = trials, looks_for(samples)
        # A few lucky replies must not end the search, unless the user asked for so few.
        self._enough_to_pass = self._looks[0 if samples else 1]
        self._unspent = _FALSE_ACCUSATIONS
        self.control = PassCount()
        self.confirmations: list[Confirmation[T]] = []

    def control_passes(self) -> bool:
        """Every later test leans on the control's rate, so a middling one is worth more samples."""
        for look in self._looks:
            rate = self._control_with(look).rate or 0
            if rate < _SELDOM or (rate >= USUALLY and look >= self._enough_to_pass):
                break
        return rate >= USUALLY

    def test(self, changes: list[T]) -> Confirmation[T]:
        level = _SHARE * self._unspent / len(self._looks)
        self._unspent *= 1 - _SHARE
        fixed, p_value = PassCount(), 1.0
        for look in [look for look in self._looks if look >= self.control.samples]:
            fixed = fixed.plus(self._trials.sample_afresh(changes, look - fixed.samples))
            is_whole = fixed.samples == look == self._control_with(look).samples
            p_value = p_better(fixed, self.control) if is_whole else 1.0
            if not level < p_value <= _WORTH_MORE_SAMPLES:
                break
        self.confirmations.append(Confirmation(changes, self.control, fixed, p_value, p_value <= level))
        # The search was misled, perhaps by a control that looked worse than it is.
        if p_value > level and (later := [look for look in self._looks[:-1] if look > self.control.samples]):
            self._control_with(later[0])
        return self.confirmations[-1]

    def _control_with(self, samples: int) -> PassCount:
        self.control = self.control.plus(self._trials.sample_control(samples - self.control.samples))
        return self.control
