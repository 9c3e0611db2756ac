"""Where a named value ends, with quotes around it or without, and the secrets inside it."""

import re
from collections.abc import Iterator

from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.rules.literals import (
    SHORTEST_SECRET,
    is_between_strings,
    is_reference,
    is_secret,
    repeats_its_name,
)
from context_time_machine.records.masking.rules.names import Certainty
from context_time_machine.records.masking.rules.patterns import lazy_pattern

LONGEST_QUOTED = 8192

OPENING_QUOTE = lazy_pattern(r"""[bfruLN@]?(\"\"\"|'''|''(?=[^\s'"]{4,100}'')|["'`])""")
RUN = lazy_pattern(r"""(?:[^\s"'`\\\x00\x1b]++|(?<![(\[{=])['\\`](?=\w))*+""")

Span = tuple[int, int]

# A value is judged by its start, so that the work for each name is bounded.
JUDGED = 256

SCHEME = lazy_pattern(r"(?i:bearer|basic|token|bot|api-?key|key|ntlm|negotiate|ssws|oauth) +(?=\S)")
COOKIE = lazy_pattern(r"""[ ]?([\w.%-]++)=([^\s;"']*+);?""")
_COOKIE_ATTRIBUTES = ("path", "domain", "expires", "max-age", "samesite")


def closing_quote(view: UnescapedSource, quote: re.Match[str]) -> int | None:
    """A quote or a line break that has more backslashes than the opening quote is part of the value."""
    text, start, depth = view.text, quote.end(), view.backslashes_at(quote.start(1))
    end = text.find(quote[1], start, start + LONGEST_QUOTED)
    while end >= 0 and (backslashes := view.backslashes_at(end)) != depth:
        if backslashes < depth:
            end = -1
            break
        if (backslashes + 1) // (depth + 1) % 2:
            # The value ends in a backslash of its own.
            break
        end = text.find(quote[1], end + 1, start + LONGEST_QUOTED)
    while (
        quote[1] == "'" and end > start and text.startswith("''", end) and text[end + 2 : end + 3].isalnum()
    ):
        # YAML and SQL double a quote that is part of the value.
        end = text.find("'", end + 2, start + LONGEST_QUOTED)
    if end < 0 or ((newline := text.find("\n", start, end)) >= 0 and not view.backslashes_at(newline)):
        # Cut short, as a long output may be.
        end = run_end(RUN, text, start, start + LONGEST_QUOTED)
        is_whole = text[end : end + 1] in '\r\n"' and not text.startswith((",", ":", "]", "}"), start)
        return end if is_whole else None
    return None if is_between_strings(text[start:end]) else end


def run_end(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start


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
