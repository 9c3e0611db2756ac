"""Bedrock's binary event stream, turned into the server-sent events that it wraps."""

import base64
import struct

from context_time_machine.providers.shapes import as_dict
from context_time_machine.records import jsonio

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# Total length, headers' length and a checksum; another checksum ends the frame.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4


class FrameDecoder:
    def __init__(self) -> None:
        self._pending = bytearray()

    def decode(self, chunk: bytes) -> bytes:
        self._pending += chunk
        events = []
        while len(self._pending) >= _PRELUDE.size:
            total, headers, _ = _PRELUDE.unpack_from(self._pending)
            if len(self._pending) < total:
                break
            events.append(_as_event(bytes(self._pending[_PRELUDE.size + headers : total - _CHECKSUM_BYTES])))
            del self._pending[:total]
        return b"".join(events)


def _as_event(payload: bytes) -> bytes:
    wrapper = jsonio.loads(payload)
    if "bytes" in as_dict(wrapper):
        return b"data: %b\n\n" % jsonio.on_one_line(base64.b64decode(wrapper["bytes"]))
    return b"data: %b\n\n" % jsonio.dumps({"type": "error", "error": wrapper})
