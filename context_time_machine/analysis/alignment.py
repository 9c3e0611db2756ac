"""Match the messages of two contexts, and the words of two texts."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel, Prefix

from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.tally import begins_with
from context_time_machine.providers.neutral import Role

# Words, runs of space, and single marks; scripts written without spaces go by character.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|\s+|.", re.DOTALL)
_SIMILAR_ENOUGH = 0.5
_COMPARED_CHARACTERS = 4000
# Exact word alignment takes time and memory in proportion to this product of the two lengths.
_MAX_WORD_PAIRS = 50_000**2


class Words(NamedTuple):
    change: Literal["same", "removed", "added"]
    text: str


def align(before: list[Message], after: list[Message]) -> dict[int, int]:
    """Positions in `before` to positions in `after`, in order, for messages kept or edited."""
    if begins_with(after, before):
        return dict(enumerate(range(len(before))))
    old, new = [message.key for message in before], [message.key for message in after]
    shared = Prefix.similarity(old, new)
    # In a sliding window a repeated "ok" must stay with its own neighbours, so it is left to the
    # matcher, which takes the longest runs first.
    later = set(old[shared:])
    while shared and old[shared - 1] in later:
        shared -= 1
    pairs = {position: position for position in range(shared)}
    if shared == len(old):
        return pairs
    if (start := _slid_to(old, new, shared)) is not None:
        return pairs | {position: position - start + shared for position in range(start, len(old))}
    matcher = SequenceMatcher(None, old[shared:], new[shared:], autojunk=False)
    old_keys, new_keys = set(old), set(new)
    for change, *bounds in matcher.get_opcodes():
        a, a_end, b, b_end = (bound + shared for bound in bounds)
        if change == "equal":
            pairs.update(zip(range(a, a_end), range(b, b_end), strict=True))
        elif change == "replace":
            gone = [position for position in range(a, a_end) if old[position] not in new_keys]
            come = [position for position in range(b, b_end) if new[position] not in old_keys]
            pairs.update(_edits(before, gone, after, come))
    return pairs


def _slid_to(old: list[int], new: list[int], shared: int) -> int | None:
    """Where the window now starts, if it only slid. The matcher is quadratic in a message that recurs."""
    for start in range(shared, (shared + len(old) + 1) // 2) if shared < len(new) else ():
        if old[start] == new[shared] and old[start:] == new[shared : shared + len(old) - start]:
            return start
    return None


def _edits(before: list[Message], gone: list[int], after: list[Message], come: list[int]) -> dict[int, int]:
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


def diff_words(before: str, after: str) -> list[Words]:
    """Without the added pieces these join into `before`; without the removed ones, into `after`."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if len(old) * len(new) > _MAX_WORD_PAIRS:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    pieces: list[Words] = []
    removed = added = ""
    opcodes = Indel.opcodes(old, new).as_list()
    for index, (change, a, a_end, b, b_end) in enumerate(opcodes):
        old_text, new_text = "".join(old[a:a_end]), "".join(new[b:b_end])
        # A space that two rewritten phrases happen to share would cut them into confetti.
        if change != "equal" or (old_text.isspace() and 0 < index < len(opcodes) - 1):
            removed, added = removed + old_text, added + new_text
        else:
            pieces += [Words("removed", removed), Words("added", added), Words("same", old_text)]
            removed = added = ""
    pieces += [Words("removed", removed), Words("added", added)]
    return [piece for piece in pieces if piece.text]
