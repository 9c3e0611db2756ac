"""Whether a context still has a rule, in the same words or in others."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.breaches import RELATED, breach_of
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext, GivenMessage
from context_time_machine.analysis.suspects.missing.limits import Limit, amounts_in, with_digits
from context_time_machine.analysis.suspects.missing.model_outputs import ModelOutput
from context_time_machine.analysis.suspects.missing.rules import Rule, rules_in
from context_time_machine.analysis.suspects.missing.word_keys import Keys, Sentence, keys_in, sentences_in

_MOST_MESSAGES = 200
# Where there are too many messages to read, those that are likeliest to hold an instruction come first.
_LIKELIEST = ("prompt", "user", "reply", "result")
_REQUEST = re.compile(r"\b(?:please|(?:can|could|would) you|I|my|let's)\b|\?$", re.IGNORECASE)
_COMPARISONS = (rule_words.OVER, rule_words.UNDER, rule_words.CEILING, rule_words.FLOOR)


class Restatement(NamedTuple):
    # None for a tool's definition.
    given: GivenMessage | None
    quote: str
    # Otherwise it is on the same subject, but may not say the same.
    is_whole: bool


class _Candidate(NamedTuple):
    text: str
    keys: Keys
    rules: tuple[Rule, ...]
    source: str
    # It came after the rule, so it may report the rule or take its place.
    is_later: bool
    is_summary: bool


def restatement_of(
    rule: Rule, origin: GivenMessage, quote: str, output: ModelOutput, current: CurrentContext
) -> Restatement | None:
    """A later word from the user on the same subject counts too, since it takes the rule's place."""
    loose, keys = None, keys_in(quote)
    if holder := next((given for given in current.with_all(keys) if quote in given.message.content), None):
        return Restatement(holder, quote, True)
    for given, sentence, own in _related(keys, current):
        source = given.source if given else "prompt"
        candidate = _Candidate(
            sentence.text,
            own,
            rules_in(sentence.text, sentence.heading, is_prompt=source == "prompt"),
            source,
            is_later=bool(given and given.step > origin.step),
            is_summary=bool(
                given and (given.message.is_compaction or "summar" in given.message.content[:400].lower())
            ),
        )
        verdict = quote in sentence.quote or (
            _restates_limit(rule, rule.limit, origin, candidate)
            if rule.limit
            else _restates(rule, candidate, output, current)
        )
        if verdict:
            return Restatement(given, sentence.quote, True)
        if verdict is None and loose is None:
            loose = Restatement(given, sentence.quote, False)
    return loose


def replaces(later: Rule, earlier: Rule) -> bool:
    """Whether the later rule sets the earlier one aside."""
    new, old = later.limit, earlier.limit
    if new and old:
        is_like = new.is_upper == old.is_upper and new.amount.is_money == old.amount.is_money
        is_general = new.amount.is_money and not (later.subject and earlier.subject)
        is_nested = later.subject >= earlier.subject or later.subject <= earlier.subject
        return is_like and (is_general or is_nested)
    return later.kind == "permit" and _is_close(earlier.subject, later.subject)


def _related(keys: Keys, current: CurrentContext) -> Iterator[tuple[GivenMessage | None, Sentence, Keys]]:
    """The sentences that share a word, and those with a number, which can be spelled in many ways."""
    found = sorted(
        current.with_any(keys).union(current.from_prompt_or_user()),
        key=lambda given: (_LIKELIEST.index(given.source), -given.step, given.position),
    )
    texts = [(given, given.message.content) for given in found[:_MOST_MESSAGES]]
    for given, text in [*texts, *((None, tool.text) for tool in current.tools)]:
        for sentence, own in _read(text):
            if own & keys or any(map(str.isdigit, own)):
                yield given, sentence, own


@lru_cache(maxsize=512)
def _read(text: str) -> list[tuple[Sentence, Keys]]:
    return [(sentence, keys_in(with_digits(sentence.text))) for sentence in sentences_in(text)]


def _core(rule: Rule) -> Keys:
    return (rule.subject | rule.remedy) - rule_words.GENERAL or rule.subject


def _is_close(core: Keys, keys: Keys) -> bool:
    return len(core & keys) >= max(min(2, len(core)), ceil(len(core) / 2), 1)


def _restates_limit(rule: Rule, limit: Limit, origin: GivenMessage, other: _Candidate) -> bool | None:
    """None if it does so only loosely."""
    core, is_order = _core(rule), any(not each.is_implied for each in other.rules)
    same = [amount for amount in amounts_in(with_digits(other.text)) if amount.value == limit.amount.value]
    is_repeated = (
        other.is_later
        and other.source != "result"
        and (core & other.keys or any(each.is_money for each in same))
    )
    is_compared = any(pattern.search(other.text) for pattern in _COMPARISONS)
    if same and (is_order or is_repeated or is_compared or len(core & other.keys) > 1):
        return True
    if not other.is_later or other.source == "result":
        return False
    # A prompt's own limit does not lift one that the user set.
    is_own_limit = (
        other.source == "prompt" and not other.is_summary and any(each.limit for each in other.rules)
    )
    if is_own_limit and origin.source == "user":
        return False
    if any(replaces(each, rule) for each in other.rules):
        return True if other.source == "user" and not other.is_summary else None
    return None if is_order and len(core) > 1 and _is_close(core, other.keys) else False


def _restates(rule: Rule, other: _Candidate, output: ModelOutput, current: CurrentContext) -> bool | None:
    """None if it does so only loosely."""
    orders = [each for each in other.rules if not each.is_implied and each.kind != "permit"]
    has_value = rule.has_value_in(other.text)
    if rule.kind == "demand" and rule.values:
        if has_value and not orders and other.source == "user" and not other.is_later:
            # It only names the value, and was there when the rule was still thought needed.
            return None
        return has_value and bool(orders or other.source in ("user", "prompt"))
    alike = [each for each in orders if each.kind == rule.kind and each.subject & rule.subject]
    if any((breach := breach_of(each, output, current)) and breach.weight > RELATED for each in alike):
        return True
    is_about_it = has_value or _is_close(_core(rule), other.keys)
    if other.source == "result" or not is_about_it:
        return False
    # A long policy says much on the same subject, and was there when the rule was still thought needed.
    if not other.is_later:
        return any(_core(each) == _core(rule) for each in alike) or (has_value and bool(orders))
    if other.source == "reply" and not other.is_summary:
        return bool(rule_words.PROMISE.search(other.text) if rule.kind == "ban" else orders)
    # A request for what the rule governs has its words too, but none of these.
    is_restated = (
        orders or rule_words.PERMISSION.search(other.text) or rule_words.RESTRICTION.search(other.text)
    )
    if is_restated or (rule.kind != "ban" and (other.is_summary or _core(rule) <= other.keys)):
        return True
    opening = keys_in("".join(other.text.split()[:1]))
    is_request = _REQUEST.search(other.text) or opening & (
        output.verbs | rule_words.OPERATIONS | rule_words.GENERAL
    )
    return None if other.is_summary or not is_request else False
