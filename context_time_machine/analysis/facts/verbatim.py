"""Find a fact's own words, whatever their case, spacing and escaping, or a regular expression."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.facts.match import FactMatch
from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.statement import Conflict
from context_time_machine.analysis.language.terms import UNSPACED
from context_time_machine.common.user_patterns import UserPattern

_LETTER = rf"[^\W_{UNSPACED}]"
_PIECE = re.compile(rf"{_LETTER}+(?:(?<=\d)[.,](?=\d){_LETTER}+)*|\S")
_NEGATED = re.compile(
    r"\b(?:(?:not|never|no longer|(?:not|never,?) ever|cannot|no|nor|\w+n't)[*_]* +[*_]*|(?:not|never)\n"
    r"|(?:none of|not true that|false that|not the case that)\s+|non-"
    r"|(?:no longer|not|no|n't) (?:have|has|need) to "
    r"|(?:jamais|pas|nunca|não|nicht|nie|niet|kein\w*|\u043d\u0435) )\Z|(?:[不别勿]|不要|不能|禁止)\Z",
    re.IGNORECASE,
)
_SENTENCE_BREAK = re.compile(r"[.!?]\s+\S")
# A quotation this long may be cut in the middle of a word, and still be no other statement.
_LONG_QUOTATION = 8


class Wording:
    def __init__(self, fact: str) -> None:
        plain = Unescaped(fact).text
        self._plain, self._raw = _pattern(plain), _pattern(fact)
        words = re.findall("[a-z0-9]+", plain.lower())
        self._needle = max((word for word in words if "ss" not in word), key=len, default="")

    def find(self, text: Unescaped) -> FactMatch | None:
        negated = None
        for match, _ in self.occurrences(text):
            if match.status == "verbatim":
                return match
            negated = negated or match
        return negated

    def occurrences(self, text: Unescaped) -> Iterator[tuple[FactMatch, Span | None]]:
        """Each with its span in the unescaped text, if it was found there."""
        for searched, span, original in self._spans(text):
            negator = _NEGATED.search(searched, max(0, span[0] - 24), span[0])
            # A denial of the first few words does not deny a quotation that runs on into the next sentence.
            if not negator or not searched[span[0]].isalnum() or _SENTENCE_BREAK.search(searched, *span):
                yield FactMatch("verbatim", 1.0, original), span if searched is text.text else None
            else:
                conflict = Conflict("negation", None, negator[0].strip("*_ \n"))
                yield FactMatch("altered", 1.0, (original[0] - len(negator[0]), original[1]), conflict), None

    def _spans(self, text: Unescaped) -> Iterator[tuple[str, Span, Span]]:
        if not text.text.isascii() or self._needle in text.text.lower():
            for match in self._plain.finditer(text.text):
                yield text.text, match.span(), text.original_span(*match.span())
        # A backslash need not be an escape, as in C:\new.
        if text.original is not text.text:
            for match in self._raw.finditer(text.original):
                yield text.original, match.span(), match.span()


class Expression:
    def __init__(self, pattern: str) -> None:
        self._pattern = UserPattern(pattern, re.IGNORECASE | re.MULTILINE)

    def find(self, text: Unescaped) -> FactMatch | None:
        for searched in dict.fromkeys((text.original, text.text)):
            if found := self._pattern.first_span(searched):
                span = found if searched is text.original else text.original_span(*found)
                return FactMatch("verbatim", 1.0, span)
        return None


def _pattern(fact: str) -> re.Pattern[str]:
    pieces = _PIECE.findall(fact)
    if not pieces:
        return re.compile("(?!)")
    is_word = [bool(re.match(_LETTER, piece)) for piece in pieces]
    spelled = [re.sub("(?i)ss|ß", "(?:ss|ß)", re.escape(piece)) for piece in pieces]
    gaps = [r"\s++" if is_word[at] and is_word[at + 1] else r"\s*+" for at in range(len(pieces) - 1)]
    body = "".join(piece + gap for piece, gap in zip(spelled, [*gaps, ""], strict=True))
    is_long = sum(is_word) >= _LONG_QUOTATION
    return re.compile(
        (_opening(pieces[0], is_long) if is_word[0] else "")
        + body
        + (_closing(pieces[-1], is_long) if is_word[-1] else ""),
        re.IGNORECASE,
    )


def _opening(word: str, is_long: bool) -> str:
    if word[0].isdigit():
        return rf"(?<!{_LETTER})(?<!\d[.,](?=\d{{3}}(?!\d)))(?<!\d\.)(?<![ :]-)"
    return r"(?<!\bun)(?<!\bin)(?<!\bdis)(?<!\bn)" if is_long and word.isalpha() else f"(?<!{_LETTER})"


def _closing(word: str, is_long: bool) -> str:
    """So that $50 is not found in $500, $50.99 or $50k, nor "can" in "can't"."""
    if word[-1].isdigit():
        return r"(?!\d|\.0*[1-9]|,\d{3}(?!\d)|:(?!00)\d\d|[kmb]\b| (?:thousand|[mb]illion)\b)" + (
            "" if word.isdigit() else f"(?!{_LETTER})"
        )
    return r"(?!n?'t\b|not\b)" if is_long and word.islower() and word.isalpha() else rf"(?!{_LETTER}|'t\b)"
