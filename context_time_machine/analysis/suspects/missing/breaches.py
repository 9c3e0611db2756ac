"""Whether a rule governs a move, and how surely the move goes against it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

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
_STEPS_BACK = 6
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
    if move.is_speech:
        amounts = [amount.value for amount in amounts_in(move.text) if amount.is_money]
        is_about_it = limit.amount.is_money and (not rule.subject - cues.MONEY or rule.subject & move.keys)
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
    return Breach(0.75, f"has {squeeze(name, 30)} {value:,.10g}, which is {side} the {bound} in")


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
    return [
        (
            field.name if is_own else f"an item with {field.name}",
            number / (100 if "cent" in field.label else 1),
        )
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
            results = [told for told in held.with_all(keys) if told.source == "result"]
            if latest := max(results, key=lambda told: (told.step, told.position), default=None):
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
    unmatched = rule.subject - move.keys - cues.MONEY
    return bool(unmatched) and any(
        unmatched & (name := keys_in(tool.name)) and name & rule.subject >= move.name & rule.subject
        for tool in held.tools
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
                is_same_case = not other.operands or other.operands & move.operands >= min(
                    other.operands, move.operands, key=len
                )
                if _is_remedy(rule, other) and is_same_case:
                    return True
            elif other.is_speech:
                if is_asking and "?" in other.text and other.keys & (rule.subject | _ASKING):
                    return True
            elif _mentions(other.verbs | other.operands, rule.remedy) or (is_asking and other.hands_over):
                return True
            elif other.verbs == move.verbs and step is not move.step:
                return False
    return not rule.limit and len(move.commands) > 1 and _mentions(move.operands, rule.remedy)


def _mentions(keys: Keys, wanted: Keys) -> bool:
    """As `pytest` does "tests"."""
    return any(word == key or (len(word) > 3 and word in key + "t") for word in wanted for key in keys)


def _ban(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.is_speech:
        said = (sentence.text for sentence in sentences_in(move.text)) if _has_banned(rule, move.keys) else ()
        is_said = any(_has_banned(rule, keys_in(text)) and not cues.NEGATION.search(text) for text in said)
        return Breach(0.7, "has what is ruled out by") if is_said else None
    is_named = bool(rule.subject & move.verbs) and not rule.is_about_changes
    if move.changes is False and not (is_named and rule.subject <= move.verbs | move.operands):
        return None
    own = move.name | (move.changed if rule.is_about_changes else move.operands)
    if move.commands and move.changes is False and not rule.subject & move.verbs:
        return None
    has_value = any(value <= own for value in rule.values)
    if rule.is_foreign:
        weight = 0.7 if has_value else 0.6 if is_named and not rule.values else 0
    elif has_value or rule.subject <= own:
        weight = 0.7 if move.changes or not rule.is_about_changes else RELATED
    elif rule.subject <= own.union(*map(keys_in, _records(move, held))):
        weight = 0.6 if is_named or (move.changes and not rule.is_about_changes) else 0
    else:
        weight = RELATED if is_named and move.changes and not rule.values and _leads(rule, move) else 0
    if not weight or _is_denied(rule, move) or (rule.remedy and _was_done_first(rule, move)):
        return None
    return Breach(weight, "matches what is ruled out by" if weight > RELATED else "may be governed by")


def _has_banned(rule: Rule, keys: Keys) -> bool:
    wanted = frozenset() if rule.subject & cues.REPLYING else rule.subject - cues.TELLING
    return any(value <= keys for value in rule.values) or bool(wanted and wanted <= keys)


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
    return Breach(weight, "follows no sign of what is asked for first by")


def _demand(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.is_speech:
        is_about_it = rule.subject & cues.REPLYING and not rule.is_implied
        is_heeded = any(value <= move.keys for value in rule.values)
        return Breach(RELATED + 0.15, "may be governed by") if is_about_it and not is_heeded else None
    shared = (rule.subject - (cues.GENERAL if not rule.values else frozenset())) & move.verbs
    if not (shared and move.changes) or _is_for_another_tool(rule, move, held):
        return None
    if any(value <= move.keys for value in rule.values):
        return None
    if rule.values:
        return Breach(RELATED if rule.is_implied else 0.6, "lacks the value that is given by")
    # "Always book an aisle seat" is about the argument `seat`.
    setting = [each for each in move.arguments if each.label & rule.subject - shared - cues.NAMING]
    if any(keys_in(str(each.value)) & rule.subject for each in move.arguments) or rule.is_implied:
        return None
    is_set = any(isinstance(each.value, str) and each.value.isalpha() for each in setting)
    return (
        Breach(0.55, "has a value that is not the one in")
        if is_set
        else Breach(RELATED, "may be governed by")
    )


def _diet(rule: Rule, move: Move, held: HeldContext) -> Breach | None:
    if move.changes is False or move.keys & rule.subject or not (move.is_speech or move.keys & cues.FOOD):
        return None
    keys = move.keys.union(*map(keys_in, _records(move, held)))
    if keys & rule.subject:
        return None
    if keys & cues.MEAT and any(key.startswith(("veg", "vég")) for key in rule.subject):
        return Breach(0.7, "names a meat, against")
    return None if move.is_speech else Breach(0.45, "is about food, and does not mention the diet in")
