"""Read messages.jsonl: a message, and the members of a range."""

import re
from operator import index
from pathlib import Path
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.message_pool import Range
from context_time_machine.records.numbered_lines import NumberedLines
from context_time_machine.records.payload_reader import PayloadReader

_PLAIN_LINK = re.compile(rb'"after":(\d{1,15}),"same":(\d{1,15})')


class MessageReader:
    def __init__(self, path: Path, payloads: PayloadReader) -> None:
        self._lines = NumberedLines(path)
        self._payloads = payloads
        self._links: dict[int, tuple[int, int]] = {}
        self._ranges: BoundedDict[int, list[int]] = BoundedDict(64)

    def members(self, ranges: list[Range]) -> list[int]:
        """The messages in the ranges, each as the line that holds its content."""
        members: list[int] = []
        for last, length in ranges:
            members += self._range(last, length)
        return members

    def message(self, line: int) -> Any:
        fields = self._payloads.expand(self._lines.fields(line))
        with self._lines.parsing(line):
            return jsonio.loads(b"{%b}" % fields)["message"]

    def message_bytes(self, line: int) -> bytes:
        return self._payloads.expand(self._lines.fields(line)).partition(b'"message":')[2]

    def _range(self, last: int, length: int) -> list[int]:
        """A step's range is mostly one that an earlier step had, so only its new end is walked."""
        newest_first: list[int] = []
        line, known = last, []
        while missing := max(0, length - len(newest_first)):
            if len(known := self._ranges.get(line, [])) >= missing:
                break
            line, message = self._links.get(line) or self._link(line)
            newest_first.append(message)
        members = known[len(known) - missing :]
        members += reversed(newest_first)
        return self._ranges.put(last, members)

    def _link(self, line: int) -> tuple[int, int]:
        fields = self._lines.fields(line)
        # A window that slides can make this run for every message of every step, so it skips the parser.
        if (plain := _PLAIN_LINK.fullmatch(fields)) and (after := int(plain[1])) < line:
            return self._links.setdefault(line, (after, int(plain[2])))
        with self._lines.parsing(line):
            entry = jsonio.loads_fast(b"{%b}" % fields)
            link = self._links[line] = index(entry["after"]), index(entry.get("same", line))
            if link[0] >= line:
                raise ValueError
        return link
