"""Server-sent events, split from bytes that may be cut anywhere."""

import re
from dataclasses import dataclass
from typing import Any

from context_time_machine.records import jsonio

DONE = "[DONE]"

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r\n?|\n\r(?=[^\n])")
_FIELD_START = (b"data:", b"event:", b":", b"id:", b"retry:")


@dataclass(slots=True)
class ServerEvent:
    """`raw` is the event's bytes, blank line included. `data` is JSON, `DONE`, or None."""

    raw: bytes
    data: Any

    def with_data(self, data: bytes) -> bytes:
        kept = [line for line in self.raw.splitlines() if line and not line.startswith(b"data:")]
        return b"\n".join([*kept, b"data: " + data, b"\n"])

    def data_bytes(self) -> bytes:
        lines = [line[5:] for line in self.raw.splitlines() if line.startswith(b"data:")]
        return b" ".join(lines).strip()


class EventSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        # Only the new bytes are searched, and the two before them that a blank line could span.
        position = max(0, len(self._pending) - 2)
        self._pending += chunk
        ends = [match.end() for match in _BLANK_LINE.finditer(self._pending, position)]
        events = []
        start = 0
        for end in ends:
            events.append(_parse(bytes(self._pending[start:end])))
            start = end
        del self._pending[:start]
        return events

    def flush(self) -> list[ServerEvent]:
        """What followed the last blank line, which may be half an event."""
        rest, self._pending = bytes(self._pending), bytearray()
        return [_parse(rest)] if rest else []


def split_events(body: bytes) -> list[ServerEvent]:
    splitter = EventSplitter()
    return splitter.feed(body) + splitter.flush()


def looks_like_events(start: bytes) -> bool:
    return start[:64].lstrip().startswith(_FIELD_START)


def _parse(raw: bytes) -> ServerEvent:
    event = ServerEvent(raw, None)
    data = event.data_bytes()
    try:
        event.data = jsonio.loads_fast(data) if data else None
    except ValueError:
        event.data = DONE if data.startswith(b"[DONE]") else None
    return event
