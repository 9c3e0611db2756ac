"""The values in a call's arguments, and one spelling for the words and numbers of any text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.terms import UNSPACED

_DEEPEST = 40
# Each character of these scripts stands alone. Korean joins its particles to the word before.
_UNSPACED = f"{UNSPACED}\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED}]"
_TOKEN = re.compile(
    # A comma parts thousands, except in a list or a range of lines: [120,345] or 120,345p.
    r"(?:(?<![\[,])\d{1,3}(?:,\d{3})+(?![\]p]|,\d)|\d+)(?:\.\d+)?"
    # A number ends before a short unit, as in 20th or 5kg, and a day before its time.
    rf"(?=[a-zA-Z]{{0,3}}(?!{_LETTER})|[tT]\d\d:)"
    rf"|{_LETTER}+|[{_UNSPACED}]"
)


def parse_arguments(text: str) -> Any:
    """A call's arguments as data. Those that are not JSON, such as a patch, stay text."""
    try:
        return json.loads(text or "{}", strict=False)
    except (ValueError, RecursionError):
        return text


def values_in(arguments: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each text, number, boolean and null, with its path, such as `flights[0].date`."""
    if depth > _DEEPEST:
        return
    if isinstance(arguments, dict):
        for name, inner in arguments.items():
            yield from values_in(inner, f"{path}.{name}" if path else str(name), depth + 1)
    elif isinstance(arguments, list):
        for at, inner in enumerate(arguments):
            yield from values_in(inner, f"{path}[{at}]", depth + 1)
    else:
        yield path, arguments


def tokens_of(text: str) -> list[str]:
    """Its words and numbers, whatever their case and escapes. `$1,480.00` gives `1480`."""
    found = _TOKEN.findall(Unescaped(text).text.lower())
    return [token if token.isalnum() else _plain_number(token) for token in found]


def span_of(tokens: list[str], text: str) -> tuple[int, int] | None:
    """Where the text first has these tokens in a row."""
    plain = Unescaped(text)
    matches = list(_TOKEN.finditer(plain.text))
    spelled = [_plain_number(match[0].lower()) for match in matches]
    for at, token in enumerate(spelled):
        if token == tokens[0] and spelled[at : at + len(tokens)] == tokens:
            return plain.original_span(matches[at].start(), matches[at + len(tokens) - 1].end())
    return None


def _plain_number(token: str) -> str:
    token = token.replace(",", "")
    return token.rstrip("0").rstrip(".") if "." in token else token
