"""Every framing goes to server-sent events and back, however its bytes are cut."""

import random
import struct
import zlib

import pytest

from context_time_machine.providers.framing.aws_events import AWS_EVENTS
from context_time_machine.providers.framing.ndjson import NDJSON
from context_time_machine.providers.framing.sse import split_events


def frame(headers, payload):
    named = b"".join(
        bytes([len(name)]) + name + b"\x07" + len(value).to_bytes(2) + value for name, value in headers
    )
    sizes = struct.pack(">II", 16 + len(named) + len(payload), len(named))
    start = sizes + zlib.crc32(sizes).to_bytes(4) + named + payload
    return start + zlib.crc32(start).to_bytes(4)


def stored(framing, wire, seed):
    cuts = sorted(random.Random(seed).choices(range(len(wire)), k=6))
    decode = framing.decoder()
    return b"".join(decode(wire[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True))


@pytest.mark.parametrize("wire", [b'{"a":1}\n{"b":2}\n', b'{"a":1}\r\n\n{"b":2}'])
def test_lines_come_back_as_they_were(wire):
    for seed in range(30):
        events = stored(NDJSON, wire, seed)
        assert [event.data for event in split_events(events) if event.data] == [{"a": 1}, {"b": 2}]
        assert b"".join(NDJSON.chunks(events)) == wire


def test_aws_frames_keep_their_headers():
    frames = [
        frame(
            [(b":event-type", b"contentBlockDelta"), (b":message-type", b"event")], b'{"delta":{"text":"Hi"}}'
        ),
        frame(
            [(b":exception-type", b"throttlingException"), (b":message-type", b"exception")],
            b'{"message":"Wait"}',
        ),
    ]
    for seed in range(30):
        events = stored(AWS_EVENTS, b"".join(frames), seed)
        delta, failure = split_events(events)
        assert (delta.name, delta.data) == ("contentBlockDelta", {"delta": {"text": "Hi"}})
        assert failure.data == {"type": "error", "error": {"message": "Wait"}}
        assert AWS_EVENTS.chunks(events) == frames
