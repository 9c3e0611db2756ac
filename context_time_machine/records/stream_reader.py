"""Read streams.jsonl: all the pieces of one call's reply."""

import base64
import re
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from context_time_machine.records import jsonio
from context_time_machine.records.lines import MALFORMED, damaged, reading
from context_time_machine.records.numbered_lines import NumberedLines, RisingLines

_HEAD = re.compile(rb'\{"id":\d{1,18},"call":(\d{1,18}),')


class StreamReader:
    def __init__(self, path: Path) -> None:
        self._lines = NumberedLines(path)
        self._by_call = RisingLines(path, _HEAD)

    def body(self, call: int, size: int | None) -> bytes:
        """All that was kept of a call's stream. `size` is what that came to, if the call ended."""
        if size is not None:
            # Only concurrent calls are out of order, and the size shows whether a piece lies further off.
            pieces = [piece for block in self._by_call.near(call, reach=1) for piece in block.get(call, [])]
            with suppress(*MALFORMED):
                if len(body := b"".join(_unpacked(piece[:-1]) for piece in pieces)) == size:
                    return body
        pieces = []
        for number in self._lines_by_call.get(call, []):
            with self._lines.parsing(number):
                pieces.append(_unpacked(self._lines.fields(number)))
        if len(body := b"".join(pieces)) < (size or 0):
            raise damaged(self._lines.path, f"lacks part of the reply to call {call}")
        return body

    @cached_property
    def _lines_by_call(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        with reading(self._lines.path) as file:
            for number, line in enumerate(file, 1):
                if line.endswith((b"\n", b"}")) and (head := _HEAD.match(line)):
                    found.setdefault(int(head[1]), []).append(number)
        return found


def _unpacked(fields: bytes) -> bytes:
    return zlib.decompress(base64.b64decode(jsonio.loads_fast(b"{%b}" % fields)["zlib"]))
