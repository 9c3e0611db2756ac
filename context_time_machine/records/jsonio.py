"""JSON that survives what orjson alone does not: lone surrogates, big integers and deep nesting."""

import json
import re
from typing import Any

import orjson

Json = dict[str, Any]

# In valid JSON, scanning for this from the start visits every string and nothing else.
STRING_LITERAL = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value, separators=(",", ":")).encode()


def loads(data: bytes) -> Any:
    """Parse exactly. Raises ValueError for anything unreadable."""
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def loads_fast(data: bytes) -> Any:
    """Like `loads`, for data in which an integer beyond 64 bits may come back as a float."""
    try:
        return orjson.loads(data)
    except ValueError:
        return loads(data)


def on_one_line(document: bytes) -> bytes:
    """Valid JSON holds raw line breaks only between tokens, so dropping them changes nothing."""
    return document.replace(b"\n", b"").replace(b"\r", b"")
