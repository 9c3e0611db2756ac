"""The strings of a JSON document, each with what the strings before it say about it."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.records import jsonio
from context_time_machine.records.masking.names import Certainty, certainty_of, name_of_item

_LONGEST_NAME = 100
_PROGRAM_REACH = 20

# Providers verify these byte for byte, and random base64 can match a pattern by chance.
_SIGNED_FIELD = re.compile(rb'"(?:\w*signature|encrypted_\w+|thoughtSignature)"')
_DATA_IS_OPAQUE = re.compile(rb'"(?:redacted_thinking|reasoning\.encrypted|base64|input_audio)"')
_NUMBER = re.compile(rb"\s*+:\s*+(\d{4,100}+)\s*+[,}]")
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,[A-Za-z0-9+/=]*\Z")


class JsonString(NamedTuple):
    start: int
    literal: bytes
    # That of its field, or of the flag before it, if that may be a credential's.
    name: str
    # The words before it, if it may be a flag or a flag's value in a list that is a command.
    command: str
    is_signed: bool
    # The number that follows, if the string is the name of a field that holds a password.
    number: re.Match[bytes] | None

    def is_opaque(self, text: str, *, keep_signed: bool) -> bool:
        return (keep_signed and self.is_signed and " " not in text) or bool(_DATA_URL.match(text))


def strings_of(document: bytes) -> Iterator[JsonString]:
    has_opaque_data = b'"data"' in document and bool(_DATA_IS_OPAQUE.search(document))
    # The latest strings with only commas and colons between them.
    earlier: deque[bytes] = deque(maxlen=_PROGRAM_REACH)
    # The field whose list the latest string is in.
    position, list_name = 0, b""
    for match in jsonio.STRING_LITERAL.finditer(document):
        literal, between = match[0], document[position : match.start()].strip()
        if literal == b'"value"' and earlier and b"".join(between.split()) == b":{":
            # As in {"password": {"value": …}}, where the outer name is the one that counts.
            position = match.end()
            continue
        name, command, is_signed = b"", "", False
        if between != b",":
            list_name = earlier[-1] if earlier and b"".join(between.split()) == b":[" else b""
        if between == b":" and earlier:
            name = earlier[-1]
            is_signed = bool(_SIGNED_FIELD.fullmatch(name)) or (has_opaque_data and name == b'"data"')
            if (
                name.lower().endswith(b'value"')
                and len(earlier) > 2
                and earlier[-3].lower().endswith((b'name"', b'key"', b'type"'))
            ):
                name = earlier[-2]
        elif between != b"," or not earlier:
            earlier.clear()
        elif earlier[-1].startswith(b'"-') or literal.startswith(b'"-'):
            name = earlier[-1] if earlier[-1].startswith(b'"-') and not literal.startswith(b'"-') else b""
            command = "".join(f"{_short(word)} " for word in earlier)
        elif len(earlier) == 1 and document.startswith(b"]", match.end()) and b"-" in earlier[0]:
            # A pair, as headers are often listed.
            name = earlier[0]
        spelled = _short(name) or (name_of_item(_short(list_name)) if list_name else "")
        if spelled == "pass" and not {b'"user"', b'"username"'}.isdisjoint(earlier):
            spelled = f"user {spelled}"
        number = _NUMBER.match(document, match.end())
        number = number if number and certainty_of(_short(literal)) is Certainty.SURE else None
        yield JsonString(
            match.start(), literal, spelled if certainty_of(spelled) else "", command, is_signed, number
        )
        earlier.append(literal)
        position = match.end()


def _short(literal: bytes) -> str:
    return literal[1:-1].decode(errors="replace") if len(literal) <= _LONGEST_NAME else ""
