"""Follow messages from one request to the next, though trimming shifts their positions."""

from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

from context_time_machine.providers.editing.dialect import Entry


class Mark(NamedTuple):
    """What a message is known by: what it says, and the tool calls that it makes or answers."""

    key: int
    calls: tuple[str, ...]


def marks_of(entries: list[Entry]) -> list[Mark]:
    return [
        Mark(
            entry.key,
            (f"result {entry.answers}",) if entry.answers else tuple(call.id for call in entry.calls),
        )
        for entry in entries
    ]


def follow(old: list[Mark], new: list[Mark]) -> dict[int, int]:
    """Positions in `old` to positions in `new`, for the messages that are in both."""
    if new[: len(old)] == old:
        return {position: position for position in range(len(old))}
    pairs: dict[int, int] = {}
    copies = Counter(old)
    for a, b, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        # One "ok" on its own could be any of them, unless it has stayed at the start.
        if size > 1 or (size and (copies[old[a]] == 1 or a == b == 0)):
            pairs.update(zip(range(a, a + size), range(b, b + size), strict=True))
    # An agent may shorten an old result, or move a message.
    taken = set(pairs.values())
    free = {mark.calls or mark: b for b, mark in reversed(list(enumerate(new))) if b not in taken}
    names = Counter(mark.calls or mark for mark in old)
    for a, mark in enumerate(old):
        name = mark.calls or mark
        if a not in pairs and name in free and names[name] == 1 and (mark.calls or free[name] < len(new) - 1):
            pairs[a] = free.pop(name)
    return pairs


def overlap(old: list[Mark], new: list[Mark]) -> float:
    ours, theirs = Counter(old), Counter(new)
    return (ours & theirs).total() / max(1, (ours | theirs).total())
