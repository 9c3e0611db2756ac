"""Bedrock's binary event stream, turned into the server-sent events that it wraps, and back."""

import base64
import struct
import zlib

from context_time_machine.common import jsonio
from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.sse import ServerEvent

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# Total length, headers' length and a checksum; another checksum ends the frame.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING_HEADER = 7


class FrameDecoder:
    """A malformed frame ends the stream with an error, as it does for the client. Earlier ones are kept."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._has_failed = False

    def decode(self, chunk: bytes) -> bytes:
        if self._has_failed:
            return b""
        self._pending += chunk
        events = []
        try:
            while (payload := self._next_payload()) is not None:
                events.append(_as_event(payload))
        except (ValueError, TypeError, RecursionError):
            self._has_failed = True
            events.append(_as_error({"message": "the stream has a malformed frame"}))
        return b"".join(events)

    def _next_payload(self) -> bytes | None:
        if len(self._pending) < _PRELUDE.size:
            return None
        total, headers, _ = _PRELUDE.unpack_from(self._pending)
        start, end = _PRELUDE.size + headers, total - _CHECKSUM_BYTES
        if start > end:
            raise ValueError
        if len(self._pending) < total:
            return None
        payload = bytes(self._pending[start:end])
        del self._pending[:total]
        return payload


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
    return _as_error(wrapper)


def _as_error(error: object) -> bytes:
    return b"data: %b\n\n" % jsonio.dumps({"type": "error", "error": error})
