"""Short, unbroken and unchanged pieces of a text, for quoting."""

import re

from rapidfuzz.distance import Prefix

LONGEST_QUOTE = 200
_LEAD, _AROUND = 60, 50
_JSON_KEY = re.compile(r'(?<!\\)"[^"\n]{1,60}": ?')
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\n\u3002\uff01\uff1f]")


def opening(text: str) -> str:
    return text.lstrip()[:LONGEST_QUOTE].rstrip()


def sentence_at(text: str, start: int, end: int) -> str:
    """The sentence that holds this span, or as much of it as fits."""
    first = max(0, start - _LEAD)
    if ends := list(_SENTENCE_END.finditer(text, first, start)):
        first = ends[-1].end()
    elif first:
        first = text.find(" ", first, start) + 1 or first
    last = _SENTENCE_END.search(text, end, first + LONGEST_QUOTE)
    return text[first : last.end() if last else first + LONGEST_QUOTE].strip()


def ending(text: str) -> str:
    return text.rstrip()[-LONGEST_QUOTE:].lstrip()


def around(text: str, start: int, end: int) -> str:
    """This span, with a few whole words on each side."""
    first = text.find(" ", start - _AROUND, start) + 1 if start > _AROUND else 0
    first = _field_start(text, start, 2 * _AROUND, first or max(0, start - _AROUND))
    last = text.rfind(" ", end, end + _AROUND) if end + _AROUND < len(text) else -1
    return opening(text[first : end + _AROUND if last < 0 else last])


def around_the_change(a: str, b: str, longest: int = LONGEST_QUOTE) -> tuple[str, str]:
    """One unbroken piece of each text, from just before the place where they first differ."""
    change = Prefix.similarity(a, b) if max(len(a), len(b)) > longest else 0
    start = _field_start(a, change, longest // 2, max(0, change - longest // 4))
    return a[start : start + longest], b[start : start + longest]


def _field_start(text: str, at: int, reach: int, otherwise: int) -> int:
    """In JSON, where the object that holds this place starts, if that is within reach, or else its key."""
    first = max(0, at - reach)
    keys = [key.start() for key in _JSON_KEY.finditer(text, first, at)]
    if not keys:
        return otherwise
    brace = text.rfind("{", first, at)
    return brace if brace >= 0 and "}" not in text[brace:at] else keys[-1]
