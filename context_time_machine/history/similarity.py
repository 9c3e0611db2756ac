"""How alike two texts are. It is plain Python, so that a fork inside the agent and `diff` judge alike."""

import re
from collections.abc import Sequence
from functools import lru_cache

from context_time_machine.records.format.payloads import longest_match

# A run of hexadecimal digits and hyphens that is not all letters.
_NUMBER_OR_ID = re.compile(r"(?:[a-f]*+[0-9][0-9a-f]*+|[a-f]++(?=-[0-9a-f]))(?:-[0-9a-f]+)*")
_COMPARED_CHARACTERS = 4000
_LEAST_KEPT, _LEAST_PREFIX = 10, 20
_TEXTS_KEPT = 256


def shape_of(text: str) -> str:
    """A name or a prompt, without any number, time or id in it."""
    return _NUMBER_OR_ID.sub("0", text)


def shared_prefix(one: Sequence[str], other: Sequence[str]) -> int:
    return longest_match(lambda start, stop: one[start:stop] == other[start:stop], min(len(one), len(other)))


def word_similarity(one: Sequence[str], other: Sequence[str]) -> float:
    """The share of the two lists that is in their longest common subsequence, from 0 to 1."""
    total = len(one) + len(other)
    head = shared_prefix(one, other)
    one, other = one[head:][::-1], other[head:][::-1]
    tail = shared_prefix(one, other)
    return 2 * (head + tail + _common_subsequence(one[tail:], other[tail:])) / total if total else 1


def text_similarity(old: str, new: str, least: float) -> float:
    """It may be 0 for anything under `least`. A text that is cut short or added to stays the same text."""
    is_resized = _is_part_of_other(old, new)
    old, new = old[:_COMPARED_CHARACTERS], new[:_COMPARED_CHARACTERS]
    if is_resized or _open_alike(old, new):
        return max(0.9, word_similarity(old.split(), new.split()))
    (one, vocabulary), (other, _) = _words(old), _words(new)
    # Most pairs are unrelated, and counting the words that they share is quicker than ordering them.
    most_shared = sum(map(vocabulary.__contains__, other))
    return 0 if 2 * most_shared < least * (len(one) + len(other)) else word_similarity(one, other)


def is_cut_or_extended(old: str, new: str) -> bool:
    """Stricter than similarity, which two messages made from one template have too."""
    return _is_part_of_other(old, new) or (_open_alike(old, new) and abs(len(old) - len(new)) >= _LEAST_KEPT)


def _is_part_of_other(old: str, new: str) -> bool:
    shorter, longer = sorted((old, new), key=len)
    return len(shorter) >= _LEAST_KEPT and (longer.startswith(shorter) or longer.endswith(shorter))


def _open_alike(old: str, new: str) -> bool:
    least = max(_LEAST_PREFIX, (min(len(old), len(new)) + 1) // 2)
    return len(old) >= least and new.startswith(old[:least])


@lru_cache(_TEXTS_KEPT)
def _words(text: str) -> tuple[list[str], set[str]]:
    words = re.findall(r"\w+" if " " in text else r"\w", text)
    return words, set(words)


def _common_subsequence(one: Sequence[str], other: Sequence[str]) -> int:
    """Its length. A row of the usual table is one integer, in which each 0 bit is a step up."""
    places: dict[str, int] = {}
    for position, word in enumerate(one):
        places[word] = places.get(word, 0) | 1 << position
    row = full = (1 << len(one)) - 1
    for matches in filter(None, map(places.get, other)):
        met = row & matches
        row = ((row + met) | (row - met)) & full
    return len(one) - row.bit_count()
