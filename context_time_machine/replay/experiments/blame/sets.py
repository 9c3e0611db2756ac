"""The sets of changes that a search tries, and how likely each is to fix the reply."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_MOST_REPAIRS, _MOST_FRAMING = 6, 6
_SHUFFLES, _PARTS_OF_A_SHUFFLE = 3, 5


class Guess(NamedTuple, Generic[T]):
    """Changes that come earlier in the set are preferred. `odds` are those that it passes."""

    changes: list[T]
    odds: float


@dataclass(frozen=True, kw_only=True)
class Candidates(Generic[T]):
    # Each is a whole fix that somebody has proposed.
    repairs: list[T] = field(default_factory=list)
    different: list[T] = field(default_factory=list)
    departed: list[T] = field(default_factory=list)
    elsewhere: list[T] = field(default_factory=list)
    # `frame` removes the messages that are most likely needed, and `body` the others.
    frame: list[T] = field(default_factory=list)
    body: list[T] = field(default_factory=list)


def guesses_among(among: Candidates[T]) -> list[Guess[T]]:
    """Whole kinds first. Changing a whole kind may spoil what a good reply needs, so parts come next."""
    different, departed, elsewhere, body = among.different, among.departed, among.elsewhere, among.body
    apart = list(_separations(body))
    tiers: list[tuple[float, Sequence[list[T]]]] = [
        (0.6, [[repair] for repair in among.repairs[:_MOST_REPAIRS]]),
        (0.5, [different, departed, elsewhere]),
        (0.35, [body]),
        (0.25, apart[:4]),
        (0.2, [*apart[4:6], departed + elsewhere + body]),
        (0.08, [*([change] for change in among.frame[::-1][:_MOST_FRAMING]), *apart[6:10]]),
        (0.04, [departed + elsewhere, among.frame + body, *_separations(different), *parts_of(body, 4)]),
        (0.03, [*parts_of(departed, 2), *parts_of(elsewhere, 2), *apart[10:]]),
        (0.02, [*parts_of(elsewhere, 4), *parts_of(body, 8), *_scattered(body)]),
    ]
    guesses: dict[frozenset[T], Guess[T]] = {}
    for odds, sets in tiers:
        for changes in filter(None, sets):
            guesses.setdefault(frozenset(changes), Guess(changes, odds))
    return list(guesses.values())


def parts_of(changes: list[T], count: int) -> list[list[T]]:
    cuts = [len(changes) * index // count for index in range(count + 1)]
    return [changes[cuts[index] : cuts[index + 1]] for index in range(count) if cuts[index] < cuts[index + 1]]


def _separations(changes: list[T]) -> Iterator[list[T]]:
    """For any two changes, a set that has the one without the other: two sets for each halving."""
    count = len(changes)
    for halvings in range(1, max(0, count - 1).bit_length() + 1):
        for side in (0, 1):
            yield [change for at, change in enumerate(changes) if (at * 2**halvings // count) % 2 == side]


def _scattered(changes: list[T]) -> Iterator[list[T]]:
    """Each shuffle is another chance to part one change from several. Its seed lets a search resume."""
    draw = random.Random(0).random
    for _ in range(_SHUFFLES):
        shuffled = sorted(range(len(changes)), key=lambda _: draw())
        for part in parts_of(shuffled, _PARTS_OF_A_SHUFFLE):
            yield [changes[at] for at in sorted(part)]
