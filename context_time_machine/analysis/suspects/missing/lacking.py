"""Messages that an agent lacks, indexed so that each move meets only those that share its words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.missing import cues
from context_time_machine.analysis.suspects.missing.breaches import RELATED, breach_of
from context_time_machine.analysis.suspects.missing.held import HeldContext, Told
from context_time_machine.analysis.suspects.missing.moves import Move, moves_of
from context_time_machine.analysis.suspects.missing.restatement import replaces, restatement_of
from context_time_machine.analysis.suspects.missing.rules import Rule, rules_in
from context_time_machine.analysis.suspects.missing.told_values import (
    ToldValue,
    ids_in_result,
    kind_of,
    values_in_prose,
)
from context_time_machine.analysis.suspects.missing.words import Keys, keys_in, sentences_in
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.analysis.suspects.run_view import StepView
from context_time_machine.common.wording import squeeze

# Of the rules that share a word, the first so many are kept and the latest so many.
_KEPT_AT_EACH_END = 12
_MOST_REPORTS, _MOST_CHECKS = 3, 4
_ANY_MOVE = ""
_LOOSELY_HELD = 0.45
# Results are long and seldom instruct, so only those with one of these are read for rules.
_EMPHATIC = re.compile(r"[Nn]ever |NEVER |[Dd]o not |DO NOT |[Dd]on't |must |MUST |require|need")
_CODE = re.compile(r"^\W*\d+\W*[#/]|^\s*(?:#(?!#* [A-Z])|//|\"\"\"|raise |assert |[+>])|[=(){}]|[Ee]rror")
_QUESTION = re.compile(
    r"\b(?:what|which|where|who|how (?:many|much)|provide|tell me|give me|share|send me|need your"
    r"|have your)\b",
    re.IGNORECASE,
)
_UNSPECIFIC = keys_in("id number name code value new")


@dataclass(eq=False)
class _LackedRule:
    rule: Rule
    told: Told
    quote: str
    reports: int = 0
    is_replaced: bool = False
    # The message that was last seen to state it too.
    restated_by: Told | None = None


class Need(NamedTuple):
    """A move, and the words that it was made without."""

    kind: Literal["instruction", "fact"]
    move: Move
    told: Told
    quote: str
    weight: float
    # It follows the move's name, and comes before "an instruction" or "a message".
    clause: str
    evidence: list[Evidence]


class Lacking:
    """Messages are read only once a move is compared with them."""

    def __init__(self) -> None:
        self._unread: list[Told] = []
        self._quotes: set[str] = set()
        self._rules: dict[str, list[_LackedRule]] = {}
        # By a word of the label and the kind. None once it has had two values, since either may be meant.
        self._values: dict[tuple[str, str], tuple[ToldValue, Told] | None] = {}

    def add(self, told: Told) -> None:
        self._unread += [] if told.source == "reply" else [told]

    def needs_of(
        self, step: StepView, held: HeldContext, counts: Callable[[Told, Rule | None], bool]
    ) -> Iterator[Need]:
        """At most an instruction and a fact for each move. `counts` says which of them to consider."""
        for move in moves_of(step) if held.is_known and (self._unread or self._rules or self._values) else ():
            self._read()
            if need := self._rule_needed(move, held, counts):
                yield need
            for need in self._values_needed(move, held) if self._values else ():
                if counts(need.told, None):
                    yield need
                    break

    def _read(self) -> None:
        for told in self._unread:
            text = told.message.content
            if told.source != "result" or _EMPHATIC.search(text):
                self._read_rules(told)
            for value in ids_in_result(text) if told.source == "result" else values_in_prose(text):
                for key in value.label - _UNSPECIFIC or value.label:
                    known = self._values.setdefault((key, value.kind), (value, told))
                    if known and known[0].value != value.value:
                        self._values[key, value.kind] = None
        self._unread.clear()

    def _read_rules(self, told: Told) -> None:
        is_result = told.source == "result"
        for sentence in sentences_in(told.message.content):
            text = sentence.text
            if text in self._quotes or (is_result and (not _EMPHATIC.search(text) or _CODE.search(text))):
                continue
            self._quotes.add(text)
            for rule in rules_in(text, sentence.heading, is_prompt=told.source == "prompt"):
                if not is_result or rule.limit or (rule.kind == "ban" and rule.values):
                    self._index(_LackedRule(rule, told, sentence.quote))

    def _index(self, new: _LackedRule) -> None:
        rule = new.rule
        is_broad = rule.kind == "diet" or rule.limit or rule.subject & cues.REPLYING
        for key in [_ANY_MOVE] if is_broad else rule.subject.union(*rule.values):
            known = self._rules.setdefault(key, [])
            for old in known if new.told.source != "result" else ():
                old.is_replaced |= old.told is not new.told and replaces(rule, old.rule)
            known[:] = [old for old in known if not old.is_replaced] + [new] * (rule.kind != "permit")
            del known[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]

    def _rule_needed(
        self, move: Move, held: HeldContext, counts: Callable[[Told, Rule | None], bool]
    ) -> Need | None:
        if not self._rules:
            return None
        keys = sorted(self._rules.keys() & {_ANY_MOVE, *move.keys})
        breaches = [
            (breach, lacked)
            for lacked in dict.fromkeys(lacked for key in keys for lacked in self._rules[key])
            if _is_open(lacked, held) and counts(lacked.told, lacked.rule)
            if (breach := breach_of(lacked.rule, move, held))
            and breach.weight >= (STANDS_OUT if lacked.reports or lacked.told.source == "result" else RELATED)
        ]
        for breach, lacked in sorted(breaches, key=lambda pair: -pair[0].weight)[:_MOST_CHECKS]:
            left = restatement_of(lacked.rule, lacked.quote, move, held)
            if left and left.is_whole:
                lacked.restated_by, lacked.is_replaced = left.told, left.told is None
                continue
            doubts = bool(lacked.reports) + (lacked.told.source == "result")
            weight = round(breach.weight - 0.15 * doubts, 2)
            evidence = [move.evidence(keys_in(lacked.quote))]
            if left:
                weight = min(weight, _LOOSELY_HELD)
                evidence.append(Evidence(move.step.number, "the nearest that the context has", left.quote))
            lacked.reports += 1
            return Need("instruction", move, lacked.told, lacked.quote, weight, breach.clause, evidence)
        return None

    def _values_needed(self, move: Move, held: HeldContext) -> Iterator[Need]:
        for name, label, value in move.arguments:
            kind, wanted = kind_of(value), label - _UNSPECIFIC or label | move.name
            for lacked, told in self._lacked(wanted, kind, held) if kind else ():
                is_same_field = told.source != "result" or lacked.label == label
                if is_same_field and not keys_in(lacked.value) <= move.keys and not _is_held(value, held):
                    clause = (
                        f"has {squeeze(name, 30)} {squeeze(str(value), 40)}, which its context lacks, "
                        f"and not the {squeeze(lacked.value, 40)} of"
                    )
                    weight = 0.65 if kind == "id" else 0.55 if lacked.is_stated else 0.4
                    yield self._reported(move, lacked, told, weight, clause, label)
        for question in _questions(move):
            asked = keys_in(question)
            for kind in ("id", "number", "name"):
                for lacked, told in self._lacked(asked, kind, held):
                    label = lacked.label - _UNSPECIFIC or lacked.label
                    is_clear = lacked.is_stated or kind == "id"
                    if is_clear and 2 * len(label & asked) >= len(label) and lacked.label - {"id"}:
                        yield self._reported(move, lacked, told, 0.55, "asks for what was given in", asked)

    def _lacked(self, label: Keys, kind: str | None, held: HeldContext) -> Iterator[tuple[ToldValue, Told]]:
        found = (self._values.get((key, kind or "")) for key in sorted(label))
        return (pair for pair in found if pair and not _is_held(pair[0].value, held))

    def _reported(
        self, move: Move, lacked: ToldValue, told: Told, weight: float, clause: str, about: Keys
    ) -> Need:
        for key in lacked.label:
            self._values[key, lacked.kind] = None
        return Need("fact", move, told, lacked.quote, weight, clause, [move.evidence(about)])


def _is_open(lacked: _LackedRule, held: HeldContext) -> bool:
    holders = filter(None, (lacked.told, lacked.restated_by))
    is_held = any(held.count(told.message) for told in holders)
    return not (lacked.is_replaced or is_held) and lacked.reports < _MOST_REPORTS


def _is_held(value: object, held: HeldContext) -> bool:
    """A date is mostly written otherwise than it was said, so its day is enough."""
    date = re.match(r"\d{4}-\d\d-0?(\d\d?)", str(value))
    keys = keys_in(str(value))
    if not keys or held.with_all(keys) or (date and held.with_all({date[1]})):
        return True
    return any(str(value) in tool.text for tool in held.tools)


def _questions(move: Move) -> Iterator[str]:
    texts = [each.value for each in move.arguments if isinstance(each.value, str) and "?" in each.value[-2:]]
    for text in texts if move.action else [move.text]:
        for sentence in sentences_in(text) if _QUESTION.search(text) else ():
            is_asked = sentence.text.endswith("?") or re.search(r"(?i)please|I need", sentence.text)
            yield from [sentence.text] if is_asked and _QUESTION.search(sentence.text) else ()
