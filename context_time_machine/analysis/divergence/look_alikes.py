"""Pair the contexts of two runs by their words, without weighing each against all the others."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from context_time_machine.analysis.divergence.run import ContextElement
from context_time_machine.analysis.divergence.similarity import shared, words_of

_LEAST_SHARED = 0.5
# A context is weighed against so many on each side of its own place, and so many that share a rare trait.
_REACH = 8
# A round is worth repeating while it pairs this share, which also keeps all rounds together linear.
_LEAST_PROGRESS = 0.1


class _Context(NamedTuple):
    name: str
    words: Counter[str]
    message_keys: list[int]

    @property
    def traits(self) -> list[str | int]:
        return [*self.message_keys, *self.words]


def pair_look_alikes(
    ours: Mapping[str, Sequence[ContextElement]], theirs: Mapping[str, Sequence[ContextElement]]
) -> dict[str, str]:
    """Our names to theirs, the most alike first. Both are given in the order of their runs."""
    if not (ours and theirs):
        return {}
    left, right = (
        [
            _Context(name, words_of(messages), list(dict.fromkeys(said.key for said in messages)))
            for name, messages in side.items()
        ]
        for side in (ours, theirs)
    )
    pairs: dict[str, str] = {}
    while left and right:
        found = _one_round(left, right)
        pairs |= found
        if len(found) < _LEAST_PROGRESS * max(len(left), len(right)):
            break
        partners = set(found.values())
        left = [context for context in left if context.name not in found]
        right = [context for context in right if context.name not in partners]
    return pairs


def _one_round(ours: list[_Context], theirs: list[_Context]) -> dict[str, str]:
    holders: defaultdict[str | int, list[int]] = defaultdict(list)
    for place, context in enumerate(theirs):
        for trait in context.traits:
            holders[trait].append(place)
    weighed = [
        (-likeness, place, other)
        for place, context in enumerate(ours)
        for other in _candidates(context, place, holders, len(theirs))
        if (likeness := shared(context.words, theirs[other].words)) >= _LEAST_SHARED
    ]
    pairs: dict[str, str] = {}
    taken: set[int] = set()
    for _, place, other in sorted(weighed):
        if ours[place].name not in pairs and other not in taken:
            pairs[ours[place].name] = theirs[other].name
            taken.add(other)
    return pairs


def _candidates(
    context: _Context, place: int, holders: Mapping[str | int, list[int]], count: int
) -> set[int]:
    """Calls in a batch may start in any order, so a rare word or message points further than a place does."""
    found: set[int] = set()
    for places in sorted(filter(None, map(holders.get, context.traits)), key=len):
        found.update(_around(place, places))
        if len(found) >= _REACH:
            break
    return found.union(_around(place, range(count)))


def _around(place: int, places: Sequence[int]) -> Iterable[int]:
    start = max(0, min(bisect_left(places, place) - _REACH, len(places) - 2 * _REACH))
    return places[start : start + 2 * _REACH]
