"""Masks: secrets become keyed hashes, so that equal secrets stay equal and different ones differ."""

import hmac
import json
import re
import threading
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from context_time_machine.errors import BadInput
from context_time_machine.records import jsonio
from context_time_machine.records.escapes import Unescaped
from context_time_machine.records.needles import needle_finder
from context_time_machine.records.secret_shapes import OPEN_ENDING, SHAPES, is_distinctive, without_scheme

Span = tuple[int, int]
Patterns = Iterable[str | re.Pattern[str]]

MASK = re.compile(r"\[masked:[0-9a-f]{12}\]")

_SHAPE_FINDER = needle_finder(needle.encode() for needle, _ in SHAPES)
_MAX_CREDENTIALS = 1024
# How far back a user's pattern may have begun in text that is still arriving.
_PATTERN_REACH = 256

# Providers verify these byte for byte, and random base64 can match a pattern by chance.
_SIGNED_FIELD = re.compile(rb'"(?:\w*signature|encrypted_\w+)"\s*:\s*\Z')
_DATA_FIELD = re.compile(rb'"data"\s*:\s*\Z')
_DATA_IS_OPAQUE = re.compile(rb'"(?:redacted_thinking|reasoning\.encrypted|base64|input_audio)"')
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,[A-Za-z0-9+/=]*\Z")


def compile_patterns(patterns: Patterns | str | re.Pattern[str]) -> list[re.Pattern[str]]:
    compiled = []
    for pattern in [patterns] if isinstance(patterns, str | re.Pattern) else patterns:
        try:
            compiled.append(re.compile(pattern))
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(f"redaction pattern {pattern!r} is not a regular expression: {error}") from None
    return compiled


def spell_pattern(pattern: re.Pattern[str]) -> str:
    letters = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}
    flags = "".join(letter for flag, letter in letters.items() if pattern.flags & flag)
    return (
        f"(?{flags}){pattern.pattern}"
        if flags and not pattern.pattern.startswith(f"(?{flags})")
        else pattern.pattern
    )


class Redactor:
    """Masks key-shaped strings, the credentials that it has learned, and the user's patterns."""

    def __init__(self, key: bytes, patterns: Patterns = ()) -> None:
        self._key = key
        self.patterns = compile_patterns(patterns)
        self._credentials: dict[str, bytes] = {}
        # Another object whenever a credential has been learned.
        self.needles: frozenset[bytes] = frozenset()
        self.learning = threading.RLock()

    def learn(self, credential: str) -> None:
        """Mask this value from now on, wherever it appears."""
        if credential in self._credentials or not is_distinctive(credential):
            return
        # The longest plain run is there however a serialiser chose to escape the rest.
        needle = max(re.findall(r"[A-Za-z0-9]*", credential), key=len).encode()
        spellings = (credential, json.dumps(credential)[1:-1], quote(credential, "", errors="replace"))
        # Replaced, never changed in place: other threads may be reading.
        with self.learning:
            latest = list(self._credentials.items())[-_MAX_CREDENTIALS:]
            self._credentials = dict(latest) | dict.fromkeys(spellings, needle)
            self.needles = frozenset(self._credentials.values())

    def mask_credential(self, value: str) -> str:
        """Mask a value whose place shows it to be a credential, however short. A sentence is left."""
        credential = without_scheme(value)
        if len(credential) < 4 or " " in credential or MASK.fullmatch(credential):
            return value
        self.learn(credential)
        return value.removesuffix(credential) + self.mask_for(credential)

    def fingerprint(self, secret: str) -> str:
        return hmac.digest(self._key, secret.encode(errors="surrogatepass"), "sha256").hex()[:12]

    def mask_for(self, secret: str) -> str:
        return f"[masked:{self.fingerprint(secret)}]"

    def mask(self, text: str) -> str:
        return self._replace(text, self.spans(text))

    def mask_bytes(self, data: bytes) -> bytes:
        if not self.may_match(data):
            return data
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_json(self, document: bytes, *, keep_signed: bool = True, use_patterns: bool = True) -> bytes:
        """Mask inside the strings of a JSON document. Every other byte stays as it is."""
        if not self.may_match(document):
            return document
        opaque_data = keep_signed and bool(_DATA_IS_OPAQUE.search(document))

        def mask_literal(match: re.Match[bytes]) -> bytes:
            if not self.may_match(match[0]):
                return match[0]
            text = jsonio.loads(match[0])
            before = document[max(0, match.start() - 64) : match.start()]
            signed = keep_signed and (
                _SIGNED_FIELD.search(before) or (opaque_data and _DATA_FIELD.search(before))
            )
            if (signed and " " not in text) or _DATA_URL.match(text):
                # A field that only shares the name, and holds a key, must still lose it.
                spans = [span for span in self._builtin_spans(text) if span == (0, len(text))]
            else:
                spans = self.spans(text, use_patterns=use_patterns)
            return jsonio.dumps(self._replace(text, spans)) if spans else match[0]

        return jsonio.STRING_LITERAL.sub(mask_literal, document)

    def may_match(self, data: bytes) -> bool:
        """A quick test with no false negatives."""
        if self.patterns or _SHAPE_FINDER.search(data):
            return True
        for needle in self.needles:  # noqa: SIM110
            if data.find(needle) >= 0:
                return True
        return False

    def spans(self, text: str, *, use_patterns: bool = True) -> list[Span]:
        """Where the secrets are: sorted, merged, and never inside an existing mask."""
        patterns = self.patterns if use_patterns else []
        found = [*self._builtin_spans(text), *_pattern_spans(patterns, text)]
        if "\\" in text:
            view = Unescaped(text)
            seen = [*self._builtin_spans(view.text), *_pattern_spans(patterns, view.text)]
            found += ((view.source_offset(start), view.source_offset(end)) for start, end in seen)
        merged: list[Span] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return list(_outside_masks(text, merged)) if merged and "[masked:" in text else merged

    def settled_length(self, text: str) -> int:
        """How much of a text that is still arriving can be masked now, whatever follows."""
        ending = OPEN_ENDING.search(text)
        settled = ending.start() if ending else len(text)
        if self.patterns or any(" " in credential for credential in self._credentials):
            settled = min(settled, max(0, len(text) - _PATTERN_REACH))
        return min([settled, *(start for start, end in self.spans(text) if end >= settled)])

    def _builtin_spans(self, text: str) -> Iterator[Span]:
        for needle, shape in SHAPES:
            if needle in text:
                group = "secret" if shape.groupindex else 0
                yield from (match.span(group) for match in shape.finditer(text))
        for credential in self._credentials:
            start = text.find(credential)
            while start >= 0:
                yield start, start + len(credential)
                start = text.find(credential, start + len(credential))

    def _replace(self, text: str, spans: list[Span]) -> str:
        pieces: list[str] = []
        position = 0
        for start, end in spans:
            pieces += (text[position:start], self.mask_for(text[start:end]))
            position = end
        return "".join([*pieces, text[position:]])


def _pattern_spans(patterns: list[re.Pattern[str]], text: str) -> Iterator[Span]:
    return (match.span() for pattern in patterns for match in pattern.finditer(text) if match[0])


def _outside_masks(text: str, spans: list[Span]) -> Iterator[Span]:
    masks = [match.span() for match in MASK.finditer(text)]
    for start, end in spans:
        for mask_start, mask_end in masks:
            if mask_start < end and start < mask_end:
                if start < mask_start:
                    yield start, mask_start
                start = mask_end
        if start < end:
            yield start, end
