"""Match the messages of two contexts, and the words of two texts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from rapidfuzz.distance import Indel, Prefix

from context_time_machine.analysis.contexts.messages import KEY, Message
from context_time_machine.history.carryover import Carryover, SharedStretch, carryover
from context_time_machine.history.shared_list import SharedList, common_length
from context_time_machine.providers.neutral import Role

_SIMILAR_ENOUGH = 0.5
_COMPARED_CHARACTERS = 4000


class Alignment(Carryover):
    """The messages that were kept or edited. `edits` are the pairs of positions whose messages differ."""

    def __init__(self, kept: list[SharedStretch], edits: dict[int, int], before: int, after: int) -> None:
        stretches = [
            *(each for each in kept if each.size),
            *(SharedStretch(*pair, 1) for pair in edits.items()),
        ]
        super().__init__(sorted(stretches), before, after)
        self.edits = edits

    def among(self, old: Carryover, new: Carryover) -> "Alignment":
        """For what is left of the two contexts, once `old` and `new` have each removed some messages."""
        edits = {old[a]: new[b] for a, b in self.edits.items() if a in old and b in new}
        pairs = _chained(_chained(old.reversed().stretches, self.stretches), new.stretches)
        kept = [pair for pair in pairs if pair.before not in edits]
        return Alignment(kept, edits, len(old), len(new))


def _chained(first: list[SharedStretch], second: list[SharedStretch]) -> list[SharedStretch]:
    """Where `first` and then `second` take each position."""
    found, at = [], 0
    for origin, middle, size in first:
        while at < len(second) and second[at].before < middle + size:
            before, after, length = second[at]
            start, stop = max(middle, before), min(middle + size, before + length)
            if start < stop:
                found.append(SharedStretch(origin + start - middle, after + start - before, stop - start))
            if before + length > middle + size:
                break
            at += 1
    return found


def align(before: Sequence[Message], after: Sequence[Message]) -> Alignment:
    before, after = SharedList.of(before), SharedList.of(after)
    lengths = len(before), len(after)
    if (shared := before.agreement(after)) == len(before):
        return Alignment([SharedStretch(0, 0, shared)], {}, *lengths)
    old, new = before.column(KEY), after.column(KEY)
    shared += common_length(old, shared, new, shared)
    # In a sliding window a repeated "ok" must stay with its own neighbours, so it is left to the
    # matcher, which takes the longest runs first.
    if shared and old[shared - 1] in old[shared:]:
        later = set(old[shared:])
        while shared and old[shared - 1] in later:
            shared -= 1
    kept = [SharedStretch(0, 0, shared)]
    if shared == len(old):
        return Alignment(kept, {}, *lengths)
    if (start := _slid_to(old, new, shared)) is not None:
        return Alignment([*kept, SharedStretch(start, shared, len(old) - start)], {}, *lengths)
    old_keys, new_keys = set(old), set(new)
    found = carryover(before, after)
    is_plain = (len(old_keys), len(new_keys)) == lengths and all(old[at] not in new_keys for at in found.gone)
    if not is_plain:
        found = Carryover([*kept, *_longest_first(old, new, shared)], *lengths)
    edits = {}
    for went, came in found.gaps():
        gone = [position for position in went if old[position] not in new_keys]
        come = [position for position in came if new[position] not in old_keys]
        edits.update(_edits(before, gone, after, come))
    return Alignment(found.stretches, edits, *lengths)


def _longest_first(old: list[int], new: list[int], shared: int) -> Iterator[SharedStretch]:
    """Slow, and needed only where messages recur or move."""
    for a, b, size in SequenceMatcher(None, old[shared:], new[shared:], autojunk=False).get_matching_blocks():
        yield SharedStretch(a + shared, b + shared, size)


def _slid_to(old: list[int], new: list[int], shared: int) -> int | None:
    """Where the window now starts, if it only slid. The matcher is quadratic in a message that recurs."""
    start, middle = shared - 1, (shared + len(old) + 1) // 2
    with suppress(ValueError):
        while shared < len(new):
            start = old.index(new[shared], start + 1, middle)
            if common_length(old, start, new, shared) == len(old) - start:
                return start
    return None


def _edits(
    before: SharedList[Message], gone: list[int], after: SharedList[Message], come: list[int]
) -> dict[int, int]:
    pairs = {}
    for position in gone:
        scores = [_likeness(before[position], after[other], position == other == 0) for other in come]
        if scores and max(scores) >= _SIMILAR_ENOUGH:
            best = scores.index(max(scores))
            pairs[position] = come[best]
            come = come[best + 1 :]
    return pairs


def _likeness(old: Message, new: Message, both_first: bool) -> float:
    """How likely it is that `new` is an edit of `old`."""
    if old.role is not new.role:
        # A fork must send a logged result that has no call as the user's.
        return float(old.is_tool_result and not old.call_ids and old.content == new.content)
    if old.call_ids and new.call_ids:
        return 1 if old.call_ids & new.call_ids else 0
    if both_first and old.role is Role.SYSTEM:
        return 1
    a, b = old.content[:_COMPARED_CHARACTERS], new.content[:_COMPARED_CHARACTERS]
    shorter = min(len(a), len(b))
    # Cutting a message short, or adding to it, leaves it the same message however much that is.
    if shorter >= 20 and Prefix.similarity(a, b) >= max(20, shorter / 2):
        return max(0.9, Indel.normalized_similarity(a.split(), b.split()))
    return Indel.normalized_similarity(_words(a), _words(b))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+" if " " in text else r"\w", text)
