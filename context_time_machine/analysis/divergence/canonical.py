"""Spell a text one way, whatever its call ids and the order and spacing of any JSON in it."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_JSON_START = re.compile(r'[\[{](?=[\s\[]*[{"])|\A\s*\[')
_PYTHON = re.compile(r"\A\[?\{'.{0,100000}\Z|\{'[^{}]{0,5000}\}", re.DOTALL)
_CALL_ID = re.compile(
    r"\b(?:call|toolu|srvtoolu|mcptoolu|fc|ctc|rs|msg|resp|req|chatcmpl)[_-](?=[a-z]*[\dA-Z])[^\W_]{16,}\b"
    r"|(?:(?<=\"call_id\": \")|(?<=\"tool_call_id\": \")|(?<=\"tool_use_id\": \"))[^\"]+"
    r"|(?:(?<=\"request_id\": \")|(?<=\"trace_id\": \"))(?=[\d_-]*[a-zA-Z])[\w-]{8,}(?=\")"
)
# Far quicker to look for, and most texts have none.
_MAY_BE_CALL_ID = re.compile(r'[_-](?:[^\W_]{16}|id": ")')


class _Number(str):
    """As it was written, since a float would lose its last digits."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False)


def canonical(text: str) -> str:
    text = _with_sorted_json(text).rstrip().lstrip("\r\n")
    return _CALL_ID.sub("<id>", text) if _MAY_BE_CALL_ID.search(text) else text


def _with_sorted_json(text: str) -> str:
    if "{" not in text and "[" not in text:
        return text
    text = _PYTHON.sub(_as_json, text) if "{'" in text else text
    pieces, done, at = [], 0, 0
    while opening := _JSON_START.search(text, at):
        at = opening.end()
        try:
            # On a slice, since an error counts the lines before it.
            value, length = _DECODER.raw_decode(text[at - 1 :])
            pieces += [text[done : at - 1], _spelled(value)]
            done = at = at - 1 + length
        except ValueError:
            continue
        except RecursionError:
            break
    return "".join([*pieces, text[done:]])


def _as_json(literal: re.Match[str]) -> str:
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return _spelled(ast.literal_eval(literal[0]))
    return literal[0]


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        fields = sorted((json.dumps(str(name), ensure_ascii=False), inner) for name, inner in value.items())
        return "{" + ", ".join(f"{name}: {_spelled(inner)}" for name, inner in fields) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, _Number):
        return value
    return json.dumps(
        _with_sorted_json(value) if isinstance(value, str) else value, ensure_ascii=False, default=repr
    )
