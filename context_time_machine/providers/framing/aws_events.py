"""AWS's binary event stream, turned into server-sent events and back."""

import base64
import struct
import zlib
from collections.abc import Callable

from context_time_machine.common import jsonio
from context_time_machine.providers.framing.sse import Framing, ServerEvent, split_events
from context_time_machine.providers.shapes import as_dict

# Total length, headers' length and a checksum; another checksum ends the frame.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING_HEADER = 7
# The size of a header's value, by its type. Bytes and strings give their own.
_HEADER_SIZES = (0, 0, 1, 2, 4, 8, None, None, 8, 16)
# A frame with these headers wraps one of the model's own events, and is stored as just that.
_CHUNK = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
# For a failure that was recorded without its headers.
_FAILURE = {
    ":message-type": "exception",
    ":exception-type": "modelStreamErrorException",
    ":content-type": "application/json",
}
# Any other frame's headers are stored in a comment that begins so.
_HEADERS_LINE = b":headers "


class FrameDecoder:
    """A malformed frame ends the stream with an error, as it does for the client. Earlier ones are kept."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._has_failed = False

    def __call__(self, chunk: bytes) -> bytes:
        if self._has_failed:
            return b""
        self._pending += chunk
        events = []
        try:
            while (frame := self._next_frame()) is not None:
                events.append(_as_event(*frame))
        except (ValueError, TypeError, IndexError, RecursionError):
            self._has_failed = True
            events.append(_as_error({"message": "the stream has a malformed frame"}))
        return b"".join(events)

    def _next_frame(self) -> tuple[dict[str, str], bytes] | None:
        if len(self._pending) < _PRELUDE.size:
            return None
        total, headers, _ = _PRELUDE.unpack_from(self._pending)
        start, end = _PRELUDE.size + headers, total - _CHECKSUM_BYTES
        if start > end:
            raise ValueError
        if len(self._pending) < total:
            return None
        frame = bytes(self._pending[:end])
        del self._pending[:total]
        return _string_headers(frame[_PRELUDE.size : start]), frame[start:]


class AwsEventStream(Framing):
    content_types = ("application/vnd.amazon.eventstream",)

    def decoder(self) -> Callable[[bytes], bytes]:
        return FrameDecoder()

    def chunks(self, stored: bytes) -> list[bytes]:
        return list(map(_as_frame, split_events(stored)))


AWS_EVENTS = AwsEventStream()


def _string_headers(raw: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(raw):
        name_end = position + 1 + raw[position]
        kind, start = raw[name_end], name_end + 1
        size = _HEADER_SIZES[kind]
        if size is None:
            size, start = int.from_bytes(raw[start : start + 2]), start + 2
        if kind == _STRING_HEADER:
            headers[raw[position + 1 : name_end].decode()] = raw[start : start + size].decode()
        position = start + size
    return headers


def _as_event(headers: dict[str, str], payload: bytes) -> bytes:
    wrapper = jsonio.loads(payload or b"{}")
    kind = headers.get(":event-type")
    if kind in (None, "chunk") and "bytes" in as_dict(wrapper):
        return b"data: %b\n\n" % jsonio.on_one_line(base64.b64decode(wrapper["bytes"]))
    kept = _HEADERS_LINE + jsonio.dumps(headers) + b"\n" if headers else b""
    if kind is None:
        return kept + _as_error(wrapper or {"message": headers.get(":error-message")})
    return kept + b"event: %b\ndata: %b\n\n" % (
        jsonio.on_one_line(kind.encode()),
        jsonio.on_one_line(payload),
    )


def _as_error(error: object) -> bytes:
    return b"data: %b\n\n" % jsonio.dumps({"type": "error", "error": error})


def _as_frame(event: ServerEvent) -> bytes:
    data, first_line = as_dict(event.data), event.raw.partition(b"\n")[0]
    if first_line.startswith(_HEADERS_LINE):
        labels = jsonio.loads(first_line.removeprefix(_HEADERS_LINE))
        payload = event.data_bytes() if ":event-type" in labels else jsonio.dumps(data.get("error"))
    elif data.keys() == {"type", "error"} and "type" not in as_dict(data["error"]):
        labels, payload = _FAILURE, jsonio.dumps(data["error"])
    else:
        labels, payload = _CHUNK, b'{"bytes":"%b"}' % base64.b64encode(event.data_bytes())
    pairs = ((name.encode(), value.encode()) for name, value in labels.items())
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name, _STRING_HEADER, len(value)) + value
        for name, value in pairs
    )
    sizes = (_PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    frame = _PRELUDE.pack(*sizes, zlib.crc32(struct.pack(">II", *sizes))) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(_CHECKSUM_BYTES)
