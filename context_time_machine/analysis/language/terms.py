"""Read a text as terms: stemmed words, and values spelled one way."""

import re
import threading
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

import Stemmer

from context_time_machine.analysis.language import lexicon

Kind = Literal["word", "name", "number", "time", "id", "month", "weekday", "function", "negator", "pause"]

VALUES = frozenset({"name", "number", "time", "id", "month", "weekday"})
CONTENT = VALUES | {"word"}
# Scripts that are written without spaces go by character.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"

_CHARACTER = rf"[^\W{UNSPACED}]"
TOKEN = re.compile(
    rf"{_CHARACTER}++(?:(?:[-./@']|(?<=\d)(?::(?=\d)|,(?=\d{{3}}(?!\d)))){_CHARACTER}++)*+|[{UNSPACED}]"
)
_CARDINAL, _SCALE = "|".join(lexicon.CARDINALS), "|".join(lexicon.SCALES)
_ITEM = re.compile(
    rf"(?P<spelled>\b(?ai:(?:\d+(?:\.\d+)?|a|{_CARDINAL})[ -](?:{_SCALE})"
    rf"(?:[ -](?:and )?(?:{_CARDINAL}|{_SCALE})\b)*"
    rf"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty[ -](?:one|two|three|four|five|six|seven|eight|nine))\b)"
    r"|(?P<clock>\b\d\d?(?::\d\d)? ?(?ai:[ap]\.?m)\b)"
    r"|(?P<marker>(?m:^)[ \t]*\d\d?[.)](?= ))"
    rf"|(?P<minus>(?<![\w)\]-])-(?=\d))?(?P<token>{TOKEN.pattern})"
    r"|(?P<comparison>(?<= )(?:[<>]=?|!=)(?= ?\$?\d))"
    r"|(?P<pause>[.!?;,:\n{}()\u2014\u3002])"
)
_NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)(?:st|nd|rd|th|([a-z]{1,4}))?")
_ISO_DATE = re.compile(r"(\d{4})[-/](0[1-9]|1[0-2])[-/](\d\d)(?:t(\d\d:\d\d(?::\d\d)?).*)?")
_TIME = re.compile(r"(\d\d?)(?::(\d\d))?(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m)?")
_UNIT = re.compile(r"[kmsdgxh]|ms|hrs?|min|sec|[kmgt]b|[km]g|[kcm]m|ml|lbs?|ft|px|usd|eur")
_MONTHS = {name[:length]: name for name in lexicon.MONTHS for length in (3, len(name))} | {
    "sept": "september"
}
_VERSION = re.compile(r"\d\d?\.[1-9]0")
_UNIT_SIGNS = "$\u20ac\u00a3\u00a5%"
_COMPARISONS = {">": "over", "<": "under", "!": "not"}
_LONGEST_WORD = 40

_stemmer, _stemming = Stemmer.Stemmer("english"), threading.Lock()


class Term(NamedTuple):
    kind: Kind
    key: str
    text: str
    # What else it can answer for, as an id does for its parts.
    implies: tuple[str, ...] = ()
    # A currency's sign, or %.
    unit: str = ""

    @property
    def may_be_number(self) -> bool:
        return self.kind == "number" or self.text.lower() in lexicon.IMPLIED_NUMBERS

    def answers_for(self, key: str) -> bool:
        return key == self.key or key in self.implies


def _bare_stem(word: str) -> str:
    with _stemming:
        stemmed: str = _stemmer.stemWord(lexicon.IRREGULAR_PAST.get(word, word))
    return stemmed


_SYNONYMS = {_bare_stem(word): _bare_stem(group[0]) for group in lexicon.SYNONYMS for word in group}


def stem(word: str) -> str:
    """One key for a lower-case word's forms and its closest synonyms."""
    bare = _bare_stem(word)
    return _SYNONYMS.get(bare, bare)


def read_terms(text: str) -> list[Term]:
    terms: list[Term] = []
    opens_sentence = True
    for match in _ITEM.finditer(text):
        kind, said = match.lastgroup, match[0]
        if kind in ("pause", "marker"):
            terms.append(Term("pause", said.strip(" \t"), said))
            opens_sentence = opens_sentence or said not in ",;:()"
            continue
        if kind == "spelled":
            terms.append(Term("number", _spelled_number(said.lower()), said))
        elif kind == "clock":
            terms.append(_time(said))
        elif kind == "comparison":
            terms.append(_word(word := _COMPARISONS[said[0]], word, False)._replace(text=said))
        else:
            first, *rest = _token(match["token"], opens_sentence)
            terms += [_in_place(first, match, terms[-1] if terms else None), *rest]
        opens_sentence = False
    return terms


def _in_place(term: Term, match: re.Match[str], previous: Term | None) -> Term:
    """What a token is only by what stands beside it."""
    if term.key == "may" and previous and previous.key in ("in", "this", "last", "of", "since", "until"):
        return term._replace(kind="month")
    if term.kind != "number":
        return term
    start, end = match.span()
    signs = (match.string[max(0, start - 1) : start], match.string[end : end + 1])
    unit = next((sign for sign in signs if sign and sign in _UNIT_SIGNS), "")
    # Python 3.10 is not 3.1, though $3.10 is $3.1.
    is_version = previous and not unit and (previous.text[0].isupper() or previous.key == "version")
    key = match["token"] if is_version and _VERSION.fullmatch(match["token"]) else term.key
    return term._replace(
        key=f"-{key}" if match["minus"] else key, text=match[0] if match["minus"] else term.text, unit=unit
    )


def keys_of(terms: list[Term] | tuple[Term, ...]) -> set[str]:
    return {key for term in terms if term.kind != "pause" for key in (term.key, *term.implies)}


