"""streams.jsonl: the bodies of streamed replies, in pieces written while they arrive.

Server-sent events repeat a long envelope around every token, so the pieces are compressed.
"""

import base64
import re
import zlib
from functools import cached_property
from pathlib import Path

from context_time_machine.records import jsonio
from context_time_machine.records.lines import LineWriter, NumberedLines, damaged, reading

_SHORT_PIECE = 16 << 10
_HEAD = re.compile(rb'\{"id":\d+,"call":(\d{1,18}),')


def append_piece(lines: LineWriter, call: int, piece: bytes) -> None:
    # Clearing zlib's usual tables takes longer than compressing a short piece.
    window_bits, memory_level = (11, 3) if len(piece) < _SHORT_PIECE else (zlib.MAX_WBITS, zlib.DEF_MEM_LEVEL)
    compressor = zlib.compressobj(1, zlib.DEFLATED, window_bits, memory_level)
    packed = base64.b64encode(compressor.compress(piece) + compressor.flush())
    lines.append_numbered(b'"call":%d,"zlib":"%b"' % (call, packed))


class StreamReader:
    def __init__(self, path: Path) -> None:
        self._lines = NumberedLines(path)

    def body(self, call: int, at_least: int = 0) -> bytes:
        """All that was kept of a call's stream, which must come to `at_least` bytes."""
        pieces = []
        for number in self._lines_by_call.get(call, []):
            fields = self._lines.fields(number)
            with self._lines.parsing(number):
                pieces.append(zlib.decompress(base64.b64decode(jsonio.loads(b"{%b}" % fields)["zlib"])))
        body = b"".join(pieces)
        if len(body) < at_least:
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
