"""The secrets in a value whose extent and name are known."""

from collections.abc import Iterator

from context_time_machine.records.masking.rules.lazy_patterns import lazy_pattern
from context_time_machine.records.masking.rules.literals import (
    SHORTEST_SECRET,
    is_reference,
    is_secret,
    repeats_its_name,
)
from context_time_machine.records.masking.rules.names import Certainty

Span = tuple[int, int]

# A value is judged by its start, so that the work for each name is bounded.
JUDGED = 256

SCHEME = lazy_pattern(r"(?i:bearer|basic|token|bot|api-?key|key|ntlm|negotiate|ssws|oauth) +(?=\S)")
COOKIE = lazy_pattern(r"""[ ]?([\w.%-]++)=([^\s;"']*+);?""")
_COOKIE_ATTRIBUTES = ("path", "domain", "expires", "max-age", "samesite")


def secrets_in_literal(
    text: str, start: int, end: int, name: str, certainty: Certainty, *, is_trusted: bool
) -> Iterator[Span]:
    if name.lower().endswith("cookie") and COOKIE.match(text, start, end):
        yield from secrets_in_cookies(text, start, end, is_trusted=is_trusted)
        return
    if scheme := SCHEME.match(text, start, end):
        start = scheme.end()
    value = text[start : min(end, start + JUDGED)]
    if (is_trusted and value and not is_reference(value)) or (
        is_secret(value, certainty) and not repeats_its_name(value, name)
    ):
        yield start, end


def secrets_in_cookies(text: str, start: int, end: int, *, is_trusted: bool) -> Iterator[Span]:
    while cookie := COOKIE.match(text, start, end):
        start, value = cookie.end(), cookie[2][:JUDGED]
        is_trusted_value = is_trusted and len(value) >= SHORTEST_SECRET and not is_reference(value)
        if cookie[1].lower() not in _COOKIE_ATTRIBUTES and (
            is_trusted_value or is_secret(value, Certainty.LIKELY)
        ):
            yield cookie.span(2)
