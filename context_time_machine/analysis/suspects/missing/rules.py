"""Read the instructions in a sentence: what each is about, and what it asks for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.limits import Limit, limits_in, with_digits
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in, phrase_of

_NONE: Keys = frozenset()
# A path, an address, an id, or anything in quotes.
_LITERAL = re.compile(
    r"`([^`]{1,60})`|(?<!\w)[\"'“«]([^\"'”»]{1,60})[\"'”»](?!\w)"
    r"|((?a:(?<![\w./@-])(?:[\w.-]*[/@][\w./@-]*|[\w-]*\.[a-z]\w+|(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[\w-]{3,})))"
)
_NAME = re.compile(r"(?<=[a-z] )[A-Z][A-Za-z]+")
_CLAUSE_END = re.compile(
    r"[;:(]\s|\s[-\u2014]\s"
    r"|\b(?:because|since|as it|so that|even if|in order|to (?:make|get|save)|but|when|it is|they are)\b"
)
_ALTERNATIVES = re.compile(r",? (?:or|nor|and) |, ")
_SELF_DESCRIPTION = re.compile(r"\W*(?:you(?:'re| are| work| have)|this|the|today|current)\b", re.IGNORECASE)
_OWN_WISH = re.compile(r"\W*(?:I|we)\b(?!'?[^.]*\b(?:always|only|never)\b)", re.IGNORECASE)
_BANS_HEADING = re.compile(
    r"\b(?:never|not|don'ts?|forbidden|prohibited|avoid)\b[\w ]{0,20}\W*$", re.IGNORECASE
)
_RULES_HEADING = re.compile(r"rule|constraint|requirement|polic|always|must", re.IGNORECASE)
_OWN_CLAUSE = re.compile(r"(?:all|every|always|only)\b", re.IGNORECASE)
_ONLY_PLACE = re.compile(r"\bonly\b.{0,40}\b(?:into|to|use) (?:the )?([a-z]{2,30})\W*$", re.IGNORECASE)
_LONGEST_BAN = 6


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A `precondition` wants its remedy first. A `permit` lifts an earlier rule."""

    kind: Literal["limit", "ban", "precondition", "demand", "diet", "permit"]
    # What it is about.
    subject: Keys
    # What it asks for first, or instead.
    remedy: Keys = _NONE
    # The paths, ids and names that it bans or demands, as phrases.
    values: tuple[str, ...] = ()
    limit: Limit | None = None
    # It bans changing its subject, and not reading it.
    is_about_changes: bool = False
    # Tools are mostly named in English, so few of its words can match.
    is_foreign: bool = False
    # Nothing but its place in a system prompt makes it an instruction.
    is_implied: bool = False

    def has_value_in(self, text: str) -> bool:
        phrase = phrase_of(text) if self.values else ""
        return any(value in phrase for value in self.values)


@lru_cache(maxsize=4096)
def rules_in(sentence: str, heading: str = "", *, is_prompt: bool = False) -> tuple[Rule, ...]:
    if sentence.endswith(("?", "\uff1f", ":")):
        return ()
    text = with_digits(sentence)
    if _BANS_HEADING.search(heading):
        text = "Never " + text.lstrip("-*•0123456789.) ")
    is_listed = bool(_RULES_HEADING.search(heading))
    return tuple(rule for clause in text.split("; ") for rule in _rules(clause, is_prompt, is_listed))


def _rules(text: str, is_prompt: bool, is_listed: bool) -> Iterator[Rule]:
    ban = _ban_in(text)
    is_obliged = is_listed or bool(rule_words.OBLIGATION.search(text) and not _OWN_WISH.match(text))
    is_order = is_obliged or bool(
        ban or rule_words.BANNED.search(text) or rule_words.FOREIGN_BAN.search(text)
    )
    is_general = (rule_words.BEFORE.search(text) or rule_words.STANDING.search(text)) and not _OWN_WISH.match(
        text
    )
    is_loose_order = is_order or is_prompt or is_general
    if limits := [limit for limit in limits_in(text) if limit.is_binding or is_loose_order]:
        yield from (_limit_rule(text, limit) for limit in limits)
    elif (diet := rule_words.DIET.search(text)) and not text[: diet.start()].endswith(("not ", "not a ")):
        yield Rule(kind="diet", subject=keys_in(diet[0]))
    elif allergy := rule_words.ALLERGY.search(text):
        yield from _bans(food := allergy[1] or allergy[2], text)
        yield Rule(kind="diet", subject=keys_in(f"{food} allergy"))
    elif ban:
        # In "do not mail him, all mail must go to HR", the second half is a demand, and mail is not banned.
        banned_part, _, rest = text[ban.end() :].partition(", ")
        if _OWN_CLAUSE.match(rest) and rule_words.OBLIGATION.search(rest):
            yield from (each for each in _bans(banned_part, text) if not each.subject <= keys_in(rest))
            yield from _rules(rest, is_prompt, is_listed)
        else:
            yield from _bans(text[ban.end() :], text)
    elif banned := rule_words.BANNED.search(text):
        # "Gift cards cannot be refunded" is read as "never refund gift cards".
        verb = text[banned.end() :].split()[:1] if banned[0].lower().endswith(" be") else []
        if _topic(thing := re.split("[,:] ", text[: banned.start()])[-1]):
            yield from _bans(" ".join([*verb, thing]), text)
    elif rule_words.FOREIGN_BAN.search(text):
        yield Rule(kind="ban", subject=keys_in(text), values=_values(text), is_foreign=True)
    elif rule_words.PERMISSION.search(text):
        yield Rule(kind="permit", subject=_topic(text))
    elif not _OWN_WISH.match(text):
        yield from _demands(text, is_obliged, is_prompt)


