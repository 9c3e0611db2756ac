"""The thresholds in a sentence, and which side of each the sentence is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.language.terms import read_terms
from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in

# Groups of three digits may be set off by a comma, a full stop or a space, as languages differ.
_NUMBER = re.compile(
    r"(?<![a-zA-Z\d.,:/_#-])([1-9]\d{0,2}(?:[,. \u00a0\u202f]\d{3})+(?!\d)|\d{1,15})(?:[.,](\d\d?)(?!\d))?"
    r"(k\b|万)?(?![\d:/_]|-\d)"
)
_SCALES = {"k": 1000, "万": 10_000}
_SPELLED = re.compile(r"\b(?:hundred|thousand|million|three|four|five|six|ten|twenty|thirty|fifty)\b", re.I)
_LEAD, _TRAIL = 45, 22
_TRAILING = re.compile(r"^ ?\S* ?(?:or (?:more|less|above|under|fewer|below|lower)|at most|is the most|max)")
_MUST_STAY = re.compile(r"\b(?:(?:must|should|to|always) (?:be|stay|remain|have) (?:\w+ )?$|keep )", re.I)
_REFUSED = re.compile(
    r"\b(?:can't|cannot|won't|will not|don't want to|nothing|no|not|kein\w*|aucune?|ning[uú]n\w*) ",
    re.IGNORECASE,
)
_EXEMPT = re.compile(r"\b(?:needs? no|not (?:need|require)|no approval|without|are fine|is fine)\b", re.I)


class Amount(NamedTuple):
    value: float
    is_money: bool
    start: int
    end: int


class Limit(NamedTuple):
    amount: Amount
    # The rule is about the values above it. Otherwise it is about those below.
    is_upper: bool
    # What it counts: the words straight after the number.
    unit: Keys
    # Its own words make it a rule, as "at most" does and "over" does not.
    is_binding: bool

    def is_crossed_by(self, value: float) -> bool:
        return value > self.amount.value if self.is_upper else value < self.amount.value


def with_digits(text: str) -> str:
    if _SPELLED.search(text):
        for term in read_terms(text):
            if term.kind == "number" and term.text[0].isalpha():
                text = re.sub(rf"\b{re.escape(term.text)}\b", term.key, text, count=1)
    return text


def amounts_in(text: str) -> Iterator[Amount]:
    for match in _NUMBER.finditer(text):
        whole, fraction, scale = match.groups()
        value = float(f"{''.join(filter(str.isdecimal, whole))}.{fraction or 0}") * _SCALES.get(scale, 1)
        start, end = match.span()
        is_money = rule_words.CURRENCY.search(text[max(0, start - 4) : start]) or rule_words.CURRENCY.match(
            text[end : end + 10].lstrip(" 美日")
        )
        yield Amount(value, bool(is_money), start, end)


def limits_in(text: str) -> Iterator[Limit]:
    done = 0
    for amount in amounts_in(text):
        lead = re.split(r"[;.] ", text[max(done, amount.start - _LEAD) : amount.start])[-1]
        trail = re.split(r"[,;.]| and ", text[amount.end : amount.end + _TRAIL])[0]
        near = " ".join(lead.split(" ")[-4:])
        before, after, done = text[: amount.start], text[amount.end :], amount.end
        unit = keys_in(" ".join(after.split()[:1])) | (keys_in("percent pct") if after[:1] == "%" else set())
        # Some languages put the comparison after the number.
        beside = f"{near} {trail if not trail.isascii() or _TRAILING.search(trail) else ''}"
        if rule_words.FLOOR.search(beside):
            yield Limit(amount, False, unit, True)
        elif rule_words.CEILING.search(beside):
            yield Limit(amount, True, unit, True)
        elif rule_words.OVER.search(beside):
            is_wanted = _MUST_STAY.search(
                rule_words.OVER.split(before)[0]
            ) and not rule_words.NEGATION.search(before)
            yield Limit(amount, not is_wanted, unit, amount.is_money and bool(_REFUSED.search(lead)))
        elif rule_words.UNDER.search(beside):
            is_subject = rule_words.OBLIGATION.search(after) or rule_words.BANNED.search(after)
            is_lower = bool(rule_words.BAN.search(before) or (is_subject and not _EXEMPT.search(after)))
            yield Limit(amount, not is_lower, unit, amount.is_money and not is_lower)
        elif rule_words.CEILING.search(f"{lead} {trail}") and amount.is_money:
            yield Limit(amount, True, unit, True)
