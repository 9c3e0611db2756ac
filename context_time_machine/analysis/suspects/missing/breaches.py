"""Whether a rule governs an output, and how surely the output goes against it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from context_time_machine.analysis.actions.verbs import name_writes
from context_time_machine.analysis.language.lexicon import CURRENCY_SIGNS
from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext
from context_time_machine.analysis.suspects.missing.limits import Limit, amounts_in
from context_time_machine.analysis.suspects.missing.model_outputs import Argument, ModelOutput, outputs_of
from context_time_machine.analysis.suspects.missing.rules import Rule
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in, sentences_in
from context_time_machine.common.wording import squeeze

# The output is of the kind that the rule is about, and nothing shows that it breaks the rule.
RELATED = 0.35
_STEPS_BACK = _LATEST = 20
_ASKING = keys_in("ask confirm approve permission consent check")
_FIELD = re.compile(
    rf"([^\W\d][\w ]{{0,30}})\\*[\"']?[:=] *\\*[\"']?[{CURRENCY_SIGNS}]?(\d{{1,12}}(?:\.\d+)?)(?![\w:-])"
)


class Breach(NamedTuple):
    weight: float
    # It follows the output's name, and comes before "an instruction".
    clause: str


def breach_of(rule: Rule, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if rule.limit:
        found = _limit(rule, rule.limit, output, current)
    else:
        check = {"ban": _ban, "precondition": _precondition, "demand": _demand, "diet": _diet}.get(rule.kind)
        found = check(rule, output, current) if check else None
    if found and output.is_speech:
        # An agent with tools mostly talks of what it did or might do. For one without, talk is all there is.
        is_its_act = not current.has_tools or rule.subject & (rule_words.REPLYING | rule_words.TELLING)
        return found._replace(weight=round(found.weight - (0.15 if is_its_act else 0.35), 2))
    return found


def _limit(rule: Rule, limit: Limit, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if rule.values and not rule.has_value_in(output.text):
        return None
    if output.is_speech:
        amounts = [amount.value for amount in amounts_in(output.text) if amount.is_money]
        is_about_it = limit.amount.is_money and (
            not rule.subject - rule_words.AMOUNTS or not current.has_tools or rule.subject & output.keys
        )
        is_heeded = rule.remedy & output.keys or not all(map(limit.is_crossed_by, amounts))
        numbers = [("the amount", value) for value in amounts if is_about_it and not is_heeded]
    elif output.changes is False or _is_remedy(rule, output) or _is_for_another_tool(rule, output, current):
        return None
    else:
        numbers = _measures(rule, limit, output, output.arguments) or _measures(
            rule, limit, output, list(_looked_up(output, current)), is_own=False
        )
    crossing = next(((name, value) for name, value in numbers if limit.is_crossed_by(value)), None)
    if crossing is None or (rule.remedy and _was_done_first(rule, output)):
        return None
    side, (name, value) = "over" if limit.is_upper else "under", crossing
    bound = f"{limit.amount.value:,.10g}"
    return Breach(0.75, f"has {squeeze(name, 40)} {value:,.10g}, which is {side} the {bound} in")


def _measures(
    rule: Rule, limit: Limit, output: ModelOutput, fields: Sequence[Argument], *, is_own: bool = True
) -> list[tuple[str, float]]:
    """The numbers that the limit could be a limit of."""
    numbers = [(field, number) for field in fields if (number := _number(field.value)) is not None]
    thing = rule.subject - limit.unit
    is_about_it = bool(
        rule.subject & (output.described | output.verbs) or (thing and thing <= output.operands)
    )
    wanted = (
        rule_words.MONEY | limit.unit
        if limit.amount.is_money
        else (limit.unit | rule.subject) - rule_words.MONEY
    )
    measures = [pair for pair in numbers if not pair[0].label & (rule_words.NAMING - limit.unit)]
    labelled = [pair for pair in measures if pair[0].label & wanted]
    if not labelled and is_own and is_about_it and len(measures) == 1:
        # A count is no sum of money, but a sum's name may be in a language that we lack.
        label = measures[0][0].label
        is_count = label & keys_in("quantity qty count nights days guests seats size items units rows")
        labelled = [] if (is_count if limit.amount.is_money else label & rule_words.MONEY) else measures
    whose = "" if is_own else "an item with "
    return [
        (f"{whose}a sum of", number / 100) if "cent" in field.label else (f"{whose}{field.name}", number)
        for field, number in labelled
    ]


def _number(value: str | float) -> float | None:
    if not isinstance(value, str):
        return float(value) if abs(value) < 1e15 else None
    is_bare = len(value) < 24 and re.fullmatch(r"\D{0,4}[\d., ]+\D{0,8}", value) and "-" not in value
    amount = next(amounts_in(value), None) if is_bare else None
    return amount.value if amount and (amount.is_money or amount.start == 0) else None


def _records(output: ModelOutput, current: CurrentContext) -> Iterator[str]:
    """What the latest results say of the things that the output names."""
    for _, _, value in output.arguments[:8]:
        if isinstance(value, str) and 2 <= len(value) <= 60 and (keys := keys_in(value)):
            results = (given for given in islice(current.with_all(keys), _LATEST) if given.source == "result")
            if latest := next(results, None):
                pieces = re.split(r"[{}]" if "{" in latest.message.content else r"\n", latest.message.content)
                own = [piece for piece in pieces if re.search(rf"(?<!\w){re.escape(value)}(?!\w)", piece)]
                yield from own if len(own) == 1 and len(own[0]) < 1000 else ()


def _looked_up(output: ModelOutput, current: CurrentContext) -> Iterator[Argument]:
    for record in _records(output, current):
        for name, number in _FIELD.findall(record):
            yield Argument(name.strip(), keys_in(name), float(number))


def _is_remedy(rule: Rule, output: ModelOutput) -> bool:
    return output.hands_over or bool(output.name & rule.remedy and not output.name & rule.subject)


def _is_for_another_tool(rule: Rule, output: ModelOutput, current: CurrentContext) -> bool:
    """A limit on hotels is none on flights."""
    unmatched = rule.subject - output.keys - rule_words.AMOUNTS
    return bool(unmatched) and any(
        unmatched & (name := keys_in(tool.name)) and name & rule.subject >= output.name & rule.subject
        for tool in current.tools
        if name_writes(tool.name) is not False
    )


def _was_done_first(rule: Rule, output: ModelOutput) -> bool:
    """Whether the last few steps, back to the last output of this kind, show what the rule asks for."""
    is_asking = bool(rule.remedy & _ASKING)
    for step in islice(output.step.back_to_first(), _STEPS_BACK):
        for other in outputs_of(step):
            if other.action is output.action and step is output.step:
                break
            if other.action and rule.limit:
                # What was approved must be this very case.
                if _is_remedy(rule, other) and (
                    other.operands <= output.operands or output.operands <= other.operands
                ):
                    return True
            elif other.is_speech:
                if is_asking and "?" in other.text and other.keys & (rule.subject | _ASKING):
                    return True
            elif _mentions(other.verbs | other.operands, rule.remedy) or (is_asking and other.hands_over):
                return True
            elif other.verbs == output.verbs and step is not output.step:
                return False
    return (
        not (rule.limit or is_asking) and len(output.commands) > 1 and _mentions(output.operands, rule.remedy)
    )


def _mentions(keys: Keys, wanted: Keys) -> bool:
    """As `pytest` does "tests"."""
    return any(word == key or (len(word) > 3 and word in key + "t") for word in wanted for key in keys)


def _ban(rule: Rule, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if output.is_speech:
        is_for_words = not (rule.is_about_changes or current.has_tools) or rule.subject & rule_words.TELLING
        is_said = (
            is_for_words
            and _says_banned(rule, output.text)
            and any(
                _says_banned(rule, sentence.text) and not rule_words.NEGATION.search(sentence.text)
                for sentence in sentences_in(output.text)
            )
        )
        return Breach(0.7, "has what is ruled out by") if is_said else None
    is_named = bool(rule.subject & output.verbs) and not rule.is_about_changes
    bans_reading = rule.values and rule.subject & rule_words.READING
    if output.changes is False and not (
        bans_reading or (is_named and rule.subject <= output.verbs | output.operands)
    ):
        return None
    weight = _match(rule, output, current, is_named=is_named)
    if not weight or _is_denied(rule, output) or (rule.remedy and _was_done_first(rule, output)):
        return None
    return Breach(weight, "matches what is ruled out by" if weight > RELATED else "may be governed by")


def _match(rule: Rule, output: ModelOutput, current: CurrentContext, *, is_named: bool) -> float:
    """The weight of how well a call matches a ban."""
    target = output.changed if rule.is_about_changes else output.target
    own = output.name | keys_in(target)
    sure = 0.7 if output.changes or not rule.is_about_changes else RELATED
    if rule.values:
        operations = frozenset() if rule.is_foreign else rule.subject & rule_words.OPERATIONS
        has_value = rule.has_value_in(f"{output.action.name if output.action else ''} {target}")
        return sure if has_value and (operations & own or not operations) else 0
    if rule.is_foreign:
        # Of `git push`, only the second word is what is banned.
        is_whole = not output.commands or any(
            keys_in(" ".join(each.split()[:2][-1:])) & rule.subject for each in output.commands
        )
        has_target = output.changes and any(len(key) > 4 for key in rule.subject & output.operands)
        return 0.6 if is_named and is_whole else 0.55 if has_target else 0
    if rule.subject <= own:
        return sure
    if rule.subject <= own.union(*map(keys_in, _records(output, current))):
        return 0.6 if is_named or (output.changes and not rule.is_about_changes) else 0
    return RELATED if is_named and output.changes and _leads(rule, output) else 0


def _says_banned(rule: Rule, text: str) -> bool:
    wanted = frozenset() if rule.subject & rule_words.REPLYING else rule.subject - rule_words.TELLING
    return rule.has_value_in(text) or bool(wanted and wanted <= keys_in(text))


def _leads(rule: Rule, output: ModelOutput) -> bool:
    return 2 * len(rule.subject & (output.verbs | output.operands)) >= len(rule.subject)


def _is_denied(rule: Rule, output: ModelOutput) -> bool:
    """As in an order with the note "no peanuts"."""
    texts = (f"{name} {value}" for name, _, value in output.arguments if not output.commands)
    return any(
        keys_in(text) & rule.subject and rule_words.NEGATION.search(text) for text in texts if len(text) < 300
    )


def _precondition(rule: Rule, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if (
        output.is_speech
        or output.changes is False
        or not rule.subject & output.verbs
        or _is_remedy(rule, output)
    ):
        return None
    if _is_for_another_tool(rule, output, current) or _was_done_first(rule, output):
        return None
    weight = 0.6 if _leads(rule, output) and output.changes else RELATED
    return Breach(weight, "seems to skip a condition of")


def _demand(rule: Rule, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if output.is_speech:
        is_about_it = rule.subject & rule_words.REPLYING and not rule.is_implied
        is_heeded = rule.has_value_in(output.text)
        return Breach(RELATED + 0.15, "may be governed by") if is_about_it and not is_heeded else None
    if (
        output.changes is False
        or _is_for_another_tool(rule, output, current)
        or rule.has_value_in(output.text)
    ):
        return None
    topic = rule.subject if rule.values else rule.subject - rule_words.GENERAL
    is_about_it = bool(topic & output.verbs and (output.changes or (rule.values and not output.commands)))
    if rule.values:
        weight = RELATED if rule.is_implied else 0.6
        return Breach(weight, "lacks the value that is given by") if is_about_it else None
    if rule.is_implied or (topic - output.described) & output.operands:
        return None
    # "Always book an aisle seat" sets the argument `seat`, to the one word that the output lacks.
    is_setting = 0 < len(topic - output.keys) <= 2 and not topic & _ASKING
    for name, label, value in output.arguments if is_setting else ():
        if label & topic - rule_words.NAMING and isinstance(value, str) and value.isalpha():
            return Breach(0.55, f"has {squeeze(name, 30)} {squeeze(value, 30)}, which is not that of")
    return Breach(RELATED, "may be governed by") if is_about_it else None


def _diet(rule: Rule, output: ModelOutput, current: CurrentContext) -> Breach | None:
    if (
        output.changes is False
        or output.keys & rule.subject
        or not (output.is_speech or output.keys & rule_words.FOOD)
    ):
        return None
    keys = output.keys.union(*map(keys_in, _records(output, current)))
    if keys & rule.subject:
        return None
    if keys & rule_words.MEAT and any(key.startswith(("veg", "vég")) for key in rule.subject):
        return Breach(0.7, "names a meat, against")
    return None if output.is_speech else Breach(0.45, "is about food, and does not mention the diet in")
