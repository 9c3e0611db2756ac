"""The share of their words that two texts or contexts have in common."""

from collections import Counter
from collections.abc import Iterable, Iterator

from context_time_machine.analysis.divergence.run import Said, Step


def words_of(messages: Iterable[Said]) -> Counter[str]:
    words: Counter[str] = Counter()
    for each in messages:
        words.update(each.words)
    return words


def shared(a: Counter[str], b: Counter[str]) -> float:
    total = a.total() + b.total()
    return 2 * sum(min(a[word], b[word]) for word in a.keys() & b.keys()) / total if total else 1.0


def context_similarities(pairs: Iterable[tuple[Step, Step]]) -> Iterator[float]:
    """`shared` for the whole contexts, at the cost of only what changes from one pair to the next."""
    balance: Counter[str] = Counter()
    unmatched = total = 0
    at: list[Step | None] = [None, None]
    for pair in pairs:
        for side, step in enumerate(pair):
            for said, change in _changes(at[side], step):
                total += change * said.words.total()
                for word, count in said.words.items():
                    before = balance[word]
                    balance[word] = after = before + (-change if side else change) * count
                    unmatched += abs(after) - abs(before)
            at[side] = step
        yield 1 - unmatched / total if total else 1.0


def _changes(old: Step | None, new: Step) -> Iterable[tuple[Said, int]]:
    if new.previous is old:
        return [*((each, 1) for each in new.fresh), *((each, -1) for each in new.lost)]
    changes = Counter(new.messages)
    changes.subtract(old.messages if old else ())
    return [each for each in changes.items() if each[1]]
