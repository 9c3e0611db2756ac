"""messages.jsonl: every distinct message and tool definition, once.

Each line names the line that it came `after` in a request, so a range is (last line, length). That
keeps a conversation one range however it interleaves with others in the file. A known message in a
new place gets a short line that points to the `same` content.
"""

import re
from collections.abc import Callable
from operator import index
from pathlib import Path
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.lines import LineWriter, NumberedLines
from context_time_machine.records.payloads import PayloadReader, digest

Range = tuple[int, int]

START = 0
MOST_RANGES = 32
# So many known messages in a row are worth a range in every later snapshot, rather than placing them again.
LONG_RUN = 16

_PLAIN_LINK = re.compile(rb'"after":(\d{1,15}),"same":(\d{1,15})')


class MessageWriter:
    def __init__(self, lines: LineWriter, pack: Callable[[bytes], bytes]) -> None:
        self._lines = lines
        self._pack = pack
        self._by_digest: BoundedDict[bytes, int] = BoundedDict(20_000)
        self._placed: BoundedDict[tuple[int, int], int] = BoundedDict(20_000)

    def find(self, message: bytes) -> tuple[bytes, int | None]:
        """The message's digest, and its line if it is stored."""
        key = digest(message)
        return key, self._by_digest.get(key)

    def add(self, key: bytes, message: bytes, after: int) -> int:
        line = self._lines.append_numbered(b'"after":%d,"message":%b' % (after, self._pack(message)))
        self._placed.put((after, line), line)
        return self._by_digest.put(key, line)

    def place(self, message: int, after: int) -> int:
        """The line that puts a stored message after the given line."""
        return self._placed.get((after, message)) or self._placed.put(
            (after, message), self._lines.append_numbered(b'"after":%d,"same":%d' % (after, message))
        )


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
        return self._ranges.put(last, known[len(known) - missing :] + newest_first[::-1])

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
