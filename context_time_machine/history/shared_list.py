"""A context's messages as slices of lists that steps share, so that a step costs what is new in it."""

import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, repeat
from typing import Any, Generic, TypeVar, overload

T = TypeVar("T")
V = TypeVar("V")

# A shorter stretch is copied rather than referred to, and a shared list with more spans is copied whole.
_LONG_STRETCH, _MOST_SPANS = 8, 24

_lock = threading.RLock()


class Segment(Generic[T]):
    """A list that is only appended to, with what has been worked out for its items."""

    __slots__ = ("_columns", "_sums", "items")

    def __init__(self, items: list[T]) -> None:
        self.items = items
        self._columns: dict[Callable[[T], Any], list[Any]] = {}
        self._sums: dict[Callable[[T], float], tuple[int, array[float]]] = {}

    def column(self, read: Callable[[T], V], start: int, stop: int) -> list[V]:
        with _lock:
            values = self._columns.setdefault(read, [])
            values += map(read, self.items[len(values) : stop])
        return values[start:stop]

    def sums(self, measure: Callable[[T], float], start: int, stop: int) -> "tuple[int, array[float]]":
        """Running sums that cover the span, after the index that they begin at. No other item is measured."""
        first, sums = self._sums.get(measure) or (-1, array("d"))
        if not first <= start < first + len(sums):
            first, sums = self._sums[measure] = start, array("d", [0])
        if (done := len(sums)) <= stop - first:
            # Outside the lock, since a measure may have a vocabulary to load.
            values = map(measure, self.items[first + done - 1 : stop])
            more = array("d", accumulate(values, initial=sums[done - 1]))
            with _lock:
                sums.extend(more[len(sums) - done + 1 :])
        return first, sums


Span = tuple[Segment[T], int, int]


class SharedList(Sequence[T]):
    """Never changed once made. A slice of it is a shared list too."""

    __slots__ = ("_length", "spans")

    def __init__(self, spans: Iterable[Span[T]] = ()) -> None:
        self.spans = tuple(spans)
        length = 0
        for _, start, stop in self.spans:
            length += stop - start
        self._length = length

    @staticmethod
    def of(items: Sequence[V]) -> "SharedList[V]":
        if isinstance(items, SharedList):
            return items
        return SharedList([(Segment(list(items)), 0, len(items))] if items else ())

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(
            map(segment.items.__getitem__, range(start, stop)) for segment, start, stop in self.spans
        )

    def __reversed__(self) -> Iterator[T]:
        return chain.from_iterable(
            map(segment.items.__getitem__, reversed(range(start, stop)))
            for segment, start, stop in reversed(self.spans)
        )

    def __add__(self, other: "SharedList[T]") -> "SharedList[T]":
        return SharedList(self.spans + other.spans) if self.spans and other.spans else self or other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SharedList) and len(self) == len(other) and self.begins_with(other)

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> "SharedList[T]": ...
    def __getitem__(self, at: int | slice) -> "T | SharedList[T]":
        if not isinstance(at, slice):
            segment, index, _ = self._span_from(at + self._length if at < 0 else at)
            return segment.items[index]
        first, last, stride = at.indices(self._length)
        assert stride == 1
        spans = []
        for segment, start, stop in self.spans:
            if (begin := max(first, 0)) < (end := min(last, stop - start)):
                spans.append((segment, start + begin, start + end))
            first, last = first - stop + start, last - stop + start
        return SharedList(spans)

    def to_list(self) -> list[T]:
        return _joined(segment.items[start:stop] for segment, start, stop in self.spans)

    def column(self, read: Callable[[T], V]) -> list[V]:
        """`read` of each item. Results are kept by the function, so give the same one each time."""
        return _joined(segment.column(read, start, stop) for segment, start, stop in self.spans)

    def total(self, measure: Callable[[T], float]) -> float:
        """The sum of `measure`, which is never negative, and is kept as for `column`."""
        total = 0.0
        for segment, start, stop in self.spans:
            first, sums = segment.sums(measure, start, stop)
            total += sums[stop - first] - sums[start - first]
        return total

    def last(self, is_wanted: Callable[[T], bool]) -> int | None:
        """The position of the last such item."""
        end = self._length
        for segment, start, stop in reversed(self.spans):
            first, sums = segment.sums(is_wanted, start, stop)
            if (after := first + bisect_left(sums, sums[stop - first])) > start:
                return end - (stop - after) - 1
            end -= stop - start
        return None

    def selected(self, positions: list[int]) -> "SharedList[T]":
        """`positions` ascend. Those that are unbroken at either end are not copied."""
        if not positions:
            return SharedList()

        def skipped(at: int) -> int:
            return positions[at] - at

        every = range(len(positions))
        head = bisect_right(every, skipped(0), key=skipped)
        tail = max(head, bisect_left(every, skipped(every[-1]), key=skipped))
        shared_list = self[positions[0] : positions[0] + head]
        if head < tail:
            items = self.spans[0][0].items if self._is_one_list() else self.to_list()
            shared_list += SharedList.of(list(map(items.__getitem__, positions[head:tail])))
        return (
            shared_list + self[positions[tail] : positions[-1] + 1] if tail < len(positions) else shared_list
        )

    def position_of(self, item: T, after: int) -> int | None:
        """Its first from `after` on."""
        done = 0
        for segment, start, stop in self.spans:
            if after < done + stop - start:
                with suppress(ValueError):
                    return done + segment.items.index(item, start + max(0, after - done), stop) - start
            done += stop - start
        return None

    def begins_with(self, other: "SharedList[T]") -> bool:
        return len(other) <= len(self) and self.agreement(other) == len(other)

    def agreement(self, other: "SharedList[T]", ours: int = 0, theirs: int = 0) -> int:
        """For how many items the two are the same, from these positions on."""
        done = 0
        while ours + done < self._length and theirs + done < other._length:
            (one, a, a_end), (another, b, b_end) = (
                self._span_from(ours + done),
                other._span_from(theirs + done),
            )
            most = min(a_end - a, b_end - b)
            same = most if one is another and a == b else common_length(one.items, a, another.items, b, most)
            done += same
            if same < most:
                break
        return done

    def _is_one_list(self) -> bool:
        return len(self.spans) == 1 and self.spans[0][1] == 0

    def _span_from(self, position: int) -> Span[T]:
        for segment, start, stop in self.spans if position >= 0 else ():
            if position < stop - start:
                return segment, start + position, stop
            position -= stop - start
        raise IndexError("the position is outside the list")


