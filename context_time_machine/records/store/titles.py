"""A run's name, made from its first prompt."""

import re
import unicodedata

LONGEST = 60

# What a harness puts before the user's words, such as <environment_context>…</environment_context>.
_TAGGED_OPENING = re.compile(r"\s*<([A-Za-z][\w-]{0,60})(?:\s[^<>]{0,200})?>.*?</\1>", re.DOTALL)
_TAG = re.compile(r"</?[A-Za-z][\w-]{0,60}(?:\s[^<>]{0,200})?>")
_NUMBER = re.compile(r" \(\d{1,9}\)$")
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Controls, direction overrides and halves of an emoji. The two joiners are part of how words are spelled.
_UNSHOWN_CATEGORIES, _JOINERS = ("Cc", "Cf", "Cs", "Zl", "Zp"), "\u200c\u200d"
# A cut inside one of these could leave half of a secret, which no later mask would find.
_LAST_ASCII_WORD = re.compile(r"[!-~]+$")


def after_tags(prompt: str) -> str:
    start = 0
    while tagged := _TAGGED_OPENING.match(prompt, start):
        start = tagged.end()
    return prompt[start:].strip()


def title_of(masked_prompt: str) -> str:
    """Its start, on one line. The prompt is masked whole, since a cut can hide a secret's shape."""
    # Here, so that listing the records does not load the masking rules.
    from context_time_machine.records.masking.redaction import MASK

    words = (after_tags(masked_prompt) or masked_prompt)[: 100 * LONGEST]
    words = _ESCAPE_SEQUENCE.sub("", _TAG.sub(" ", MASK.sub("[masked]", words)))
    # A name that began with a dash would be taken for a flag.
    title = on_one_line(words).lstrip("-#*>` ")
    if len(title) <= LONGEST:
        return title
    start = title[:LONGEST]
    start = (_LAST_ASCII_WORD.sub("", start) if start[-1].isascii() else start[:-1]).rstrip()
    return start and f"{start}…"


def without_number(name: str) -> str:
    """Runs with the same title are numbered from `(2)`."""
    return _NUMBER.sub("", name)


def on_one_line(text: str) -> str:
    return " ".join("".join(letter if is_shown(letter) else " " for letter in text).split())


def is_shown(letter: str) -> bool:
    return letter in _JOINERS or unicodedata.category(letter) not in _UNSHOWN_CATEGORIES
