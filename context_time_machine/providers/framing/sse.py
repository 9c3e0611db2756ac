"""Server-sent events, split from bytes that may be cut anywhere. Every other framing converts to them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from context_time_machine.common import jsonio

DONE = "[DONE]"

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r\n?|\n\r(?=[^\n])")
_RETURN = ord("\r")
_FIELD_START = (b"data:", b"event:", b":", b"id:", b"retry:")


@dataclass(slots=True)
class ServerEvent:
    """`raw` is the event's bytes, blank line included. `data` is JSON, `DONE`, or None."""

    raw: bytes
    data: Any

    @property
    def name(self) -> str:
        """Its `event:` line, for an API that says an event's type nowhere else."""
        lines = (line[6:] for line in self.raw.splitlines() if line.startswith(b"event:"))
        return next(lines, b"").strip().decode(errors="replace")

    def with_data(self, data: bytes) -> bytes:
        kept = [line for line in self.raw.splitlines() if line and not line.startswith(b"data:")]
        return b"\n".join([*kept, b"data: " + data, b"\n"])

    def data_bytes(self) -> bytes:
        lines = [line[5:] for line in self.raw.splitlines() if line.startswith(b"data:")]
        return b" ".join(lines).strip()


class Framing:
    """From the wire to the server-sent events that a record holds, and back. This one changes nothing."""

    content_types: ClassVar[tuple[str, ...]] = ("text/event-stream",)

    def decoder(self) -> Callable[[bytes], bytes]:
        """For one stream's chunks, in order. It is `bytes` itself if they need no decoding."""
        return bytes

    def chunks(self, stored: bytes) -> list[bytes]:
        """What to play to a client, one event at a time."""
        return cut_events(stored)


SSE = Framing()


class EventSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    @property
    def is_empty(self) -> bool:
        return not self._pending

    def whole_events(self, chunk: bytes) -> bytes:
        """The bytes of the events that this chunk completes."""
        if not self._pending and chunk.endswith(b"\n\n"):
            return chunk
        # Only the new bytes are searched, and the two before them that a blank line could span.
        position = max(0, len(self._pending) - 2)
        self._pending += chunk
        end = max((match.end() for match in _BLANK_LINE.finditer(self._pending, position)), default=0)
        whole = bytes(self._pending[:end])
        del self._pending[:end]
        return whole

    def rest(self) -> bytes:
        """What followed the last blank line, which may be half an event."""
        rest, self._pending = bytes(self._pending), bytearray()
        return rest


def cut_events(body: bytes) -> list[bytes]:
    if _RETURN not in body:
        *whole, rest = body.split(b"\n\n")
        events = [event + b"\n\n" for event in whole]
        return [*events, rest] if rest else events
    events = []
    start = 0
    for blank_line in _BLANK_LINE.finditer(body):
        events.append(body[start : (start := blank_line.end())])
    return [*events, body[start:]] if start < len(body) else events


def split_events(body: bytes) -> list[ServerEvent]:
    return list(map(_parse, cut_events(body)))


def looks_like_events(start: bytes) -> bool:
    return start[:64].lstrip().startswith(_FIELD_START)


def _parse(raw: bytes) -> ServerEvent:
    event = ServerEvent(raw, None)
    is_one_line = raw.startswith(b"data:") and raw.find(b"\n") >= len(raw) - 2 and raw.endswith(b"\n\n")
    data = raw[5:].strip() if is_one_line and _RETURN not in raw else event.data_bytes()
    if data.startswith(b"[DONE]"):
        event.data = DONE
    elif data:
        try:  # noqa: SIM105
            event.data = jsonio.loads_fast(data)
        except ValueError:
            pass
    return event
