"""Mask a command that is a list of words, in which a value's extent is known."""

import re
from collections.abc import Iterator

from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.masking.rules.names import Certainty

_SETTING = re.compile(r"([\w.-]+)=")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c")


def named_words(words: list[str]) -> Iterator[tuple[str, int, str]]:
    """For each word: the name of the flag or variable that it sets, where the value starts, and the word."""
    for previous, word in zip(["", *words], words, strict=False):
        setting = None if _SCRIPT_FLAG.fullmatch(previous) else _SETTING.match(word)
        is_value = previous.startswith("-") and "=" not in previous and not word.startswith("-")
        if setting and not (is_value and word.rstrip("=") == setting[1]):
            yield setting[1], setting.end(), word
        else:
            yield previous if is_value else "", 0, word


def mask_command(words: list[str], redactor: Redactor, trusted: Certainty | None = None) -> list[str]:
    """A word may also be a whole command for a shell. `trusted` is as for `find_secrets`."""
    # Some flags take a password only after the name of a certain program.
    in_command = redactor.spans(" ".join(words), trusted=trusted, use_patterns=False)
    masked, start = [], 0
    for name, value_start, word in named_words(words):
        end = start + len(word)
        value = word[value_start:]
        if redactor.spans(value, name=name, trusted=trusted, use_patterns=False) == [(0, len(value))]:
            spans = [(value_start, len(word))]
        else:
            spans = [
                (first - start, last - start) for first, last in in_command if start <= first < last <= end
            ]
        text = redactor.replace(word, spans)
        masked.append(redactor.replace(text, redactor.spans(text, trusted=trusted)))
        start = end + 1
    return masked
