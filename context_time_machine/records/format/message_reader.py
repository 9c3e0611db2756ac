"""Read messages.jsonl: a message, and the members of a range."""

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from operator import index
from pathlib import Path
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.message_pool import Range
from context_time_machine.records.format.numbered_lines import NumberedLines
from context_time_machine.records.format.payload_reader import PayloadReader

_PLAIN_LINK = re.compile(rb'"after":(\d{1,15}),"same":(\d{1,15})')
_LINKS_KEPT = 1 << 15
_NO_LINES = array("q")


class RangeReader:
    """`link` gives the line before a line, and the one that holds its message."""

    def __init__(self, link: Callable[[int], tuple[int, int]]) -> None:
        self._link = link
        self._ranges: BoundedDict[int, array[int]] = BoundedDict(64)

    def members(self, ranges: Iterable[Range]) -> Sequence[int]:
        """The lines that hold the ranges' messages. An array, since a long history's is copied each step."""
        members = array("q")
        for last, length in ranges:
            members += self._range(last, length)
        return members

    def _range(self, last: int, length: int) -> "array[int]":
        """A step's range is mostly one that an earlier step had, so only its new end is walked."""
        newest_first: list[int] = []
        line, known = last, _NO_LINES
        while missing := max(0, length - len(newest_first)):
            if len(known := self._ranges.get(line, _NO_LINES)) >= missing:
                break
            line, message = self._link(line)
            newest_first.append(message)
        members = known[len(known) - missing :]
        members.extend(reversed(newest_first))
        return self._ranges.put(last, members)


class MessageReader:
    def __init__(self, path: Path, payloads: PayloadReader) -> None:
        self._lines = NumberedLines(path)
        self._payloads = payloads
        self.members = RangeReader(lru_cache(_LINKS_KEPT)(partial(_link, self._lines))).members

    def message(self, line: int) -> Any:
        fields = self._payloads.expand(self._lines.fields(line))
        with self._lines.parsing(line):
            return jsonio.loads(b"{%b}" % fields)["message"]

    def message_bytes(self, line: int) -> bytes:
        return self._payloads.expand(self._lines.fields(line)).partition(b'"message":')[2]


def _link(lines: NumberedLines, line: int) -> tuple[int, int]:
    fields = lines.fields(line)
    # A window that slides can make this run for every message of every step, so it skips the parser.
    if (plain := _PLAIN_LINK.fullmatch(fields)) and (after := int(plain[1])) < line:
        return after, int(plain[2])
    with lines.parsing(line):
        entry = jsonio.loads_fast(b"{%b}" % fields)
        if (after := index(entry["after"])) >= line:
            raise ValueError
        return after, index(entry.get("same", line))