@lru_cache(maxsize=100_000)
def token_keys(token: str) -> frozenset[str]:
    """For shortlisting, where a token's neighbours and case do not matter."""
    return frozenset(keys_of(_token(token, False)))


@lru_cache(maxsize=50_000)
def _token(token: str, opens_sentence: bool) -> tuple[Term, ...]:
    lower = token.casefold()
    if token.isalpha():
        return (_word(token, lower, opens_sentence),)
    if len(token) > 300:
        return (Term("id", lower, token),)
    if "'" in token:
        head, _, tail = token.rpartition("'")
        if lower.endswith("n't"):
            return Term("function", "do", token), Term("negator", "not", token)
        is_clitic = tail.lower() in ("s", "d", "m", "re", "ve", "ll")
        more = (Term("function", "will", "will"),) if tail == "ll" else ()
        return (*_token(head if is_clitic else token.replace("'", ""), opens_sentence), *more)
    if value := _value(token, lower):
        return value
    pieces = [piece for piece in re.split(r"[-./@_:,]+", token) if piece]
    if pieces == [token] or not pieces:
        return (Term("id", lower, token, tuple(re.findall(r"\d{3,}", token))),)
    parts = [term for at, piece in enumerate(pieces) for term in _token(piece, opens_sentence and not at)]
    is_phrase = re.fullmatch(r"[^\W\d]+(?:[-/][^\W\d]+)*|[\d.,]+(?:-[^\W\d]+)+|[\d.,:]+[-/][\d.,:]+", token)
    if is_phrase and token.count("/") < 2:
        return tuple(parts) if not token[0].isdigit() else _each(token)
    if re.fullmatch(r"v?[\d.]+", lower):
        return (Term("id", lower.removeprefix("v"), token),)
    # A path answers for each stretch of it.
    cuts = [0, *(cut.end() for cut in re.finditer("[./@]", lower))][-8:]
    stretches = (
        lower[start : end - 1] for start in cuts for end in [*cuts, len(lower) + 1] if end > start + 1
    )
    return (Term("id", lower, token, (*keys_of(parts), *stretches)),)


def _each(token: str) -> tuple[Term, ...]:
    return tuple(term for piece in re.split("[-/]", token) for term in _token(piece, False))


def _word(token: str, lower: str, opens_sentence: bool) -> Term:
    is_capital = token[0].isupper()
    if lower in lexicon.NEGATORS:
        return Term("negator", "not", token)
    if lower in _MONTHS and (is_capital or len(lower) > 5) and not (lower == "may" and opens_sentence):
        return Term("month", _MONTHS[lower], token)
    if lower.removesuffix("s") in lexicon.WEEKDAYS:
        return Term("weekday", lower.removesuffix("s"), token)
    implied = (str(lexicon.IMPLIED_NUMBERS[lower]),) if lower in lexicon.IMPLIED_NUMBERS else ()
    if lower in lexicon.CARDINALS and not implied:
        return Term("number", str(lexicon.CARDINALS[lower]), token)
    if lower in lexicon.FUNCTION_WORDS:
        return Term("function", lower, token, implied)
    key = stem(lower) if len(lower) <= _LONGEST_WORD else lower
    is_name = not token[1:].islower() if opens_sentence and len(token) > 1 else not token.islower()
    is_name = is_name and token.lower() != token and lower != "id"
    return Term("name" if is_name else "word", key, token, (*implied, *filter(None, [_MONTHS.get(lower)])))


def _value(token: str, lower: str) -> tuple[Term, ...]:
    if date := _ISO_DATE.fullmatch(lower):
        return (
            Term("month", lexicon.MONTHS[int(date[2]) - 1], token),
            Term("number", str(int(date[3])), token),
            Term("number", date[1], token),
            *([_time(date[4])] if date[4] else []),
        )
    if ":" in token and _TIME.fullmatch(lower):
        return (_time(token),)
    number = _NUMBER.fullmatch(lower)
    if not number or (number[2] and not _UNIT.fullmatch(number[2])):
        return ()
    if token.isdecimal() and token[0] == "0" and len(token) > 2:
        return (Term("number", token, token),)
    amount = Decimal(number[1].replace(",", ""))
    if number[2] == "k":
        return (Term("number", _plain(amount * 1000), token),)
    unit = (Term("word", stem(number[2]), number[2]),) if number[2] else ()
    return Term("number", _plain(amount), token), *unit


def _time(said: str) -> Term:
    """19:00 is 7 pm, and a bare 7:00 may be either."""
    time = _TIME.fullmatch(said.lower())
    assert time
    hour, minute, second = (int(group or 0) for group in time.groups()[:3])
    if not (time[4] or time[3] or hour > 12 or time[1][0] == "0"):
        return Term(
            "time", f"~{hour}:{minute}", said, (f"{hour % 12}:{minute}", f"{hour % 12 + 12}:{minute}")
        )
    hours = hour % 12 + 12 * (time[4] == "p") if time[4] and hour <= 12 else hour
    looser = (f"{hours}:{minute}", f"~{hour % 12 or 12}:{minute}", *([] if time[2] else [str(hour)]))
    return Term("time", f"{hours}:{minute}:{second}".removesuffix(":0"), said, looser)


def _spelled_number(said: str) -> str:
    total = current = Decimal(0)
    for word in re.split("[ -]", said):
        if word == "hundred":
            current *= 100
        elif word in lexicon.SCALES:
            total, current = total + current * lexicon.SCALES[word], Decimal(0)
        elif word != "and":
            current += Decimal(lexicon.CARDINALS.get(word, 1) if word.isalpha() else word)
    return _plain(total + current)


def _plain(amount: Decimal) -> str:
    text = f"{amount:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text
