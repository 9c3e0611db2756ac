"""Where a value ends, with quotes around it or without."""

import re

from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.rules.lazy_patterns import lazy_pattern
from context_time_machine.records.masking.rules.literals import is_between_strings

LONGEST_QUOTED = 8192

OPENING_QUOTE = lazy_pattern(r"""[bfruLN@]?(\"\"\"|'''|''(?=[^\s'"]{4,100}'')|["'`])""")
RUN = lazy_pattern(r"""(?:[^\s"'`\\\x00\x1b]++|(?<![(\[{=])['\\`](?=\w))*+""")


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
