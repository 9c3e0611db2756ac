"""payloads.jsonl: every long string and every body, once.

A stored JSON document holds "@payload:N" in place of a long string. The swap is made on the
document's bytes, so nothing is parsed and nothing else about it changes.
"""

import base64
import re
from collections.abc import Callable
from hashlib import blake2b

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.lines import LineWriter

LONG = 256
MARKER = b"@payload:"

# Looking for one byte is many times quicker than looking for several.
_AT_SIGN = MARKER[0]
_ESCAPED_QUOTE = re.compile(rb'\\[\\"]')
_UP_TO_BRACKET = re.compile(rb'((?:[^][{}"]++|%b)*+)([][{}])' % jsonio.STRING_LITERAL.pattern)
# A string this long may be stored as a change to an earlier one that starts or ends the same way.
_EDIT_MIN, _EDIT_MAX = 4096, 4 << 20
_EDGE = 48
VALUE = b'"value":'


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def is_stored_as_it_is(document: bytes) -> bool:
    """A quick test that `shorten` and `share` would change nothing."""
    return len(document) < LONG and _AT_SIGN not in document


def longest_match(matches: Callable[[int, int], bool], limit: int) -> int:
    """The largest n up to `limit` for which units 0 to n match. `matches(a, b)` tests units a to b."""
    low, high = 0, limit
    while low < high:
        middle = (low + high + 1) // 2
        if matches(low, middle):
            low = middle
        else:
            high = middle - 1
    return low


class PayloadWriter:
    """Everything given to this class has been masked already."""

    def __init__(self, lines: LineWriter) -> None:
        self._lines = lines
        self._numbers: BoundedDict[bytes, int] = BoundedDict(20_000)
        self._by_edge: BoundedDict[bytes, tuple[int, bytes]] = BoundedDict(32)

    def shorten(self, document: bytes) -> bytes:
        """Swap the long strings of a JSON document for references."""
        # Data that holds the marker is swapped too, so that every marker left is a reference.
        has_marker = _AT_SIGN in document and MARKER in document
        if len(document) < LONG and not has_marker:
            return document
        # With escaped quotes blanked out, every other piece between quotes is a string.
        blanked = _ESCAPED_QUOTE.sub(b"..", document)
        between_quotes = blanked.split(b'"')
        if not has_marker and max(map(len, between_quotes)) < LONG:
            return document
        pieces: list[bytes] = []
        copied = start = 0
        for outside, string in zip(between_quotes[::2], between_quotes[1::2], strict=False):
            start += len(outside)
            end = start + len(string) + 2
            if len(string) >= LONG or (has_marker and MARKER in string):
                pieces += (document[copied:start], self.reference(document[start:end]))
                copied = end
            start = end
        return b"".join([*pieces, document[copied:]])

    def share(self, document: bytes, *, keep_levels: int) -> bytes:
        """`shorten`, and also swap the large lists and objects below the top `keep_levels`.

        An agent's whole state, passed to every tool, is then stored as a change to each part that grew.
        """
        document = self.shorten(document)
        if len(document) < _EDIT_MIN:
            return document
        levels: list[list[bytes]] = [[]]
        position = 0
        while match := _UP_TO_BRACKET.match(document, position):
            position = match.end()
            if match[2] in b"[{":
                levels[-1].append(match[1])
                levels.append([match[2]])
            else:
                closed = b"".join([*levels.pop(), match[0]])
                is_shared = len(closed) >= 4 * LONG and len(levels) > keep_levels
                levels[-1].append(self.reference(closed) if is_shared else closed)
        return b"".join([*levels[0], document[position:]])

    def reference(self, value: bytes) -> bytes:
        return b'"@payload:%d"' % self.add_value(value)

    def add_value(self, value: bytes) -> int:
        """Store one line of JSON."""
        key = digest(value)
        if number := self._numbers.get(key):
            return number
        if not _EDIT_MIN <= len(value) <= _EDIT_MAX:
            return self._numbers.put(key, self._lines.append_numbered(VALUE + value))
        edges = (value[:_EDGE], value[-_EDGE:])
        base = self._by_edge.get(edges[0]) or self._by_edge.get(edges[1])
        number = self._lines.append_numbered((base and _as_edit(value, *base)) or VALUE + value)
        for edge in edges:
            self._by_edge.put(edge, (number, value))
        return self._numbers.put(key, number)

    def add_body(self, body: bytes, *, is_json: bool) -> int:
        """Store an HTTP body so that it comes back byte for byte."""
        if is_json:
            # A short body is nearly all envelope, with nothing worth sharing.
            stored = body if len(body) < 4 * LONG and _AT_SIGN not in body else self.shorten(body)
            return self._lines.append_numbered(b'"json":' + jsonio.dumps(stored.decode()))
        try:
            fields = b'"text":' + jsonio.dumps(body.decode())
        except UnicodeDecodeError:
            fields = b'"base64":"%b"' % base64.b64encode(body)
        key = digest(fields)
        return self._numbers.get(key) or self._numbers.put(key, self._lines.append_numbered(fields))


def _as_edit(value: bytes, base_number: int, base: bytes) -> bytes | None:
    """`value` as the head and tail of `base` around a new middle, if that saves half or more."""
    limit = min(len(value), len(base))
    new, old = len(value), len(base)
    enough = new // 4
    # A saving of half needs a quarter at one end; most strings fail this one comparison.
    if value[:enough] != base[:enough] and value[-enough:] != base[-enough:]:
        return None
    head = longest_match(lambda a, b: value[a:b] == base[a:b], limit)
    tail = longest_match(lambda a, b: value[new - b : new - a] == base[old - b : old - a], limit - head)
    while head < new and _continues_a_character(value[head]):
        head -= 1
    while tail and _continues_a_character(value[new - tail]):
        tail -= 1
    if head + tail < new // 2:
        return None
    edit = {"base": base_number, "head": head, "middle": value[head : new - tail].decode(), "tail": tail}
    return jsonio.dumps(edit | {"base_size": old})[1:-1]


def _continues_a_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
