"""What a mask may be the hash of. A tool can show a secret in another form than its file has."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, product
from urllib.parse import unquote

from context_time_machine.common import jsonio
from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.known_values import spellings_of
from context_time_machine.records.masking.redaction import MASK

_SPELLED_ONE_WAY = re.compile(r"[\w.~-]*", re.ASCII)
# A line, what follows its first separator, a word, one inside punctuation, a flag's value and a quotation.
_VALUES = tuple(
    map(
        re.compile,
        (
            r".+",
            r"[=:](.+)",
            r"\S{4,}",
            r"""[^\s"'=:,;<>()]{4,}""",
            r"""(?<![\w-])-[A-Za-z]([^\s"']+)""",
            r'"((?:[^"\\\n]|\\.)++)"',
            r"'([^'\n]++)'",
        ),
    )
)
_WORDS = (re.compile(r"[!-~]{4,}"), re.compile(r"[\w-]{4,}"))
_AROUND_A_WORD = ".,;:?!`*\"'()[]{}"
_MOST_WORDS_IN_A_PHRASE = 8
# What a tool puts where it cuts, as far as that may be masked along with a value.
_CUT_MARKS = ("", "..", "...", "…", "[truncated]")
_LONGEST_VALUE = 200
_LAST_NUMBER = re.compile(r"(.*?)( *)(\d{1,9})(\D*)")
_LONGEST_MARGIN = 100
_WIDEST_LINE_NUMBER = 8


def spellings(guess: str) -> set[str]:
    """A mask is of the secret as it was spelled there, which may have been inside JSON or a URL."""
    found = {guess}
    if not _SPELLED_ONE_WAY.fullmatch(guess):
        for plain in {guess, UnescapedSource(guess).text, guess.replace("\r\n", "\n")}:
            once = {*spellings_of(plain), json.dumps(plain, ensure_ascii=False)[1:-1], repr(plain)[1:-1]}
            found |= once | {json.dumps(spelling)[1:-1] for spelling in once}
    return found


def values_in(text: str) -> Iterator[str]:
    """The agent may have shown a value under another name than the text has for it, or none."""
    return (guess.strip() for value in _VALUES for guess in value.findall(text))


def on_one_line(text: str) -> str:
    """As a tool that parses JSON would show it, or nothing if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.dumps(jsonio.loads(text.encode()), ensure_ascii=False)
    return ""


def words_in(text: str) -> set[str]:
    """`values_in`, for prose too."""
    words = {*values_in(text), *(word for pattern in _WORDS for word in pattern.findall(text))}
    return {form for word in words for form in _trimmed(word)}


def phrases_in(text: str) -> Iterator[str]:
    for words in map(str.split, text.splitlines()):
        for start in range(len(words)):
            for end in range(start + 2, min(start + _MOST_WORDS_IN_A_PHRASE, len(words)) + 1):
                yield from _trimmed(" ".join(words[start:end]))


def readings(secret: str) -> set[str]:
    """What a model that was shown it may write instead: a part of it, or what it encodes."""
    found = {secret, unquote(secret)}
    with suppress(ValueError):
        found.add(base64.b64decode(secret, validate=True).decode())
    return found.union(*map(words_in, found))


def margins_in(texts: Iterable[str]) -> list[str]:
    """What stands before a mask on its line. A tool may have put the like before each line of the secret."""
    found: dict[str, None] = {}
    for text in (UnescapedSource(text).text for text in texts if "[masked:" in text):
        for mask in MASK.finditer(text):
            before = text[max(0, mask.start() - _LONGEST_MARGIN) : mask.start()]
            found[re.split(r"""[\n"']""", before)[-1]] = None
    return list(filter(None, found))


def layouts(secret: str, margins: Iterable[str]) -> Iterator[str]:
    """A secret of several lines, behind line numbers, diff marks or an indent."""
    first, *rest = secret.split("\n")
    for margin in margins if rest else ():
        yield f"\n{margin}".join([first, *rest])
        if numbered := _LAST_NUMBER.fullmatch(margin):
            before, spaces, digits, after = numbered.groups()
            own_width = len(spaces + digits)
            # The first line loses its padding if the output is stripped.
            for width in [own_width] if spaces or before else range(own_width, _WIDEST_LINE_NUMBER + 1):
                numbers = (str(n).zfill(len(digits)).rjust(width) for n in count(int(digits) + 1))
                yield "\n".join([first, *(f"{before}{next(numbers)}{after}{line}" for line in rest)])


def beginnings(secret: str) -> Iterator[str]:
    """What is left of it when output is cut short."""
    marks = _CUT_MARKS if len(secret) <= _LONGEST_VALUE else ("",)
    return (secret[:end] + mark for end, mark in product(range(1, len(secret) + 1), marks))


def _trimmed(word: str) -> set[str]:
    """The last mark of `hunter2!.` is the sentence's, and the one before it may not be."""
    bare = word.strip(_AROUND_A_WORD)
    return {word} if bare == word else {word, word[:-1], word[1:-1], bare}