_EMPTY = SharedList[Any]()


class SharedListBuilder(Generic[T]):
    """Makes shared lists, out of the segments of its earlier ones wherever it can."""

    def __init__(self) -> None:
        # How many items its segments have been given.
        self.stored_items = 0
        self._places: dict[T, tuple[Segment[T], int]] = {}

    def shared_list(self, items: list[T], after: SharedList[T] | None = None) -> SharedList[T]:
        spans, at = list(after.spans) if after else [], 0
        with _lock:
            while at < len(items) and len(spans) <= _MOST_SPANS:
                at += self._take(spans, items, at)
            if len(spans) <= _MOST_SPANS:
                return SharedList(spans) if spans else _EMPTY
            whole = Segment(SharedList(spans).to_list() + items[at:])
            self._places.update(zip(whole.items, zip(repeat(whole), range(len(whole.items))), strict=True))
            self.stored_items += len(whole.items)
            return SharedList([(whole, 0, len(whole.items))])

    def _take(self, spans: list[Span[T]], items: list[T], at: int) -> int:
        """Adds some of the items from `at` on to the spans, and says how many."""
        item, is_at_tip = items[at], False
        if spans:
            segment, start, stop = spans[-1]
            is_at_tip = stop == len(segment.items)
            if not is_at_tip and (same := common_length(segment.items, stop, items, at)):
                spans[-1] = segment, start, stop + same
                return same
        if place := self._places.get(item):
            same = common_length(place[0].items, place[1], items, at)
            if same >= _LONG_STRETCH or not is_at_tip:
                spans.append((*place, place[1] + same))
                return same
        segment, start, stop = spans.pop() if is_at_tip else (Segment([]), 0, 0)
        segment.items.append(item)
        self._places[item] = segment, stop
        self.stored_items += 1
        spans.append((segment, start, stop + 1))
        return 1


def common_length(one: list[V], a: int, other: list[V], b: int, most: int | None = None) -> int:
    """How many items are equal from `a` and `b` on. It compares slices, which takes no Python loop."""
    most = min(len(one) - a, len(other) - b) if most is None else most
    done, reach = 0, 1
    while done < most:
        end = min(most, done + reach)
        if one[a + done : a + end] == other[b + done : b + end]:
            done, reach = end, 8 * reach
        else:
            most, reach = end - 1, max(1, (end - done) // 8)
    return done


def _joined(pieces: Iterator[list[V]]) -> list[V]:
    whole = next(pieces, [])
    for piece in pieces:
        whole += piece
    return whole
