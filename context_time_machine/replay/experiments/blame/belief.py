"""What the replies so far say about one set of changes: whether it passes, and which of them it needs.

The needed changes are sought from the last to the first. With those `found` so far, the question is how long
a prefix of the set must join them. Every probe halves the belief about that, not the list, so a wrong reply
is outweighed instead of obeyed. If nothing fits after a change was found, that counts against the change.
"""

import math
from collections import defaultdict
from functools import reduce
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from context_time_machine.replay.experiments.sampling.statistics import PassCount

# How often an unfixed request may pass, and the share of its failures that a fix may mend, with their priors.
_UNFIXED = {0.03: 0.5, 0.15: 0.38, 0.4: 0.09, 0.65: 0.03}
_MENDED = {0.45: 0.2, 0.82: 0.8}
# The chance that one more change is needed, beside those found.
_ANOTHER = 0.2
_SURE = 0.85
# A confirmation shows that a set works, but not that each of its changes is needed. This bounds that doubt.
_SPARE = 0.002

_Found = tuple[int, ...]


class _Rates(NamedTuple):
    """How often a request passes without the needed changes, and with them."""

    low: float
    high: float


# The logarithm of the prior of each pair of rates.
_RATES = {
    _Rates(low, low + mended * (1 - low)): math.log(one * other)
    for low, one in _UNFIXED.items()
    for mended, other in _MENDED.items()
}


class Probe(NamedTuple):
    """The first `length` changes of the set, and those at the later places `found`."""

    found: _Found
    length: int


class SetBelief:
    def __init__(self, size: int) -> None:
        self.whole = Probe((), size)
        self._seen: defaultdict[Probe, PassCount] = defaultdict(PassCount)
        self._cache: dict[tuple[_Found, _Rates], list[float]] = {}

    def learn(self, probe: Probe, tally: PassCount) -> None:
        self._seen[probe] = self._seen[probe].plus(tally)
        self._cache.clear()

    @property
    def is_worn_out(self) -> bool:
        """Replies that fit none of the rates might otherwise be sampled for ever."""
        samples = sum(tally.samples for tally in self._seen.values())
        return self._seen[self.whole].samples >= 20 or samples >= 60 + 20 * self.whole.length.bit_length()

    def support(self, control: PassCount) -> float:
        """How much likelier the replies are if the set passes than if it is like the control."""
        log = _log_sum(self._if_it_passes(control)) - _log_sum(self._if_it_is_useless(control))
        return math.exp(min(100, log))

    def next_probe(self, control: PassCount) -> tuple[Probe, bool]:
        """What to sample next, and whether that is the answer, ready to be confirmed."""
        weights = _normalised(self._if_it_passes(control))
        found: _Found = ()
        doubtful = None
        while True:
            each = [_normalised(self._log_weights(found, rates)) for rates in _RATES]
            shares = [sum(map(mul, weights, column)) for column in zip(*each, strict=True)]
            best, below = shares.index(max(shares)), list(accumulate(shares))
            is_open = self._samples_at(found) < 20 + 4 * len(shares).bit_length()
            if shares[best] < _SURE and is_open:
                length = min(range(not found, len(shares) - 1), key=lambda at: abs(below[at] - 0.5))
                return Probe(found, length), False
            if not best:
                return (doubtful, False) if doubtful and len(found) > 1 else (Probe(found, 0), True)
            if below[best - 1] > _SPARE and is_open:
                doubtful = Probe(found, best - 1)
            found += (best - 1,)

    def _samples_at(self, found: _Found) -> int:
        return sum(tally.samples for probe, tally in self._seen.items() if probe.found == found)

    def _if_it_is_useless(self, control: PassCount) -> list[float]:
        every = reduce(PassCount.plus, self._seen.values(), control)
        return [prior + every.log_likelihood(rates.low) for rates, prior in _RATES.items()]

    def _if_it_passes(self, control: PassCount) -> list[float]:
        pairs = zip(_RATES, self._if_it_is_useless(control), strict=True)
        return [useless + _log_sum(self._log_weights((), rates)) for rates, useless in pairs]

    def _log_weights(self, found: _Found, rates: _Rates) -> list[float]:
        """For each length: its prior, times how much better than a useless set it explains the replies."""
        if (found, rates) in self._cache:
            return self._cache[found, rates]
        count = found[-1] if found else self.whole.length
        evidence, followed = [0.0] * (count + 1), set[int]()
        for probe, tally in self._seen.items():
            earlier = [place for place in probe.found if place < count]
            # To weigh every part of what was found would take for ever, so at most one change is left out.
            spare = len(probe.found) - len(earlier) - len(found)
            if spare <= 1 and set(found) <= set(probe.found):
                evidence[probe.length] += tally.log_likelihood(rates.high) - tally.log_likelihood(rates.low)
                followed.update(earlier[: 2 - spare])
        # A probe passes if it is at least as long as the answer.
        logs = list(accumulate(reversed(evidence)))[::-1]
        for place in followed:
            logs[place + 1] += _log_sum(self._log_weights((*found, place), rates))
        another = 1 if not found else _ANOTHER if count else 0
        each = math.log(another / count) if count else 0
        alone = logs[0] + math.log(1 - another) if found else -math.inf
        self._cache[found, rates] = [alone, *(log + each for log in logs[1:])]
        return self._cache[found, rates]


def _log_sum(logs: list[float]) -> float:
    most = max(logs)
    return most + math.log(sum([math.exp(log - most) for log in logs]))


def _normalised(logs: list[float]) -> list[float]:
    total = _log_sum(logs)
    return [math.exp(log - total) for log in logs]