def _ban_in(text: str) -> re.Match[str] | None:
    found = rule_words.BAN.search(text)
    opening = found[0].lower().strip() if found else ""
    # After "I", "and never" goes on with what the user does. "No" opens orders in Spanish too.
    is_narrated = opening.startswith("and ") and _OWN_WISH.match(text)
    return None if is_narrated or (opening == "no" and rule_words.FOREIGN_BAN.search(text)) else found


def _topic(text: str) -> Keys:
    return keys_in(text) - rule_words.GENERAL


def _values(text: str, *, with_names: bool = False) -> tuple[str, ...]:
    found = [next(filter(None, groups)) for groups in _LITERAL.findall(text)]
    found += _NAME.findall(_LITERAL.sub("", text)) if with_names else []
    return tuple(filter(None, map(phrase_of, found)))


def _limit_rule(text: str, limit: Limit) -> Rule:
    start, end = limit.amount.start, limit.amount.end
    subject, remedy = text[:start], ""
    if first := rule_words.BEFORE.search(subject):
        remedy, subject = subject[: first.start()], subject[first.end() :]
    turns = [
        pattern.search(text, end)
        for pattern in (rule_words.CONDITION, rule_words.OBLIGATION, re.compile(", "))
    ]
    turn = min((found.start() for found in turns if found), default=len(text))
    subject, remedy = f"{subject} {text[end:turn]}", f"{remedy} {text[turn:]}"
    for pattern in (
        rule_words.OVER,
        rule_words.UNDER,
        rule_words.FLOOR,
        rule_words.CEILING,
        rule_words.CURRENCY,
        rule_words.OBLIGATION,
    ):
        subject = pattern.sub(" ", subject)
    ids = tuple(value for value in _values(subject) if any(map(str.isdigit, value)))
    return Rule(kind="limit", subject=_topic(subject), remedy=_topic(remedy), values=ids, limit=limit)


def _bans(clause: str, sentence: str) -> Iterator[Rule]:
    clause = _CLAUSE_END.split(clause)[0]
    if allowed := rule_words.EXCEPT.search(clause):
        subject = keys_in(clause[: allowed.start()])
        subject |= keys_in("write change file") if subject & rule_words.CHANGING else _NONE
        yield Rule(kind="demand", subject=subject, values=_values(clause[allowed.end() :]))
        return
    banned, *condition = rule_words.CONDITION.split(rule_words.BEFORE.sub("until", clause), maxsplit=1)
    is_about_changes = bool(
        keys_in(banned) & rule_words.CHANGING or re.search("read.only|frozen|alone", sentence)
    )
    for each in _ALTERNATIVES.split(banned):
        subject = _topic(each) or keys_in(each) & keys_in("file folder directory")
        if 0 < len(subject) <= _LONGEST_BAN or (subject and _values(each)):
            yield Rule(
                kind="ban",
                subject=subject,
                remedy=_topic("".join(condition)),
                values=_values(each, with_names=True),
                is_about_changes=is_about_changes,
            )


def _demands(text: str, is_obliged: bool, is_prompt: bool) -> Iterator[Rule]:
    is_standing = is_obliged or bool(rule_words.STANDING.search(text))
    if not (
        is_standing
        or is_prompt
        or rule_words.BEFORE.search(text)
        or re.match(r"\W*(?:please )?use ", text, re.I)
    ):
        return
    if first := rule_words.BEFORE.search(text):
        remedy, subject = text[: first.start()], text[first.end() :]
        if not _topic(remedy):
            subject, _, remedy = subject.partition(", ")
        yield from _precondition(subject, remedy)
    elif (
        is_obliged and (condition := rule_words.CONDITION.search(text)) and _topic(text[: condition.start()])
    ):
        yield from _precondition(text[: condition.start()], text[condition.end() :])
    elif (other := rule_words.INSTEAD.search(text)) and re.search(r"\b(?:use|always|prefer)\b", text, re.I):
        yield from _bans(text[other.end() :], text)
    elif is_standing or not _SELF_DESCRIPTION.match(text):
        keys = keys_in(rule_words.OBLIGATION.sub(" ", text))
        keys |= keys_in("write file") if keys & rule_words.CHANGING and "/" in text else _NONE
        values = _values(text, with_names=True) or tuple(map(phrase_of, _ONLY_PLACE.findall(text)))
        yield Rule(kind="demand", subject=keys, values=values, is_implied=not is_obliged)


def _precondition(subject: str, remedy: str) -> Iterator[Rule]:
    about = _topic(_CLAUSE_END.split(subject)[0]) or keys_in(subject) & rule_words.CHANGING
    if about and (wanted := _topic(rule_words.OBLIGATION.sub(" ", remedy)) - about):
        yield Rule(kind="precondition", subject=about, remedy=wanted)
