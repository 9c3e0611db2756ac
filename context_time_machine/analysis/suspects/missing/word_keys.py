"""A text as a set of keys, so that prose, names in code and values can be compared."""

import re
from collections.abc import Iterator
from functools import lru_cache

from context_time_machine.analysis.facts.passages import SegmentedText
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.terms import stem
from context_time_machine.analysis.language.tokens import as_phrase, tokens_of

Keys = frozenset[str]

# The stemmer knows only English. Elsewhere, a word's forms mostly share its first letters.
_KEY_LENGTH = 6
_FILLERS = (
    lexicon.FUNCTION_WORDS
    | lexicon.FOREIGN_WORDS
    | lexicon.NEGATORS
    | {"s", "t", "don", "ll", "die", "den", "dem", "ein", "un", "en", "y", "o", "et", "ou", "oder", "bitte"}
)
# What a command does, in the words that a rule would use.
_PLAIN = {"rm": "delete", "rmdir": "delete", "unlink": "delete", "mv": "move", "erase": "delete"}
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
# Hiragana is left out, since it mostly holds grammar.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u30a0-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def keys_in(text: str) -> Keys:
    keys = set(map(_key, tokens_of(_CAMEL.sub(" ", text))))
    if not text.isascii():
        keys.update(run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(len(run) - 1))
    return frozenset(keys - {""})


def phrase_of(text: str) -> str:
    """Its keys in order, so that `in` finds a path or a command in a longer text. Empty if it has none."""
    keys = [_key(token) or token for token in tokens_of(_CAMEL.sub(" ", text))]
    return as_phrase(keys) if keys else ""


@lru_cache(maxsize=100_000)
def _key(token: str) -> str:
    if not token.isalpha():
        return token
    if token in _FILLERS or (len(token) == 1 and not token.isascii()):
        return ""
    return stem(_PLAIN.get(token, token)[:40])[:_KEY_LENGTH]


class Sentence:
    def __init__(self, source: Unescaped, segments: SegmentedText, span: tuple[int, int]) -> None:
        self._source, self._segments, self._span = source, segments, span
        self.text = source.text[slice(*span)]

    @property
    def quote(self) -> str:
        """As the record has it, escapes and all."""
        return self._source.original[slice(*self._source.original_span(*self._span))]

    @property
    def heading(self) -> str:
        """Of the list that it is an item of."""
        return self._segments.heading_above(self._span) if re.match(r"[-*•]|\d\d?[.)]", self.text) else ""


def sentences_in(text: str) -> Iterator[Sentence]:
    """Those of its prose, without its blocks of code."""
    source = Unescaped(text)
    prose = _FENCED.sub(lambda code: "\n" * len(code[0]), source.text)
    segments = SegmentedText(prose, None, is_talk=False)
    for start, end in segments.segments:
        if kept := (whole := prose[start:end]).strip():
            first = start + whole.index(kept)
            yield Sentence(source, segments, (first, first + len(kept)))
