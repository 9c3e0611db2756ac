"""Read streams.jsonl: all the pieces of one call's reply."""

import base64
import re
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from context_time_machine.common import jsonio
from context_time_machine.records.format.lines import MALFORMED, damaged, reading
from context_time_machine.records.format.numbered_lines import NumberedLines, RisingLines

_HEAD = re.compile(rb'\{"id":\d{1,18},"call":(\d{1,18}),')
_MOST_BYTES = 512 << 20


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
