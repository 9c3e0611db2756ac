"""Which message of one context is which of another. `diff`, the profile and forks all ask `follow`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from context_time_machine.history.carryover import Carryover, SharedStretch, carryover
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.messages import KEY, HistoryMessage
from context_time_machine.history.pairing import calls_in, exchange_at
from context_time_machine.history.shared_list import SharedList, common_length
from context_time_machine.history.similarity import is_cut_or_extended, text_similarity
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.neutral import Role

# Characters from which a message is unlikely to be said twice by chance.
DISTINCTIVE = 20
_SIMILAR_ENOUGH = 0.5

_Messages = SharedList[HistoryMessage]


class Alignment(Carryover):
    """The messages that were kept or edited, in order. `edits` are the pairs of positions that differ.

    `moves` are the messages that changed places. To the mapping itself, those went and came.
    """

    def __init__(self, kept: list[SharedStretch], edits: dict[int, int], before: int, after: int) -> None:
        stretches = [
            *(stretch for stretch in kept if stretch.size),
            *(SharedStretch(*pair, 1) for pair in edits.items()),
        ]
        super().__init__(sorted(stretches), before, after)
        self.edits = edits
        self.moves: dict[int, int] = {}
        # Set by `among`: the earlier positions whose messages were sent again, and then removed.
        self.removed_later: set[int] = set()

    def among(self, old: Carryover, new: Carryover) -> "Alignment":
        """For what is left of the two contexts, once `old` and `new` have each removed some messages."""
        edits, moves = (
            {old[a]: new[b] for a, b in pairs.items() if a in old and b in new}
            for pairs in (self.edits, self.moves)
        )
        pairs = _chained(_chained(old.reversed().stretches, self.stretches), new.stretches)
        left = Alignment([pair for pair in pairs if pair.before not in edits], edits, len(old), len(new))
        left.moves = moves
        origins = old.reversed()
        left.removed_later = {a for a in left.gone if origins[a] in self}
        return left


def follow(before: Sequence[HistoryMessage], after: Sequence[HistoryMessage]) -> Alignment:
    """From one step to a later one, where a message that looks like an old one may be the next."""
    before, after = SharedList.of(before), SharedList.of(after)
    pairs = align(before, after)
    if not pairs.edits and len(pairs) == len(before):
        return pairs
    edits = pairs.edits
    if _is_next_exchange(before, after, pairs):
        edits = {a: b for a, b in edits.items() if before[a].role is Role.SYSTEM}
    stretches = [
        _without_new_results(before, after, pairs, stretch)
        for stretch in pairs.stretches
        if stretch.before in edits or stretch.before not in pairs.edits
    ]
    edits = {a: b for a, b, size in stretches if size and a in edits}
    kept = [stretch for stretch in stretches if stretch.before not in edits]
    pairs = Alignment(kept, edits, len(before), len(after))
    pairs.moves = _moves(before, after, pairs)
    return pairs


def follow_entries(old: RequestHistory, new: RequestHistory) -> dict[int, int]:
    """`follow` for two requests: where each entry of `old` that was kept, changed or moved is in `new`."""
    pairs = follow(old.messages, new.messages)
    return {
        a - old.first: b - new.first
        for a, b in (*pairs.items(), *pairs.moves.items())
        if a >= old.first and b >= new.first
    }


def only_look_alike(old: HistoryMessage, new: HistoryMessage) -> bool:
    """Of a pair that `follow` gives: whether they could as well be two messages from one template."""
    return not (old.call_ids or old.spoken == new.spoken or is_cut_or_extended(old.spoken, new.spoken))


def align(before: Sequence[HistoryMessage], after: Sequence[HistoryMessage]) -> Alignment:
    """By content alone, as for two versions of one step."""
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


def _edits(before: _Messages, gone: list[int], after: _Messages, come: list[int]) -> dict[int, int]:
    # Tool calls and results pair only by their ids, which spares comparing every one with every other.
    with_id: defaultdict[str | None, list[int]] = defaultdict(list)
    for position in come if gone else ():
        for call_id in after[position].call_ids or [None]:
            with_id[call_id].append(position)
    pairs, latest = {}, -1
    for position in gone:
        ids = before[position].call_ids
        rivals = sorted({other for call_id in (*ids, None) for other in with_id[call_id]}) if ids else come
        scores = {other: _likeness(before, position, after, other) for other in rivals if other > latest}
        if scores and max(scores.values()) >= _SIMILAR_ENOUGH:
            pairs[position] = latest = max(scores, key=scores.__getitem__)
    return pairs


def _likeness(before: _Messages, a: int, after: _Messages, b: int) -> float:
    """How likely it is that the message at `b` is an edit of the one at `a`."""
    old, new = before[a], after[b]
    if old.role is not new.role:
        # A fork must send a logged result that has no call as the user's.
        return float(old.is_tool_result and not old.call_ids and old.content == new.content)
    if old.call_ids and new.call_ids:
        return float(bool(old.call_ids & new.call_ids) and not _is_another_call(old, after, b))
    if a == b == 0 and old.role is Role.SYSTEM:
        return 1
    return text_similarity(old.spoken, new.spoken, _SIMILAR_ENOUGH)


def _is_another_call(old: HistoryMessage, after: _Messages, position: int) -> bool:
    """Some servers give every call one id. An agent may shorten a call's arguments, but not its newest's."""
    earlier, later = (
        {(call.name, canonical_arguments(call.text)) for call in calls_in(message.utterance)}
        for message in (old, after[position])
    )
    if not (earlier and later) or earlier & later:
        return False
    is_same_tool = {name for name, _ in earlier} & {name for name, _ in later}
    return not is_same_tool or exchange_at(after, position).stop == len(after)


def _is_next_exchange(before: _Messages, after: _Messages, pairs: Alignment) -> bool:
    """If a window keeps no message and does not grow, look-alikes are the next exchange, not edits."""
    said = [a for a in pairs.edits if before[a].role is not Role.SYSTEM]
    if len(said) < 2 or len(after) > len(before) or any(before[a].call_ids for a in said):
        return False
    return all(a in pairs.edits or before[a].role is Role.SYSTEM for a in pairs)


def _without_new_results(
    before: _Messages, after: _Messages, pairs: Alignment, stretch: SharedStretch
) -> SharedStretch:
    """A result that answers another call is another result, whatever its id and its words."""
    a, b, size = stretch
    if not (before[a].is_tool_result and before[a].call_ids):
        return stretch
    old, new = exchange_at(before, a), exchange_at(after, b)
    if old.start == a or new.start == b or pairs.get(old.start) == new.start:
        return stretch
    if not _is_another_call(before[old.start], after, new.start):
        return stretch
    skipped = min(size, old.stop - a)
    return SharedStretch(a + skipped, b + skipped, size - skipped)


def _moves(before: _Messages, after: _Messages, pairs: Alignment) -> dict[int, int]:
    """A sliding window drops an "ok" as it gains another, so a message must be the only one of its kind."""
    arrived = {after[b].key: b for b in reversed(pairs.came)}
    found = {a: arrived[before[a].key] for a in pairs.gone if before[a].key in arrived}
    copies = Counter(before.column(KEY) if found else ())
    moves: dict[int, int] = {}
    for a, b in found.items():
        call = exchange_at(before, a).start
        if call != a:
            is_moved = moves.get(call, pairs.get(call)) == exchange_at(after, b).start
        else:
            is_moved = b < len(after) - 1 or len(before[a].content) >= DISTINCTIVE
        if is_moved and copies[before[a].key] == 1:
            moves[a] = b
    return moves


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
