"""Read payloads.jsonl, and put its values back in place of their references."""

import base64
import math
import re
from operator import index
from pathlib import Path
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.records.format.lines import damaged
from context_time_machine.records.format.numbered_lines import NumberedLines
from context_time_machine.records.format.payloads import MARKER, VALUE

_REFERENCE = re.compile(rb'"@payload:(\d{1,18})"')
_MOST_BYTES = 512 << 20


class PayloadReader:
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
