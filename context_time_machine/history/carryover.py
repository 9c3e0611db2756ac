"""Which stretches of one context are still there in the next."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeVar

from context_time_machine.history.shared_list import SharedList

T = TypeVar("T")

# After so many items that the earlier context lacks, a set of its items costs less than more searching.
_MOST_SEARCHES = 4


class SharedStretch(NamedTuple):
    """Where it begins in the earlier context and in the later."""

    before: int
    after: int
    size: int


class Carryover(Mapping[int, int]):
    """Earlier positions to later ones, in order. Held as stretches, it is as small as the change."""

    __slots__ = ("_lengths", "stretches")

    def __init__(self, stretches: list[SharedStretch], before: int, after: int) -> None:
        """`before` and `after` are the contexts' lengths."""
        self.stretches = stretches
        self._lengths = before, after

    def __len__(self) -> int:
        return sum(stretch.size for stretch in self.stretches)

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(range(start, start + size) for start, _, size in self.stretches)

    def __getitem__(self, position: int) -> int:
        if at := bisect_right(self.stretches, position, key=itemgetter(0)):
            before, after, size = self.stretches[at - 1]
            if position < before + size:
                return position - before + after
        raise KeyError(position)

    def gaps(self) -> Iterator[tuple[range, range]]:
        """Between the stretches: the earlier positions that went, and the later ones that came."""
        done_before = done_after = 0
        for before, after, size in (*self.stretches, (*self._lengths, 0)):
            if before > done_before or after > done_after:
                yield range(done_before, before), range(done_after, after)
            done_before, done_after = before + size, after + size

    @property
    def gone(self) -> list[int]:
        return [position for gone, _ in self.gaps() for position in gone]

    @property
    def came(self) -> list[int]:
        return [position for _, came in self.gaps() for position in came]

    def reversed(self) -> "Carryover":
        """Later positions to earlier ones."""
        before, after = self._lengths
        return Carryover([SharedStretch(b, a, size) for a, b, size in self.stretches], after, before)

    def followed_by(self, rest: "Carryover") -> "Carryover":
        """For contexts that have these two parts."""
        before, after = self._lengths
        shifted = (SharedStretch(a + before, b + after, size) for a, b, size in rest.stretches)
        return Carryover([*self.stretches, *shifted], before + rest._lengths[0], after + rest._lengths[1])

    def update(self, entries: list[T], new: Callable[[int], T]) -> list[T]:
        """Turns one entry for each earlier position into one for each later. Returns those that went."""
        went: list[T] = []
        for gone, came in self.gaps():
            place = slice(came.start, came.start + len(gone))
            went += entries[place]
            entries[place] = map(new, came)
        return went


def carryover(before: SharedList[T], after: SharedList[T]) -> Carryover:
    """Of the very same items. It is quick and never wrong, but where items move or recur it may miss some."""
    stretches, a, b = [], 0, 0
    searches, earlier = 0, None
    while a < len(before) and b < len(after):
        if size := before.agreement(after, a, b):
            stretches.append(SharedStretch(a, b, size))
            a, b = a + size, b + size
        elif earlier is not None and after[b] not in earlier:
            b += 1
        elif (found := before.position_of(after[b], a)) is not None:
            a = found
        else:
            searches, b = searches + 1, b + 1
            if searches % _MOST_SEARCHES == 0:
                earlier = set(before[a:].to_list())
    return Carryover(stretches, len(before), len(after))
