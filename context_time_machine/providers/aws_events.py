"""Bedrock's binary event stream, turned into the server-sent events that it wraps, and back."""

import base64
import struct
import zlib

from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.sse import ServerEvent
from context_time_machine.records import jsonio

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# Total length, headers' length and a checksum; another checksum ends the frame.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING_HEADER = 7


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


def as_frame(event: ServerEvent) -> bytes:
    data = as_dict(event.data)
    if data.keys() == {"type", "error"} and "type" not in as_dict(data["error"]):
        # Bedrock's own failure, whose exact kind was in a header that is not recorded.
        labels = {b":message-type": b"exception", b":exception-type": b"modelStreamErrorException"}
        payload = jsonio.dumps(data["error"])
    else:
        labels = {b":message-type": b"event", b":event-type": b"chunk"}
        payload = b'{"bytes":"%b"}' % base64.b64encode(event.data_bytes())
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name, _STRING_HEADER, len(value)) + value
        for name, value in (labels | {b":content-type": b"application/json"}).items()
    )
    sizes = (_PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    frame = _PRELUDE.pack(*sizes, zlib.crc32(struct.pack(">II", *sizes))) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(_CHECKSUM_BYTES)


def _as_event(payload: bytes) -> bytes:
    wrapper = jsonio.loads(payload)
    if "bytes" in as_dict(wrapper):
        return b"data: %b\n\n" % jsonio.on_one_line(base64.b64decode(wrapper["bytes"]))
    return b"data: %b\n\n" % jsonio.dumps({"type": "error", "error": wrapper})
