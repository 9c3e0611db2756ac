"""Read streams.jsonl: all the pieces of one call's reply."""

import base64
import re
import zlib
from functools import cached_property
from pathlib import Path

from context_time_machine.records import jsonio
from context_time_machine.records.lines import NumberedLines, damaged, reading

_HEAD = re.compile(rb'\{"id":\d+,"call":(\d{1,18}),')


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
