"""Find where JSON values end in a request's bytes, without reading the rest of the request."""

import json
import re

_decode = json.JSONDecoder().raw_decode

OBJECT_START = re.compile(rb"\s*\{\s*")
FIELD_NAME = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+")\s*:\s*')
FIELD_END = re.compile(rb'\s*(?:,\s*(?=")|\}\s*\Z)')
LIST_OF_OBJECTS = re.compile(rb"\[\s*(?=\{)")
ITEM_END = re.compile(rb"\s*(?:,\s*|(\]))")


def expect(token: re.Pattern[bytes], body: bytes, position: int) -> re.Match[bytes]:
    if match := token.match(body, position):
        return match
    raise ValueError(f"not JSON at byte {position}")


def value_at(body: bytes, start: int) -> bytes:
    """The JSON value that begins at `start`. Raises ValueError or RecursionError if there is none."""
    size = 8192
    while True:
        # Latin-1 gives one character a byte, so the decoder's offsets are byte offsets.
        window = body[start : start + size].decode("latin-1")
        reaches_end = start + size >= len(body)
        try:
            length = _decode(window)[1]
        except ValueError:
            if reaches_end:
                raise
        else:
            if reaches_end or length < size:
                value = body[start : start + length]
                value.decode()  # Rejects bytes that are not UTF-8.
                return value
        size *= 8
