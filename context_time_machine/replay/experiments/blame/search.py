"""Find the few changes that fix a reply, among many, when every answer may be wrong.

It first looks for any set that passes, then halves that set down, and then tests the rest afresh.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from context_time_machine.replay.experiments.sampling.statistics import USUALLY, PassCount, p_better

T = TypeVar("T")

_BATCH = 2
# The odds at which a set is taken for a fix, or dropped. A likely set is dropped more slowly.
_ACCEPT, _DROP_LIKELY, _DROP = math.log(150), -math.log(20), -math.log(8)
_MOST_SCREENED = 16
# The share of the control's failures that a fix is expected to mend, at the least.
_MENDED = 0.7
_MOST_FRAMING = 6
_SURE = 0.99
# The chance of a false accusation that the first confirmation may take at each of its two looks. Each
# later one has half as much, so that all of them together stay under 4%.
_FIRST_LEVEL = 0.01
_WORTH_MORE_SAMPLES = 0.3


class TooLarge(Exception):
    """A set cannot be sent, though its parts perhaps can."""


class Confirmation(NamedTuple, Generic[T]):
    changes: list[T]
    control: PassCount
    fixed: PassCount
    p_value: float
    holds: bool


class Search(Generic[T]):
    """`sample(changes, n)` takes n new samples; it raises TooLarge, or gives none if it cannot be sent.

    `compare(changes)` takes new samples of the control and of the changes.
    """

    def __init__(
        self,
        control: PassCount,
        sample: Callable[[list[T], int], PassCount],
        compare: Callable[[list[T]], tuple[PassCount, PassCount]],
    ) -> None:
        self._low, self._sample, self._compare = control.smoothed, sample, compare
        self._high = self._low + _MENDED * (1 - self._low)
        self._seen: defaultdict[frozenset[T], PassCount] = defaultdict(PassCount)
        self._level = _FIRST_LEVEL
        self.confirmations: list[Confirmation[T]] = []

    def run(self, likely: Sequence[list[T]], others: Sequence[list[T]]) -> Confirmation[T] | None:
        """The sets to try, in order. Changes that come earlier in a set are preferred."""
        waiting = [*((changes, _DROP_LIKELY) for changes in likely), *((other, _DROP) for other in others)]
        waiting.reverse()
        tried: set[frozenset[T]] = {frozenset()}
        while waiting:
            changes, drop_at = waiting.pop()
            if frozenset(changes) in tried:
                continue
            tried.add(frozenset(changes))
            try:
                # A slip in the narrowing shows in its confirmation, which then corrects a second pass.
                for _ in range(2):
                    culprits = self._passes(changes, drop_at) and self._narrowed(changes)
                    if not culprits:
                        break
                    if self._confirmed(culprits).holds:
                        return self.confirmations[-1]
            except TooLarge:
                waiting += [(half, drop_at) for half in _parts(changes, 2)][::-1]
        return None

    def _probe(self, changes: list[T], count: int = _BATCH) -> bool:
        """False if the set cannot be sent."""
        tally, key = self._sample(changes, count), frozenset(changes)
        self._seen[key] = self._seen[key].plus(tally)
        return tally.samples > 0

    def _passes(self, changes: list[T], drop_at: float) -> bool:
        """Wald's sequential test, between the control's rate and a fix's."""
        key = frozenset(changes)
        while True:
            tally = self._seen[key]
            odds = tally.log_likelihood(self._high) - tally.log_likelihood(self._low)
            if odds >= _ACCEPT or odds <= drop_at or tally.samples >= _MOST_SCREENED:
                return odds >= _ACCEPT / 2
            if not self._probe(changes, _BATCH + (not tally.samples and drop_at == _DROP_LIKELY)):
                return False

    def _narrowed(self, changes: list[T]) -> list[T] | None:
        """Each round finds the last change that is still needed, and leaves only those before it."""
        high = max(self._seen[frozenset(changes)].smoothed, self._high)
        found: list[T] = []
        while changes:
            needed = self._shortest_prefix(found, changes, high)
            if needed is None:
                return None
            if not needed:
                break
            found, changes = [changes[needed - 1], *found], changes[: needed - 1]
        for change in found[::-1]:
            rest = [other for other in found if other is not change]
            found = rest if rest and self._passes(rest, _DROP_LIKELY) else found
        return found

    def _shortest_prefix(self, found: list[T], changes: list[T], high: float) -> int | None:
        """How many of `changes`, from the first, must join `found` to pass. None if even all do not.

        Every probe halves the belief, not the list, so a wrong answer is outweighed instead of obeyed.
        """
        count = len(changes)
        # For each answer from 0 to all, and then for "none does".
        prior = [1.5 if found else 1e-300, *[1 / count] * count, 0.02]
        probed = {length: self._seen[frozenset([*found, *changes[:length]])] for length in (0, count)}
        for _ in range(12 + 4 * count.bit_length()):
            logs = [
                math.log(weight)
                + sum(
                    tally.log_likelihood(high if at >= answer else self._low) for at, tally in probed.items()
                )
                for answer, weight in enumerate(prior)
            ]
            most = max(logs)
            belief = [math.exp(log - most) for log in logs]
            best, total = logs.index(most), sum(belief)
            if 1 / total >= _SURE:
                break
            below = list(accumulate(belief))
            length = min(range(count + 1), key=lambda at: abs(below[at] - total / 2))
            if not self._probe([*found, *changes[:length]]):
                return None
            probed[length] = self._seen[frozenset([*found, *changes[:length]])]
        return best if best <= count else None

    def _confirmed(self, changes: list[T]) -> Confirmation[T]:
        control = fixed = PassCount()
        for _ in range(2):
            more = self._compare(changes)
            control, fixed = control.plus(more[0]), fixed.plus(more[1])
            p_value = p_better(fixed, control)
            if not self._level < p_value <= _WORTH_MORE_SAMPLES:
                break
        self._seen[frozenset(changes)] = self._seen[frozenset(changes)].plus(fixed)
        self.confirmations.append(Confirmation(changes, control, fixed, p_value, p_value <= self._level))
        self._level /= 2
        return self.confirmations[-1]


def control_is_unclear(control: PassCount) -> bool:
    """Every later test leans on the control's rate, so a middling one is worth a second round of samples."""
    return 0.25 < (control.rate or 0) < USUALLY


def sets_to_try(
    different: list[T], departed: list[T], frame: list[T], body: list[T]
) -> tuple[list[list[T]], list[list[T]]]:
    """Whole kinds first. Removing a whole kind may take away what a good reply needs, so parts come next.

    `frame` removes the messages that are most likely needed, and `body` the others.
    """
    others = [
        *_parts(body, 2),
        *([change] for change in frame[::-1][:_MOST_FRAMING]),
        departed + body,
        frame + body,
        *_separations(different),
        *_parts(departed, 2),
        *_parts(body, 4),
        *_separations(body),
        *_parts(body, 8),
    ]
    return [different, departed, body], others


def _parts(changes: list[T], count: int) -> list[list[T]]:
    cuts = [len(changes) * index // count for index in range(count + 1)]
    return [changes[cuts[index] : cuts[index + 1]] for index in range(count) if cuts[index] < cuts[index + 1]]


def _separations(changes: list[T]) -> Iterator[list[T]]:
    """For any two changes, a set that has the one without the other: two sets for each halving."""
    for bit in reversed(range(max(0, len(changes) - 1).bit_length())):
        for side in (1, 0):
            yield [change for at, change in enumerate(changes) if at >> bit & 1 == side]
