"""The strings of a JSON document, each with what the strings before it say about it."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.records.masking.rules.names import Certainty, certainty_of
from context_time_machine.records.masking.rules.nesting import Nesting

_LONGEST_NAME = 100
_PROGRAM_REACH = 20

# Providers verify these byte for byte, and random base64 can match a pattern by chance.
_SIGNED_FIELD = re.compile(rb'"(?:\w*signature|encrypted_\w+|thoughtSignature)"')
_DATA_IS_OPAQUE = re.compile(rb'"(?:redacted_thinking|reasoning\.encrypted|base64|input_audio)"')
_NUMBER = re.compile(rb"\s*+:\s*+(\d{4,100}+)\s*+[,}]")
_BRACKET = re.compile(rb"[\[\]{}]")
_IS_A_FIELD = re.compile(rb"\s*+:")
# The value codec wraps what JSON cannot hold. These fields of a wrapper are the value itself.
_TAG = b'"$"'
_WRAPPED = (b'"items"', b'"value"', b'"fields"', b'"parts"')
_SPELLED_OUT = (b'"bytes"', b'"bytearray"', b'"uuid"')
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,[A-Za-z0-9+/=]*\Z")


class JsonString(NamedTuple):
    start: int
    literal: bytes
    # That of its field, or of the flag before it, if that may be a credential's.
    name: str
    # Where it lies, if that is in a list or an object that has a credential's name.
    nesting: Nesting | None
    # The words before it, if it may be a flag or a flag's value in a list that is a command.
    command: str
    is_signed: bool
    # The number that follows, if the string is the name of a field that holds a password.
    number: re.Match[bytes] | None

    def is_opaque(self, text: str, *, keep_signed: bool) -> bool:
        return (keep_signed and self.is_signed and " " not in text) or bool(_DATA_URL.match(text))


class _Containers:
    """The lists and objects that are open."""

    def __init__(self) -> None:
        # For each: where it lies, and the codec's tag if it is a wrapper.
        self._open: list[tuple[Nesting | None, bytes]] = [(None, b"")]

    def follow(self, between: bytes, last_string: bytes) -> None:
        field = last_string if between.startswith(b":") else None
        for bracket in _BRACKET.findall(between):
            if bracket in b"[{":
                name = _short(field) if field else ""
                certainty = certainty_of(name)
                nesting = self._inside(field)
                if certainty and (nesting is None or certainty >= nesting.certainty):
                    nesting = Nesting(name, certainty)
                self._open.append((nesting, b""))
            elif len(self._open) > 1:
                self._open.pop()
            field = None

    def tag(self, literal: bytes) -> None:
        self._open[-1] = (self._open[-1][0], literal)

    def nesting_of_string(
        self, document: bytes, string: re.Match[bytes], field: bytes | None
    ) -> Nesting | None:
        if (outer := self._open[-1][0]) is None:
            return None
        return outer.field_name() if _IS_A_FIELD.match(document, string.end()) else self._inside(field)

    def _inside(self, field: bytes | None) -> Nesting | None:
        outer, tag = self._open[-1]
        if outer is None or field is None:
            return outer and outer.item()
        if tag:
            is_data = (
                field in (b'"text"', b'"base64"')
                if tag in _SPELLED_OUT
                else field in _WRAPPED and tag != b'"enum"'
            )
            return outer if is_data else None
        inner = outer.field(_short(field))
        return inner if inner.certainty else None


def strings_of(document: bytes) -> Iterator[JsonString]:
    has_opaque_data = b'"data"' in document and bool(_DATA_IS_OPAQUE.search(document))
    # The latest strings with only commas and colons between them.
    earlier: deque[bytes] = deque(maxlen=_PROGRAM_REACH)
    position, containers = 0, _Containers()
    for match in jsonio.STRING_LITERAL.finditer(document):
        literal, between = match[0], document[position : match.start()].strip()
        if between not in (b",", b":"):
            containers.follow(between, earlier[-1] if earlier else b"")
        elif between == b":" and earlier and earlier[-1] == _TAG:
            containers.tag(literal)
        nesting = containers.nesting_of_string(
            document, match, earlier[-1] if between == b":" and earlier else None
        )
        name, command, is_signed = b"", "", False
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
        spelled = _short(name)
        if spelled == "pass" and not {b'"user"', b'"username"'}.isdisjoint(earlier):
            spelled = f"user {spelled}"
        number = _NUMBER.match(document, match.end())
        number = number if number and certainty_of(_short(literal)) is Certainty.SURE else None
        yield JsonString(
            match.start(),
            literal,
            spelled if certainty_of(spelled) else "",
            nesting,
            command,
            is_signed,
            number,
        )
        earlier.append(literal)
        position = match.end()


def _short(literal: bytes) -> str:
    return literal[1:-1].decode(errors="replace") if len(literal) <= _LONGEST_NAME else ""
