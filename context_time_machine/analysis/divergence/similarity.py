"""The share of their words that two texts or contexts have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

from context_time_machine.analysis.divergence.run import ComparedStep, ContextElement


def words_of(messages: Iterable[ContextElement]) -> Counter[str]:
    words: Counter[str] = Counter()
    for message in messages:
        words.update(message.words)
    return words


def shared(a: Counter[str], b: Counter[str]) -> float:
    total = a.total() + b.total()
    return 2 * sum(min(a[word], b[word]) for word in a.keys() & b.keys()) / total if total else 1.0


class RunningSimilarity:
    """`shared` for two whole contexts, at the cost of only what changed since it was last asked for."""

    def __init__(self) -> None:
        self._at: list[ComparedStep | None] = [None, None]
        # By message: the copies that each side has gained and that are not yet in the sums.
        self._pending: defaultdict[ContextElement, list[int]] = defaultdict(lambda: [0, 0])
        # By word's number: how many more A has than B.
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._balance = np.zeros(0, np.int64)
        self._unmatched = self._total = 0
        # Of the messages that one side has more copies of: that surplus, and their words' numbers and counts.
        self._uneven: dict[ContextElement, tuple[int, NDArray[np.int32]]] = {}
        self._sizes: dict[ContextElement, int] = {}

    def move_to(self, pair: tuple[ComparedStep, ComparedStep]) -> None:
        for side, step in enumerate(pair):
            for said, change in _changes(self._at[side], step):
                self._pending[said][side] += change
            self._at[side] = step

    def similarity(self) -> float:
        for said, (ours, theirs) in self._pending.items():
            if ours != theirs:
                self._add_surplus(said, ours - theirs)
            if ours + theirs:
                if said not in self._sizes:
                    self._sizes[said] = said.words.total()
                self._total += (ours + theirs) * self._sizes[said]
        self._pending.clear()
        return 1 - self._unmatched / self._total if self._total else 1.0

    def _add_surplus(self, said: ContextElement, change: int) -> None:
        surplus, words = self._uneven.pop(said) if said in self._uneven else (0, self._numbered(said.words))
        if surplus + change:
            self._uneven[said] = surplus + change, words
        numbers, counts = words
        before = self._balance[numbers]
        self._balance[numbers] = after = before + change * counts.astype(np.int64)
        self._unmatched += int((abs(after) - abs(before)).sum())

    def _numbered(self, words: Counter[str]) -> NDArray[np.int32]:
        numbered = np.array([list(map(self._numbers.__getitem__, words)), list(words.values())], np.int32)
        if len(self._numbers) > len(self._balance):
            self._balance = np.pad(self._balance, (0, len(self._numbers)))
        return numbered


def _changes(old: ComparedStep | None, new: ComparedStep) -> Iterable[tuple[ContextElement, int]]:
    if new.previous is old:
        return [*((said, 1) for said in new.fresh), *((said, -1) for said in new.lost)]
    changes = Counter(new.messages)
    changes.subtract(old.messages if old else ())
    return [change for change in changes.items() if change[1]]
