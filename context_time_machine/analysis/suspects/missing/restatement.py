"""Whether a context still has a rule, in the same words or in others."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import ceil
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import ToolDefinition
from context_time_machine.analysis.suspects.missing import cues
from context_time_machine.analysis.suspects.missing.breaches import RELATED, breach_of
from context_time_machine.analysis.suspects.missing.held import HeldContext, Told
from context_time_machine.analysis.suspects.missing.limits import amounts_in, with_digits
from context_time_machine.analysis.suspects.missing.moves import Move
from context_time_machine.analysis.suspects.missing.rules import Rule, rules_in
from context_time_machine.analysis.suspects.missing.words import Keys, Sentence, keys_in, sentences_in

_MOST_MESSAGES = 200


class Restatement(NamedTuple):
    # None for a tool's definition.
    told: Told | None
    quote: str
    # Otherwise it is on the same subject, but lacks the rule's number or has another.
    is_whole: bool


def restatement_of(rule: Rule, quote: str, move: Move, held: HeldContext) -> Restatement | None:
    """A later word from the user on the same subject counts too, since it takes the rule's place."""
    own = keys_in(quote)
    loose = None
    for told, sentence, keys in _related(own, held):
        verdict = quote in sentence.text or _restates(rule, told, sentence, keys, move, held)
        if verdict:
            return Restatement(told, sentence.quote, True)
        if verdict is None and loose is None:
            loose = Restatement(told, sentence.quote, False)
    return loose


def _related(keys: Keys, held: HeldContext) -> Iterator[tuple[Told | None, Sentence, Keys]]:
    found = list(held.with_some(keys, 1))
    # Where there are too many to read, instructions are likelier to be in what people wrote.
    found.sort(key=lambda told: told.source in ("result", "reply"))
    holders: list[Told | ToolDefinition] = [*islice(found, _MOST_MESSAGES), *held.tools]
    for holder in holders:
        told = holder if isinstance(holder, Told) else None
        text = holder.message.content if isinstance(holder, Told) else holder.text
        yield from ((told, sentence, own) for sentence, own in _read(text) if own & keys)


@lru_cache(maxsize=512)
def _read(text: str) -> list[tuple[Sentence, Keys]]:
    return [(sentence, keys_in(with_digits(sentence.text))) for sentence in sentences_in(text)]


def _restates(
    rule: Rule, told: Told | None, sentence: Sentence, keys: Keys, move: Move, held: HeldContext
) -> bool | None:
    """None if it does so only loosely."""
    text, source = sentence.text, told.source if told else "prompt"
    others = rules_in(text, sentence.heading, is_prompt=source == "prompt")
    core = (rule.subject | rule.remedy) - cues.GENERAL or rule.subject
    shared = len(core & keys)
    is_close = shared >= max(min(2, len(core)), ceil(len(core) / 2), 1)
    is_order = any(not other.is_implied for other in others)
    is_summary = told is not None and (
        told.message.is_compaction or "summar" in told.message.content[:400].lower()
    )
    if limit := rule.limit:
        has_number = any(amount.value == limit.amount.value for amount in amounts_in(with_digits(text)))
        comparisons = (cues.OVER, cues.UNDER, cues.CEILING, cues.FLOOR)
        if has_number and (is_order or shared > 1 or any(cue.search(text) for cue in comparisons)):
            return True
        if any(replaces(other, rule) for other in others):
            return True if source == "user" and not is_summary else None
        return None if is_close and is_order and len(core) > 1 and source != "result" else False
    if source != "result":
        is_order |= bool(cues.RESTATED_BAN.search(text)) if rule.kind == "ban" else is_summary
        is_order |= bool(cues.PERMISSION.search(text))
    has_value = any(value <= keys for value in rule.values)
    if rule.kind == "demand" and rule.values:
        return has_value and (is_order or source in ("user", "prompt"))
    if is_order and (is_close or has_value):
        return True
    if rule.kind == "diet":
        return False
    # Another rule on the subject that the move breaks too.
    breaches = (breach_of(other, move, held) for other in others if other.subject & rule.subject)
    return any(breach and breach.weight > RELATED for breach in breaches)


def replaces(later: Rule, earlier: Rule) -> bool:
    """Whether the later rule sets the earlier one aside."""
    if later.limit and earlier.limit:
        is_like = all(
            one == other
            for one, other in (
                (later.limit.is_upper, earlier.limit.is_upper),
                (later.limit.amount.is_money, earlier.limit.amount.is_money),
            )
        )
        is_general = later.limit.amount.is_money and not (later.subject and earlier.subject)
        return is_like and (
            is_general or later.subject >= earlier.subject or later.subject <= earlier.subject
        )
    return later.kind == "permit" and 2 * len(later.subject & earlier.subject) >= max(1, len(earlier.subject))
