"""The hunks of a unified diff, in a time that stays short for files of any length."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from context_time_machine.history.shared_list import common_length

_CONTEXT = 3
# Exact alignment takes time and memory in proportion to this product of the two lengths.
_MOST_PAIRS = 20_000**2
_MOST_SPLITS = 12


class _Edit(NamedTuple):
    """Lines `a` to `a_end` of the old text became lines `b` to `b_end` of the new."""

    a: int
    a_end: int
    b: int
    b_end: int


def hunks(before: str, after: str) -> Iterator[str]:
    """Line by line, without line ends."""
    old, new = _lines(before), _lines(after)
    numbers: dict[str, int] = {}
    old_keys, new_keys = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    groups: list[list[_Edit]] = []
    for edit in _edits(old_keys, new_keys, 0, 0, _MOST_SPLITS):
        last = groups[-1][-1] if groups else None
        if last and edit.a == last.a_end:
            groups[-1][-1] = last._replace(a_end=edit.a_end, b_end=edit.b_end)
        elif last and edit.a - last.a_end <= 2 * _CONTEXT:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.a), min(_CONTEXT, len(old) - last.a_end)
        at = first.a - lead
        yield f"@@ -{_range(at, last.a_end + trail)} +{_range(first.b - lead, last.b_end + trail)} @@"
        for a, a_end, b, b_end in group:
            yield from _marked(" ", old[at:a])
            yield from _marked("-", old[a:a_end])
            yield from _marked("+", new[b:b_end])
            at = a_end
        yield from _marked(" ", old[at : at + trail])


def _edits(old: list[int], new: list[int], a: int, b: int, splits: int) -> Iterator[_Edit]:
    """`a` and `b` are where these lines begin in their files."""
    head = common_length(old, 0, new, 0)
    old, new, a, b = old[head:], new[head:], a + head, b + head
    tail = common_length(old[::-1], 0, new[::-1], 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    if len(old) * len(new) <= _MOST_PAIRS:
        for change, start, end, new_start, new_end in Indel.opcodes(old, new).as_list():
            if change != "equal":
                yield _Edit(a + start, a + end, b + new_start, b + new_end)
    elif splits and (anchor := _anchor(old, new)):
        at, new_at = anchor
        yield from _edits(old[:at], new[:new_at], a, b, splits - 1)
        yield from _edits(old[at:], new[new_at:], a + at, b + new_at, splits - 1)
    else:
        yield _Edit(a, a + len(old), b, b + len(new))


def _anchor(old: list[int], new: list[int]) -> tuple[int, int] | None:
    """The places of the middle one of the lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    shared = [line for line, count in in_old.items() if count == 1 and in_new.get(line) == 1]
    return (old.index(middle := shared[len(shared) // 2]), new.index(middle)) if shared else None


def _lines(text: str) -> list[str]:
    """Only a newline ends one, as for `patch`."""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
