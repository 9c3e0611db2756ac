"""A number in JSON is masked as a string that says so. That keeps the JSON valid, and can be undone."""

import re

_NOTE = " (number)"
_MASK = r"(?P<mask>\[masked:[0-9a-f]{12}\])" + re.escape(_NOTE)
_FIELD_END = re.compile(r'(\\*)"\s?:\s?\Z')
_VALUE_END = re.compile(r"[,}\s]|\\+n|\Z")

# As a whole value, and inside a text that is JSON.
MASKED_NUMBER = re.compile(_MASK)
QUOTED_MASKED_NUMBER = re.compile(rf'(?<!\\)(\\*+)"{_MASK}\1"')


def as_masked_number(mask: str, backslashes: str = "") -> str:
    return f'{backslashes}"{mask}{_NOTE}{backslashes}"'


def fitted(mask: str, text: str, start: int, end: int) -> str:
    """The mask as it must be written in place of that part of the text."""
    field = text[start:end].isdecimal() and _FIELD_END.search(text, max(0, start - 40), start)
    return as_masked_number(mask, field[1]) if field and _VALUE_END.match(text, end) else mask


def with_plain_masks(text: str) -> str:
    """Each mask then stands for just what it replaced."""
    if _NOTE not in text:
        return text
    whole = MASKED_NUMBER.fullmatch(text)
    return whole["mask"] if whole else QUOTED_MASKED_NUMBER.sub(r"\g<mask>", text)
