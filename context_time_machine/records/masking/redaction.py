"""Masks: secrets become keyed hashes, so that equal secrets stay equal and different ones differ."""

import hmac
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.user_patterns import PatternTooSlow, UserPattern
from context_time_machine.records.masking.credential_fields import is_distinctive, without_scheme
from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.json_strings import JsonString, strings_of
from context_time_machine.records.masking.known_values import KnownValues
from context_time_machine.records.masking.numbers import as_masked_number, fitted
from context_time_machine.records.masking.rules.assignments import secrets_in_value
from context_time_machine.records.masking.rules.literals import is_given_openly, is_plain, is_worth_seeking
from context_time_machine.records.masking.rules.names import Certainty
from context_time_machine.records.masking.rules.nesting import Nesting
from context_time_machine.records.masking.rules.scanner import find_secrets, may_hold_a_secret, open_ending

Span = tuple[int, int]
Patterns = Iterable[str | re.Pattern[str]]

MASK = re.compile(r"\[masked:[0-9a-f]{12}\]")

# How far back a user's pattern may have begun in text that is still arriving.
_PATTERN_REACH = 256

TAG = "$"

_DATA_FIELDS = frozenset({"text", "parts", "items", "value", "fields", "args", "private", "extra", "cause"})


def compile_patterns(patterns: Patterns | str | re.Pattern[str]) -> list[re.Pattern[str]]:
    """These only carry the patterns. A `Redactor` runs them, under a time limit."""
    given = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
    checked = (UserPattern(pattern, role="redaction pattern") for pattern in given)
    return [re.compile(pattern.pattern, pattern.flags) for pattern in checked]


def spell_pattern(pattern: re.Pattern[str]) -> str:
    return UserPattern(pattern).spelled


