"""One spelling for the words and numbers of any text, and the words of a name in code."""

import re
from collections.abc import Iterable

from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.terms import UNSPACED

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
_NAME_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*")


def words_in_name(name: str) -> list[str]:
    """In any naming style, without the server's name in `mcp__server__tool`."""
    return [word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2] or name)]


def tokens_of(text: str) -> list[str]:
    """Its words and numbers, whatever their case and escapes. `$1,480.00` gives `1480`."""
    found = _TOKEN.findall(Unescaped(text).text.lower())
    return [token if token.isalnum() else _plain_number(token) for token in found]


def as_phrase(tokens: Iterable[str]) -> str:
    """Each between spaces, so that `in` finds one phrase in another, and never half a token."""
    return f" {' '.join(tokens)} "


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
