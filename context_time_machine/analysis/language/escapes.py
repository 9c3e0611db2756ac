"""A text without its JSON escapes and typographic variants, and the way back to its own offsets."""

import re
import unicodedata

from context_time_machine.records.masking.escapes import Substituted

# JSON inside JSON doubles the backslashes, so any number of them is one escape.
_ESCAPE = (
    r"\\++(?:u([dD][89abAB][0-9a-fA-F]{2})\\++u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([nrt\"'/])|)"
)
_ESCAPES = re.compile(_ESCAPE)
_ESCAPES_AND_ACCENTS = re.compile(rf"{_ESCAPE}|.[\u0300-\u036f\u3099\u309a]+")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_TYPOGRAPHY = re.compile("[\u2018\u2019\u201c\u201d\u2010\u2011]")
_TYPED = dict(zip("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", strict=True))


class Unescaped(Substituted):
    def __init__(self, original: str) -> None:
        if original.isascii() or unicodedata.is_normalized("NFC", original):
            super().__init__(original, _ESCAPES if "\\" in original else None, _plain)
        else:
            super().__init__(original, _ESCAPES_AND_ACCENTS, _plain)
        if not self.text.isascii():
            self.text = _TYPOGRAPHY.sub(lambda match: _TYPED[match[0]], self.text)


def _plain(match: re.Match[str]) -> str:
    high, low, code, letter = match.groups()
    if letter:
        return _CONTROLS.get(letter, letter)
    if high:
        return bytes.fromhex(high + low).decode("utf-16-be")
    if code:
        return chr(int(code, 16))
    return "\\" if match[0][0] == "\\" else unicodedata.normalize("NFC", match[0])
