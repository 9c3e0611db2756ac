"""Turn a request's list of messages into ranges, with work that follows what is new in it.

Runs of messages are matched against recent requests by comparing bytes. Only a message that starts
a run, or that no recent request holds, is parsed and hashed.
"""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

from context_time_machine.records.format.message_pool import (
    LONG_RUN,
    MOST_RANGES,
    START,
    MessageWriter,
    Range,
)
from context_time_machine.records.format.payloads import longest_match

_decode = json.JSONDecoder().raw_decode

OBJECT_START = re.compile(rb"\s*\{\s*")
FIELD_NAME = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+")\s*:\s*')
FIELD_END = re.compile(rb'\s*(?:,\s*(?=")|\}\s*\Z)')
LIST_OF_OBJECTS = re.compile(rb"\[\s*(?=\{)")
ITEM_END = re.compile(rb"\s*(?:,\s*|(\]))")

_RECENT_LISTS = 16
_RECENT_BYTES = 64 << 20


def expect(token: re.Pattern[bytes], body: bytes, position: int) -> re.Match[bytes]:
    if match := token.match(body, position):
        return match
    raise ValueError(f"not JSON at byte {position}")


def value_at(body: bytes, start: int) -> bytes:
    """The JSON value that begins at `start`. Raises ValueError or RecursionError if there is none."""
    size = 8192
    while True:
        # Latin-1 gives one character a byte, so the decoder's offsets are byte offsets.
        window = body[start : start + size].decode("latin-1")
        reaches_end = start + size >= len(body)
        try:
            length = _decode(window)[1]
        except ValueError:
            if reaches_end:
                raise
        else:
            if reaches_end or length < size:
                value = body[start : start + length]
                value.decode()  # Rejects bytes that are not UTF-8.
                return value
        size *= 8


@dataclass(slots=True, eq=False)
class _SentList:
    # The request up to the list's end. A copy that grows in place: holding on to the agent's own
    # bytes makes the allocator fetch fresh pages for every request.
    body: bytearray = field(default_factory=bytearray)
    # One entry an item: where it lies in the body, its content's line, and the line that places it.
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    # The items that begin a range.
    breaks: list[int] = field(default_factory=lambda: [0])

    def ranges(self) -> list[Range]:
        if len(self.breaks) == 1:
            return [(self.lines[-1], len(self.lines))]
        return [(self.lines[b - 1], b - a) for a, b in pairwise([*self.breaks, len(self.lines)])]

    def run_length(self, first: int, body: bytes, position: int) -> int:
        """How many items, from `first` on, stand in `body` at `position`."""
        shift = position - self.starts[first]

        def matches(a: int, b: int) -> bool:
            start = self.ends[first + a - 1] if a else self.starts[first]
            return body.startswith(memoryview(self.body)[start : self.ends[first + b - 1]], start + shift)

        rest = len(self.ends) - first
        return rest if matches(0, rest) else longest_match(matches, rest - 1)


class RecentListValues:
    """The recent values of one list field, such as `messages` or `tools`."""

    def __init__(self, pool: MessageWriter) -> None:
        self._pool = pool
        self._recent: list[_SentList] = []
        # How many items the list being stored has taken from each recent one.
        self._reused: dict[_SentList, int] = {}

    def store(self, body: bytes, position: int) -> tuple[list[Range], int]:
        """Store the list whose first item is at `position`. Returns its ranges and where it ends."""
        self._reused.clear()
        new = self._continued(body, position)
        if not new.ends:
            self._take_next(new, body, position)
        while not (separator := expect(ITEM_END, body, new.ends[-1]))[1]:
            self._take_next(new, body, separator.end())
        new.body += memoryview(body)[len(new.body) : new.ends[-1]]
        self._remember(new)
        return new.ranges(), separator.end()

    def _continued(self, body: bytes, position: int) -> _SentList:
        """The usual case: a recent list is the start of this one, in the same place, and is taken over."""
        for old in self._recent:
            if old.starts[0] == position and body.startswith(memoryview(old.body)[position:], position):
                self._recent.remove(old)
                return old
        return _SentList()

    def _take_next(self, new: _SentList, body: bytes, position: int) -> None:
        item = value_at(body, position)
        key, message = self._pool.find(item)
        after = new.lines[-1] if new.lines else START
        if message is None:
            message = line = self._pool.add(key, item, after)
        elif run := self._longest_run(message, body, position):
            self._copy(new, position, *run)
            return
        else:
            line = self._pool.place(message, after)
        new.starts.append(position)
        new.ends.append(position + len(item))
        new.messages.append(message)
        new.lines.append(line)

    def _longest_run(self, message: int, body: bytes, position: int) -> tuple[_SentList, int, int] | None:
        best, best_length = None, 0
        for old in self._recent:
            if message in old.messages:
                first = old.messages.index(message)
                if len(old.ends) - first > best_length:
                    length = old.run_length(first, body, position)
                    if length > best_length:
                        best, best_length = (old, first, first + length), length
        return best

    def _copy(self, new: _SentList, position: int, old: _SentList, first: int, stop: int) -> None:
        starts, ends = old.starts[first:stop], old.ends[first:stop]
        if shift := position - starts[0]:
            starts, ends = [start + shift for start in starts], [end + shift for end in ends]
        new.starts += starts
        new.ends += ends
        new.messages += old.messages[first:stop]
        for a, b in pairwise([first, *(cut for cut in old.breaks if first < cut < stop), stop]):
            if not new.lines or (a not in old.breaks and old.lines[a - 1] == new.lines[-1]):
                new.lines += old.lines[a:b]
            elif _deserves_a_range(b - a, len(new.breaks)):
                new.breaks.append(len(new.lines))
                new.lines += old.lines[a:b]
            else:
                for message in old.messages[a:b]:
                    new.lines.append(self._pool.place(message, new.lines[-1]))
        self._reused[old] = self._reused.get(old, 0) + stop - first

    def _remember(self, new: _SentList) -> None:
        for old, items in self._reused.items():
            # A list that gave most of its items is an earlier state of this conversation.
            if 2 * items > len(old.ends):
                self._recent.remove(old)
        self._recent.insert(0, new)
        del self._recent[_RECENT_LISTS:]
        while len(self._recent) > 1 and sum(len(old.body) for old in self._recent) > _RECENT_BYTES:
            self._recent.pop()


def _deserves_a_range(length: int, ranges_so_far: int) -> bool:
    """Every later snapshot repeats a range, while placing a run again is paid for once."""
    return ranges_so_far < MOST_RANGES and length >= (3 if ranges_so_far < 4 else LONG_RUN)
