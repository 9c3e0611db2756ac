"""Spell a text one way, whatever its call ids and the order and spacing of any JSON in it."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_JSON_START = re.compile(r'[\[{](?=[\s\[]*[{"])|\A\s*\[')
_PYTHON_START = re.compile(r"\[?\{'")
_LONGEST_PYTHON = 100_000
_CALL_ID = re.compile(
    r"\b(?:call|toolu|srvtoolu|mcptoolu|fc|ctc|rs|msg|resp|req|chatcmpl)[_-](?=[\w-]*[\dA-Z])[\w-]{16,}"
    r"|(?:(?<=call_id\": \")|(?<=tool_use_id\": \")|(?<=request_id\": \")|(?<=trace_id\": \"))[^\"]+"
)


class _Number(str):
    """As it was written, since a float would lose its last digits."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False)


def canonical(text: str) -> str:
    return _CALL_ID.sub("<id>", _with_sorted_json(text).strip())


def _with_sorted_json(text: str) -> str:
    if _PYTHON_START.match(text) and len(text) < _LONGEST_PYTHON:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _spelled(ast.literal_eval(text))
    pieces, done, at = [], 0, 0
    while opening := _JSON_START.search(text, at):
        at = opening.end()
        try:
            value, end = _DECODER.raw_decode(text, at - 1)
            pieces += [text[done : at - 1], _spelled(value)]
            done = at = end
        except ValueError:
            continue
        except RecursionError:
            break
    return "".join([*pieces, text[done:]])


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        fields = sorted((json.dumps(str(name), ensure_ascii=False), each) for name, each in value.items())
        return "{" + ", ".join(f"{name}: {_spelled(each)}" for name, each in fields) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, _Number):
        return value
    return json.dumps(
        _with_sorted_json(value) if isinstance(value, str) else value, ensure_ascii=False, default=repr
    )
