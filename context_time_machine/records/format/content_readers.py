"""Read what events and snapshots refer to: payloads.jsonl, messages.jsonl and streams.jsonl."""

import base64
import math
import re
import zlib
from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from operator import index
from pathlib import Path
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.lines import MALFORMED, damaged, reading
from context_time_machine.records.format.message_pool import Range
from context_time_machine.records.format.numbered_lines import NumberedLines, RisingLines
from context_time_machine.records.format.payloads import MARKER, VALUE

_REFERENCE = re.compile(rb'"@payload:(\d{1,18})"')
_MOST_BYTES = 512 << 20

_LINKS_KEPT = 1 << 15
_NO_LINES = array("q")

_HEAD = re.compile(rb'\{"id":\d{1,18},"call":(\d{1,18}),')


class PayloadReader:
    """Puts the values of payloads.jsonl back in place of their references."""

    def __init__(self, path: Path) -> None:
        self._lines = NumberedLines(path)
        self._edits: dict[int, tuple[int, int, bytes, int, int]] = {}

    def expand(self, document: bytes) -> bytes:
        # Each line is expanded once, and all are measured, since references can double at every line.
        return self._expand(document, math.inf, {})

    def _expand(self, document: bytes, before: float, done: dict[int, bytes]) -> bytes:
        size = 0

        def referent(reference: re.Match[bytes]) -> bytes:
            nonlocal size
            number = int(reference[1])
            if number >= before:
                raise damaged(self._lines.path, f"line {before} refers to a later line")
            if number not in done:
                value = self.value(number)
                # A string is data to its last byte. A list or object may hold references of its own.
                done[number] = value if value.startswith(b'"') else self._expand(value, number, done)
            if (size := size + len(done[number])) > _MOST_BYTES:
                raise damaged(self._lines.path, f"line {number} is part of a value too large to be real")
            return done[number]

        return _REFERENCE.sub(referent, document)

    def resolve(self, value: Any) -> Any:
        """`expand`, for a value that has been parsed."""
        document = jsonio.dumps(value)
        return jsonio.loads(self.expand(document)) if MARKER in document else value

    def value(self, number: int) -> bytes:
        pieces: list[bytes] = []
        # Slices still to emit, the next one last. Following slices, rather than rebuilding each
        # base whole, keeps a long chain of edits linear.
        todo: list[bytes | tuple[int, int, int]] = [(number, 0, 1 << 62)]
        whole: dict[int, bytes] = {}
        while todo:
            item = todo.pop()
            if isinstance(item, bytes):
                pieces.append(item)
                continue
            line, start, end = item
            if line not in self._edits and line not in whole:
                self._load(line, whole)
            if line in whole:
                pieces.append(whole[line][start:end])
                continue
            base, head, middle, tail, base_size = self._edits[line]
            tail_start = head + len(middle)
            if end > tail_start and tail:
                shift = base_size - tail - tail_start
                todo.append((base, max(start, tail_start) + shift, min(end + shift, base_size)))
            todo.append(middle[max(0, start - head) : max(0, end - head)])
            if start < head:
                todo.append((base, start, min(end, head)))
        return b"".join(pieces)

    def body(self, number: int) -> bytes:
        fields = self._lines.fields(number)
        with self._lines.parsing(number):
            line = jsonio.loads(b"{%b}" % fields)
            if "base64" in line:
                return base64.b64decode(line["base64"], validate=True)
            text: bytes = line["json" if "json" in line else "text"].encode()
        return self.expand(text) if "json" in line else text

    def _load(self, number: int, whole: dict[int, bytes]) -> None:
        fields = self._lines.fields(number)
        with self._lines.parsing(number):
            line = jsonio.loads_fast(b"{%b}" % fields)
            if fields.startswith(VALUE):
                whole[number] = fields[len(VALUE) :]
                return
            base, head, tail, size = (index(line[name]) for name in ("base", "head", "tail", "base_size"))
            if base >= number or min(head, tail, size - head - tail) < 0:
                raise ValueError
            self._edits[number] = (base, head, line["middle"].encode(), tail, size)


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
    with lines.parsing(line):
        entry = jsonio.loads_fast(b"{%b}" % fields)
        if (after := index(entry["after"])) >= line:
            raise ValueError
        return after, index(entry.get("same", line))


class StreamReader:
    def __init__(self, path: Path) -> None:
        self._lines = NumberedLines(path)
        self._by_call = RisingLines(path, _HEAD)

    def body(self, call: int, size: int | None) -> bytes:
        """All that was kept of a call's stream. `size` is what that came to, if the call ended."""
        if size is not None:
            # Only concurrent calls are out of order, and the size shows whether a piece lies further off.
            pieces = [piece for block in self._by_call.near(call, reach=1) for piece in block.get(call, [])]
            body = bytearray()
            with suppress(*MALFORMED):
                for piece in pieces:
                    _unpack(piece[:-1], body)
                if len(body) == size:
                    return bytes(body)
        body = bytearray()
        for number in self._lines_by_call.get(call, []):
            with self._lines.parsing(number):
                _unpack(self._lines.fields(number), body)
        if len(body) < (size or 0):
            raise damaged(self._lines.path, f"lacks part of the reply to call {call}")
        return bytes(body)

    @cached_property
    def _lines_by_call(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        with reading(self._lines.path) as file:
            for number, line in enumerate(file, 1):
                if line.endswith((b"\n", b"}")) and (head := _HEAD.match(line)):
                    found.setdefault(int(head[1]), []).append(number)
        return found


def _unpack(fields: bytes, body: bytearray) -> None:
    """Adds to `body`. A small file could otherwise unpack to a thousand times its size."""
    packed, unpacker = base64.b64decode(jsonio.loads_fast(b"{%b}" % fields)["zlib"]), zlib.decompressobj()
    body += unpacker.decompress(packed, max(1, _MOST_BYTES - len(body)))
    if not unpacker.eof:
        raise ValueError
