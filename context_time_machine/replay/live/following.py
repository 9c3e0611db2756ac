"""Follow messages from one request to the next, though trimming shifts their positions."""

from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

from context_time_machine.providers.editing import WireMessage, pair_up
from context_time_machine.records.format.payloads import longest_match

_LEAST_SHARED = 10


class MessageKey(NamedTuple):
    """What a message is known by: what it says, and the tool calls that it makes or answers."""

    key: int
    calls: tuple[str, ...] = ()
    role: str = ""
    text: str = ""


def marks_of(entries: list[WireMessage]) -> list[MessageKey]:
    marks = []
    pairs = pair_up(entries)
    for position, entry in enumerate(entries):
        asked = entries[pairs[position]].calls if position in pairs else entry.calls
        # Some servers give every call the same id.
        calls = [f"{entry.role} {' '.join(call[:3])}" for call in asked if entry.answers in (None, call.id)]
        text = next((part.text for part in entry.said.parts if part.kind == "text"), "")
        marks.append(MessageKey(entry.key, tuple(calls), entry.role, text))
    return marks


def follow(old: list[MessageKey], new: list[MessageKey]) -> dict[int, int]:
    """Positions in `old` to positions in `new`, for the messages that are in both."""
    if new[: len(old)] == old:
        return {position: position for position in range(len(old))}
    pairs: dict[int, int] = {}
    copies = Counter(old)
    for a, b, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        # One "ok" on its own could be any of them, unless it has stayed at the start.
        if size > 1 or (size and (copies[old[a]] == 1 or a == b == 0)):
            pairs.update(zip(range(a, a + size), range(b, b + size), strict=True))
    _add_moved(old, new, pairs)
    _add_reworded(old, new, pairs)
    return pairs


def continues(old: list[MessageKey], new: list[MessageKey]) -> bool:
    """Whether `new` is `old`, perhaps trimmed, and then more. A last "ok" in common does not make it so."""
    pairs = follow(old, new)
    last = pairs.get(len(old) - 1)
    return last is not None and set(range(last)) <= set(pairs.values())


def overlap(old: list[MessageKey], new: list[MessageKey]) -> float:
    ours, theirs = Counter(old), Counter(new)
    return (ours & theirs).total() / max(1, (ours | theirs).total())


def _add_moved(old: list[MessageKey], new: list[MessageKey], pairs: dict[int, int]) -> None:
    """Also a tool's result that has been shortened, which its call identifies."""
    taken = set(pairs.values())
    free = {mark.calls or mark: b for b, mark in reversed(list(enumerate(new))) if b not in taken}
    names = Counter(mark.calls or mark for mark in old)
    for a, mark in enumerate(old):
        name = mark.calls or mark
        if a not in pairs and name in free and names[name] == 1 and (mark.calls or free[name] < len(new) - 1):
            pairs[a] = free.pop(name)


def _add_reworded(old: list[MessageKey], new: list[MessageKey], pairs: dict[int, int]) -> None:
    """A message that was cut short, or added to, and still stands where it did."""
    taken = set(pairs.values())
    for a, mark in enumerate(old):
        if a == 0:
            b = pairs[1] - 1 if 1 in pairs else 0 if len(old) == 1 < len(new) or _has_grown(mark, new) else -1
        else:
            b = pairs[a - 1] + 1 if a - 1 in pairs else -1
        if a not in pairs and 0 <= b < len(new) and b not in taken and _is_reworded(mark, new[b]):
            pairs[a] = b
            taken.add(b)


def _has_grown(old: MessageKey, new: list[MessageKey]) -> bool:
    """Some agents keep their whole history in one message."""
    return len(old.text) >= _LEAST_SHARED and bool(new) and new[0].text.startswith(old.text)


def _is_reworded(old: MessageKey, new: MessageKey) -> bool:
    shorter = min(len(old.text), len(new.text))
    if not shorter or (old.role, old.calls) != (new.role, new.calls):
        return False
    shared = longest_match(lambda a, b: old.text[a:b] == new.text[a:b], shorter)
    is_extended = old.text != new.text and (
        shared == shorter or old.text.endswith(new.text) or new.text.endswith(old.text)
    )
    is_cut = shared >= max(_LEAST_SHARED, shorter / 2) and abs(len(old.text) - len(new.text)) >= _LEAST_SHARED
    return is_extended or is_cut