class Redactor:
    """Masks what the built-in rules find, the secrets that it has learned, and the user's patterns.

    Whatever masks may raise `PatternTooSlow`, and then gives no text at all.
    """

    def __init__(self, key: bytes, patterns: Patterns = ()) -> None:
        self._key = key
        self.patterns = compile_patterns(patterns)
        self._timed_patterns: dict[re.Pattern[str], UserPattern] = {}
        # Apart, so that a file full of secrets cannot push out the agent's own keys.
        self._credentials, self._found = KnownValues(), KnownValues(may_be_plain=True)
        # Another object whenever a secret has been learned.
        self.needles: frozenset[bytes] = frozenset()
        self.learning = threading.RLock()

    def learn(self, credential: str) -> None:
        """Mask this value from now on, wherever it appears."""
        if credential not in self._credentials and is_distinctive(credential):
            with self.learning:
                self._credentials = self._credentials.with_more([credential])
                self.needles = self._credentials.needles | self._found.needles

    def learn_found(self, secrets: Iterable[str], text: str = "") -> None:
        """`learn`, for what a text gave away. The model may repeat it, or use it in a command."""
        unknown = (secret for secret in secrets if secret not in self._found and is_worth_seeking(secret))
        if new := [secret for secret in unknown if not (is_plain(secret) and is_given_openly(secret, text))]:
            with self.learning:
                self._found = self._found.with_more(new)
                self.needles = self._credentials.needles | self._found.needles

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
        return self.mask_for_guess(secret)

    def mask_for_guess(self, value: str) -> str:
        """Unlike `mask_for`, it never makes a subclass remember the value."""
        return f"[masked:{self.fingerprint(value)}]"

    def mask_at(self, text: str, start: int, end: int) -> str:
        return fitted(self.mask_for(text[start:end]), text, start, end)

    def mask(self, text: str) -> str:
        return self.replace(text, self.spans(text))

    def mask_bytes(self, data: bytes) -> bytes:
        if not self.may_match(data):
            return data
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_json(self, document: bytes, *, keep_signed: bool = True, use_patterns: bool = True) -> bytes:
        """Mask inside the strings of a JSON document. Every other byte stays as it is."""
        if not self.may_match(document):
            return document
        needles = self.needles
        masked = self._mask_strings(document, keep_signed, use_patterns)
        # A secret that one string gave away may stand bare in an earlier one.
        return masked if needles is self.needles else self._mask_strings(document, keep_signed, use_patterns)

    def may_match(self, data: bytes) -> bool:
        """A quick test with no false negatives."""
        return may_hold_a_secret(data) or self.may_know(data)

    def may_know(self, data: bytes) -> bool:
        """`may_match`, without the built-in rules."""
        # On bytes, `in` first tries its operand as a number, and that failure costs more than the search.
        return bool(self.patterns) or any(map(data.count, self.needles))

    def spans(
        self,
        text: str,
        *,
        name: str = "",
        nesting: Nesting | None = None,
        trusted: Certainty | None = None,
        use_patterns: bool = True,
        learns: bool = True,
    ) -> list[Span]:
        """Where the secrets are: sorted, merged, and never inside an existing mask.

        `name` is that of the field or flag whose value the text is, and `nesting` is where that lies.
        `trusted` is as for `find_secrets`.
        """
        view = UnescapedSource(text)
        findings = list(find_secrets(view, trusted))
        found = list(secrets_in_value(name, text, trusted)) if name else []
        found += nesting.secrets(text, 0, len(text)) if nesting else ()
        if learns and (found or findings):
            self.learn_found(text[start:end] for start, end in found)
            placed = {view.text[start:end]: None for start, end, by_place in findings if by_place}
            self.learn_found(placed, view.text)
        seen = [(start, end) for start, end, _ in findings]
        seen += self._given_spans(view.text, use_patterns)
        found += (view.original_span(start, end) for start, end in seen)
        if view.text != text:
            found += self._given_spans(text, use_patterns)
        merged: list[Span] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return list(_outside_masks(text, merged)) if merged and "[masked:" in text else merged

    def settled_length(self, text: str) -> int:
        """How much of a text that is still arriving can be masked now, whatever follows."""
        settled = open_ending(text)
        if self.patterns or self._credentials.have_spaces or self._found.have_spaces:
            settled = min(settled, max(0, len(text) - _PATTERN_REACH))
        return min([settled, *(start for start, end in self.spans(text, learns=False) if end >= settled)])

    def replace(self, text: str, spans: Iterable[Span]) -> str:
        """Put a mask in each of the spans, which are sorted and apart."""
        return _with_masks(text, spans, self.mask_at)

    def replace_exactly(self, text: str, spans: Iterable[Span]) -> str:
        """`replace`, for a file: nothing is fitted, so putting the values back gives the same bytes."""
        return _with_masks(text, spans, lambda text, start, end: self.mask_for_guess(text[start:end]))

    def _mask_strings(self, document: bytes, keep_signed: bool, use_patterns: bool) -> bytes:
        pieces: list[bytes] = []
        position = 0
        for string in strings_of(document):
            # The whole document has passed the quick test, so one string that is nearly all of it will too.
            is_nearly_all = len(string.literal) > 0.9 * len(document)
            if (
                is_nearly_all
                or string.name
                or string.nesting
                or string.command
                or self.may_match(string.literal)
            ):
                text = jsonio.loads(string.literal)
                if spans := self._spans_in_string(string, text, keep_signed, use_patterns):
                    pieces += (document[position : string.start], jsonio.dumps(self.replace(text, spans)))
                    position = string.start + len(string.literal)
            if number := string.number:
                self.learn_found([digits := number[1].decode()])
                pieces += (
                    document[position : number.start(1)],
                    as_masked_number(self.mask_for(digits)).encode(),
                )
                position = number.end(1)
        return b"".join([*pieces, document[position:]]) if pieces else document

    def _spans_in_string(
        self, string: JsonString, text: str, keep_signed: bool, use_patterns: bool
    ) -> list[Span]:
        if string.is_opaque(text, keep_signed=keep_signed):
            # A field that only shares the name, and holds a key, must still lose it.
            spans = self.spans(text, use_patterns=False, learns=False)
            return [span for span in spans if span == (0, len(text))]
        spans = self.spans(text, name=string.name, nesting=string.nesting, use_patterns=use_patterns)
        if string.command and not spans:
            shift = len(string.command)
            in_command = self.spans(string.command + text, use_patterns=False)
            return [(start - shift, end - shift) for start, end in in_command if start >= shift]
        return spans

    def _given_spans(self, text: str, use_patterns: bool) -> Iterator[Span]:
        yield from self._credentials.spans(text)
        yield from self._found.spans(text)
        for pattern in self.patterns if use_patterns else ():
            # One object for all texts, so that a slow pattern costs its spare seconds only once.
            timed = self._timed_patterns.get(pattern) or UserPattern(pattern)
            try:
                yield from self._timed_patterns.setdefault(pattern, timed).spans(text)
            except PatternTooSlow:
                # Not quoted, since it may itself be the secret.
                raise PatternTooSlow(
                    f"redaction pattern {self.patterns.index(pattern) + 1} takes too long to match; "
                    "simplify it, above all any repeat inside a repeat"
                ) from None


def _with_masks(text: str, spans: Iterable[Span], mask_at: Callable[[str, int, int], str]) -> str:
    pieces, position = list[str](), 0
    for start, end in spans:
        pieces += (text[position:start], mask_at(text, start, end))
        position = end
    return "".join([*pieces, text[position:]])


def _outside_masks(text: str, spans: list[Span]) -> Iterator[Span]:
    masks = [match.span() for match in MASK.finditer(text)]
    for start, end in spans:
        at = bisect_right(masks, start, key=lambda mask: mask[1])
        while at < len(masks) and masks[at][0] < end:
            if start < masks[at][0]:
                yield start, masks[at][0]
            start, at = masks[at][1], at + 1
        if start < end:
            yield start, end


def mask_encoded(encoded: Any, redactor: Redactor) -> Any:
    """Apply the user's patterns to an encoded value: to its data, and never to the codec's own words."""
    if isinstance(encoded, str):
        return redactor.mask(encoded)
    if isinstance(encoded, list):
        return [mask_encoded(item, redactor) for item in encoded]
    if isinstance(encoded, dict) and TAG in encoded:
        return {
            name: mask_encoded(value, redactor) if name in _DATA_FIELDS else value
            for name, value in encoded.items()
        }
    if isinstance(encoded, dict):
        return {redactor.mask(key): mask_encoded(value, redactor) for key, value in encoded.items()}
    if type(encoded) is int and (masked := redactor.mask(str(encoded))) != str(encoded):
        return masked
    return encoded
