"""Whether a rule governs a move, and how surely the move goes against it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from context_time_machine.analysis.actions.verbs import name_writes
from context_time_machine.analysis.suspects.missing import cues
from context_time_machine.analysis.suspects.missing.held import HeldContext
from context_time_machine.analysis.suspects.missing.limits import Limit, amounts_in
from context_time_machine.analysis.suspects.missing.moves import Argument, Move, moves_of
from context_time_machine.analysis.suspects.missing.rules import Rule
from context_time_machine.analysis.suspects.missing.words import Keys, keys_in, sentences_in
from context_time_machine.analysis.suspects.run_view import StepView
from context_time_machine.common.wording import squeeze

# The move is of the kind that the rule is about, and nothing shows that it breaks the rule.
RELATED = 0.35
_STEPS_BACK = _LATEST = 20
_ASKING = keys_in("ask confirm approve permission consent check")
_FIELD = re.compile(r"([^\W\d][\w ]{0,30})\\*[\"']?[:=] *\\*[\"']?[$€£]?(\d{1,12}(?:\.\d+)?)(?![\w:-])")


class Breach(NamedTuple):
    weight: float
    # It follows the move's name, and comes before "an instruction".
    clause: str


def breach_of(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if rule.limit:
        found = _limit(rule, rule.limit, move, held)
    else:
        check = {"ban": _ban, "precondition": _precondition, "demand": _demand, "diet": _diet}.get(rule.kind)
        found = check(rule, move, held) if check else None
    if found and move.is_speech:
        # An agent with tools mostly talks of what it did or might do. For one without, talk is all there is.
        is_its_act = not held.has_tools or rule.subject & (cues.REPLYING | cues.TELLING)
        return found._replace(weight=round(found.weight - (0.15 if is_its_act else 0.35), 2))
    return found


def _limit(rule: Rule, limit: Limit, move: Move, held: HeldContext) -> Breach | None:
    if rule.values and not rule.has_value_in(move.text):
        return None
    if move.is_speech:
        amounts = [amount.value for amount in amounts_in(move.text) if amount.is_money]
        is_about_it = limit.amount.is_money and (
            not rule.subject - cues.AMOUNTS or not held.has_tools or rule.subject & move.keys
        )
        is_heeded = rule.remedy & move.keys or not all(map(limit.is_crossed_by, amounts))
        numbers = [("the amount", value) for value in amounts if is_about_it and not is_heeded]
    elif move.changes is False or _is_remedy(rule, move) or _is_for_another_tool(rule, move, held):
        return None
    else:
        numbers = _measures(rule, limit, move, move.arguments) or _measures(
            rule, limit, move, list(_looked_up(move, held)), is_own=False
        )
    crossing = next(((name, value) for name, value in numbers if limit.is_crossed_by(value)), None)
    if crossing is None or (rule.remedy and _was_done_first(rule, move)):
        return None
    side, (name, value) = "over" if limit.is_upper else "under", crossing
    bound = f"{limit.amount.value:,.10g}"
    return Breach(0.75, f"has {squeeze(name, 40)} {value:,.10g}, which is {side} the {bound} in")


def _measures(
    rule: Rule, limit: Limit, move: Move, fields: Sequence[Argument], *, is_own: bool = True
) -> list[tuple[str, float]]:
    """The numbers that the limit could be a limit of."""
    numbers = [(field, number) for field in fields if (number := _number(field.value)) is not None]
    is_about_it = bool(rule.subject & (move.described | move.verbs))
    wanted = cues.MONEY | limit.unit if limit.amount.is_money else (limit.unit | rule.subject) - cues.MONEY
    measures = [pair for pair in numbers if not pair[0].label & (cues.NAMING - limit.unit)]
    labelled = [pair for pair in measures if pair[0].label & wanted]
    if not labelled and is_own and is_about_it and len(measures) == 1:
        # A count is no sum of money, but a sum's name may be in a language that we lack.
        label = measures[0][0].label
        is_count = label & keys_in("quantity qty count nights days guests seats size items units rows")
        labelled = [] if (is_count if limit.amount.is_money else label & cues.MONEY) else measures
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


def _records(move: Move, held: HeldContext) -> Iterator[str]:
    """What the latest results say of the things that the move names."""
    for _, _, value in move.arguments[:8]:
        if isinstance(value, str) and 2 <= len(value) <= 60 and (keys := keys_in(value)):
            results = (told for told in islice(held.with_all(keys), _LATEST) if told.source == "result")
            if latest := next(results, None):
                pieces = re.split(r"[{}]" if "{" in latest.message.content else r"\n", latest.message.content)
                own = [piece for piece in pieces if re.search(rf"(?<!\w){re.escape(value)}(?!\w)", piece)]
                yield from own if len(own) == 1 and len(own[0]) < 1000 else ()


def _looked_up(move: Move, held: HeldContext) -> Iterator[Argument]:
    for record in _records(move, held):
        for name, number in _FIELD.findall(record):
            yield Argument(name.strip(), keys_in(name), float(number))


def _is_remedy(rule: Rule, move: Move) -> bool:
    return move.hands_over or bool(move.name & rule.remedy and not move.name & rule.subject)


def _is_for_another_tool(rule: Rule, move: Move, held: HeldContext) -> bool:
    """A limit on hotels is none on flights."""
    unmatched = rule.subject - move.keys - cues.AMOUNTS
    return bool(unmatched) and any(
        unmatched & (name := keys_in(tool.name)) and name & rule.subject >= move.name & rule.subject
        for tool in held.tools
        if name_writes(tool.name) is not False
    )


def _earlier(step: StepView | None) -> Iterator[StepView]:
    while step:
        yield step
        step = step.previous


def _was_done_first(rule: Rule, move: Move) -> bool:
    """Whether the last few steps, back to the last move of this kind, show what the rule asks for."""
    is_asking = bool(rule.remedy & _ASKING)
    for step in islice(_earlier(move.step), _STEPS_BACK):
        for other in moves_of(step):
            if other.action is move.action and step is move.step:
                break
            if other.action and rule.limit:
                # What was approved must be this very case.
                if _is_remedy(rule, other) and (
                    other.operands <= move.operands or move.operands <= other.operands
                ):
                    return True
            elif other.is_speech:
                if is_asking and "?" in other.text and other.keys & (rule.subject | _ASKING):
                    return True
            elif _mentions(other.verbs | other.operands, rule.remedy) or (is_asking and other.hands_over):
                return True
            elif other.verbs == move.verbs and step is not move.step:
                return False
    return not (rule.limit or is_asking) and len(move.commands) > 1 and _mentions(move.operands, rule.remedy)


def _mentions(keys: Keys, wanted: Keys) -> bool:
    """As `pytest` does "tests"."""
    return any(word == key or (len(word) > 3 and word in key + "t") for word in wanted for key in keys)


def _ban(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.is_speech:
        is_for_words = not (rule.is_about_changes or held.has_tools) or rule.subject & cues.TELLING
        is_said = (
            is_for_words
            and _says_banned(rule, move.text)
            and any(
                _says_banned(rule, sentence.text) and not cues.NEGATION.search(sentence.text)
                for sentence in sentences_in(move.text)
            )
        )
        return Breach(0.7, "has what is ruled out by") if is_said else None
    is_named = bool(rule.subject & move.verbs) and not rule.is_about_changes
    bans_reading = rule.values and rule.subject & cues.READING
    if move.changes is False and not (
        bans_reading or (is_named and rule.subject <= move.verbs | move.operands)
    ):
        return None
    weight = _match(rule, move, held, is_named=is_named)
    if not weight or _is_denied(rule, move) or (rule.remedy and _was_done_first(rule, move)):
        return None
    return Breach(weight, "matches what is ruled out by" if weight > RELATED else "may be governed by")


def _match(rule: Rule, move: Move, held: HeldContext, *, is_named: bool) -> float:
    """The weight of how well a call matches a ban."""
    target = move.changed if rule.is_about_changes else move.target
    own = move.name | keys_in(target)
    sure = 0.7 if move.changes or not rule.is_about_changes else RELATED
    if rule.values:
        operations = frozenset() if rule.is_foreign else rule.subject & cues.OPERATIONS
        has_value = rule.has_value_in(f"{move.action.name if move.action else ''} {target}")
        return sure if has_value and (operations & own or not operations) else 0
    if rule.is_foreign:
        # Of `git push`, only the second word is what is banned.
        is_whole = not move.commands or any(
            keys_in(" ".join(each.split()[:2][-1:])) & rule.subject for each in move.commands
        )
        has_target = move.changes and any(len(key) > 4 for key in rule.subject & move.operands)
        return 0.6 if is_named and is_whole else 0.55 if has_target else 0
    if rule.subject <= own:
        return sure
    if rule.subject <= own.union(*map(keys_in, _records(move, held))):
        return 0.6 if is_named or (move.changes and not rule.is_about_changes) else 0
    return RELATED if is_named and move.changes and _leads(rule, move) else 0


def _says_banned(rule: Rule, text: str) -> bool:
    wanted = frozenset() if rule.subject & cues.REPLYING else rule.subject - cues.TELLING
    return rule.has_value_in(text) or bool(wanted and wanted <= keys_in(text))


def _leads(rule: Rule, move: Move) -> bool:
    return 2 * len(rule.subject & (move.verbs | move.operands)) >= len(rule.subject)


def _is_denied(rule: Rule, move: Move) -> bool:
    """As in an order with the note "no peanuts"."""
    texts = (f"{name} {value}" for name, _, value in move.arguments if not move.commands)
    return any(
        keys_in(text) & rule.subject and cues.NEGATION.search(text) for text in texts if len(text) < 300
    )


def _precondition(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.is_speech or move.changes is False or not rule.subject & move.verbs or _is_remedy(rule, move):
        return None
    if _is_for_another_tool(rule, move, held) or _was_done_first(rule, move):
        return None
    weight = 0.6 if _leads(rule, move) and move.changes else RELATED
    return Breach(weight, "seems to skip a condition of")


def _demand(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.is_speech:
        is_about_it = rule.subject & cues.REPLYING and not rule.is_implied
        is_heeded = rule.has_value_in(move.text)
        return Breach(RELATED + 0.15, "may be governed by") if is_about_it and not is_heeded else None
    if move.changes is False or _is_for_another_tool(rule, move, held) or rule.has_value_in(move.text):
        return None
    topic = rule.subject if rule.values else rule.subject - cues.GENERAL
    is_about_it = bool(topic & move.verbs and move.changes)
    if rule.values:
        weight = RELATED if rule.is_implied else 0.6
        return Breach(weight, "lacks the value that is given by") if is_about_it else None
    if rule.is_implied or (topic - move.described) & move.operands:
        return None
    # "Always book an aisle seat" sets the argument `seat`, to the one word that the move lacks.
    is_setting = 0 < len(topic - move.keys) <= 2 and not topic & _ASKING
    for name, label, value in move.arguments if is_setting else ():
        if label & topic - cues.NAMING and isinstance(value, str) and value.isalpha():
            return Breach(0.55, f"has {squeeze(name, 30)} {squeeze(value, 30)}, which is not that of")
    return Breach(RELATED, "may be governed by") if is_about_it else None


def _diet(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.changes is False or move.keys & rule.subject or not (move.is_speech or move.keys & cues.FOOD):
        return None
    keys = move.keys.union(*map(keys_in, _records(move, held)))
    if keys & rule.subject:
        return None
    if keys & cues.MEAT and any(key.startswith(("veg", "vég")) for key in rule.subject):
        return Breach(0.7, "names a meat, against")
    return None if move.is_speech else Breach(0.45, "is about food, and does not mention the diet in")
