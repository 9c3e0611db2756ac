"""JSON that survives what orjson alone does not: lone surrogates, big integers and deep nesting."""

import json
import os
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

Json = dict[str, Any]

# In valid JSON, scanning for this from the start visits every string and nothing else.
STRING_LITERAL = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_CONSTANT = re.compile(r"(NaN|-?Infinity)$")

_SIMPLE = frozenset({str, int, float, bool, type(None)})


def _dumps_like_orjson(value: Any) -> bytes:
    """The same bytes, but for how a very large or small float is spelled."""
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_fields, allow_nan=False)
    except ValueError:
        finite = json.loads(json.dumps(value, default=_fields), parse_constant=lambda name: None)
        text = json.dumps(finite, ensure_ascii=False, separators=(",", ":"))
    return text.encode()


_dumps: Callable[[Any], bytes]
_loads: Callable[[bytes], Any]
try:
    import orjson

    _dumps, _loads = orjson.dumps, orjson.loads
except ImportError:
    # Another version of Python can borrow this package, but not a compiled library.
    _dumps, _loads = _dumps_like_orjson, json.loads


def dumps(value: Any) -> bytes:
    try:
        return _dumps(value)
    except (TypeError, UnicodeEncodeError):
        return json.dumps(value, separators=(",", ":")).encode()


def dumps_strictly(value: Any) -> str:
    """ASCII that any parser takes, with dataclasses as objects. NaN and Infinity become strings."""
    try:
        return json.dumps(value, separators=(",", ":"), default=_fields, allow_nan=False)
    except ValueError:
        spelled = json.loads(json.dumps(value, default=_fields), parse_constant=str)
        return json.dumps(spelled, separators=(",", ":"))


def pieces_strictly(value: Any, indent: int | None = None) -> Iterator[str]:
    """`dumps_strictly`, in pieces. Whole, it would take many times its size to make."""
    separators = (",", ":") if indent is None else None
    words = json.JSONEncoder(indent=indent, separators=separators, default=_fields).iterencode(value)
    # A string ends with a quote, so only a bare constant ends this way.
    quoted = (
        _CONSTANT.sub(r'"\g<0>"', word) if word.endswith(("NaN", "Infinity")) else word for word in words
    )
    return iter(lambda: "".join(islice(quoted, 10_000)), "")


def _fields(value: Any) -> Json | str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if not hasattr(value, "__dataclass_fields__"):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def loads(data: bytes) -> Any:
    """Parse exactly. Raises ValueError for anything unreadable."""
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def loads_fast(data: bytes) -> Any:
    """Like `loads`, for data in which an integer beyond 64 bits may come back as a float."""
    try:
        return _loads(data)
    except (ValueError, RecursionError):
        return loads(data)


def is_valid(data: bytes) -> bool:
    try:
        loads_fast(data)
    except ValueError:
        return False
    return True


def on_one_line(document: bytes) -> bytes:
    """Valid JSON holds raw line breaks only between tokens, so dropping them changes nothing."""
    return document.replace(b"\n", b"").replace(b"\r", b"")


def as_plain(result: Any) -> Json:
    """A dataclass as JSON data, with its paths and times as text. `dataclasses.asdict` is far slower."""
    return {
        name: each if type(each := getattr(result, name)) in _SIMPLE else _plain(each)
        for name in result.__dataclass_fields__
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    if hasattr(value, "__dataclass_fields__"):
        return as_plain(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
