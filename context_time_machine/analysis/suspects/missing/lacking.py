"""Messages that an agent lacks, indexed so that each move meets only those that share its words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.missing import cues
from context_time_machine.analysis.suspects.missing.breaches import RELATED, breach_of
from context_time_machine.analysis.suspects.missing.held import HeldContext, Told
from context_time_machine.analysis.suspects.missing.moves import Move, moves_of
from context_time_machine.analysis.suspects.missing.needs import Counts, Need
from context_time_machine.analysis.suspects.missing.restatement import replaces, restatement_of
from context_time_machine.analysis.suspects.missing.rules import Rule, rules_in
from context_time_machine.analysis.suspects.missing.values import LackedValues
from context_time_machine.analysis.suspects.missing.words import keys_in, sentences_in
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.analysis.suspects.run_view import StepView

# Of the rules that share a word, the first so many are kept and the latest so many.
_KEPT_AT_EACH_END = 12
_MOST_REPORTS, _MOST_CHECKS = 3, 4
_ANY_MOVE = ""
_LOOSELY_HELD, _DOUBT = 0.45, 0.15
# Results are long and seldom instruct, so only their sentences with one of these are read for rules.
_EMPHATIC = ("ever ", "NEVER ", "o not ", "DO NOT ", "on't ", "must ", "MUST ", "require", "need")
_IF = re.compile(r"\b(?:if|when)\b", re.IGNORECASE)
_CODE = re.compile(r"^\W*\d+\W*[#/]|^\s*(?:#(?!#* [A-Z])|//|\"\"\"|raise |assert |[+>])|[=(]|[Ee]rror")


@dataclass(eq=False)
class _LackedRule:
    rule: Rule
    told: Told
    quote: str
    reports: int = 0
    is_replaced: bool = False
    # The message that was last seen to state it too.
    restated_by: Told | None = None

    def is_open(self, held: HeldContext) -> bool:
        is_held = any(held.count(told.message) for told in (self.told, self.restated_by) if told)
        return not (self.is_replaced or is_held) and self.reports < _MOST_REPORTS


class Lacking:
    """Messages are read only once a move is compared with them."""

    def __init__(self) -> None:
        self._unread: list[Told] = []
        self._is_empty = True
        self._sentences: dict[str, list[_LackedRule]] = {}
        self._rules: dict[str, list[_LackedRule]] = {}
        self._values = LackedValues()

    def add(self, told: Told) -> None:
        if told.source != "reply":
            self._unread.append(told)
            self._is_empty = False

    def needs_of(self, step: StepView, held: HeldContext, counts: Counts) -> Iterator[Need]:
        """At most one for each of the step's moves."""
        for move in moves_of(step) if held.is_known and not self._is_empty else ():
            for told in self._unread:
                self._read_rules(told)
                self._values.add(told)
            self._unread.clear()
            if need := self._rule_needed(move, held, counts) or self._values.needed_by(move, held, counts):
                yield need

    def _read_rules(self, told: Told) -> None:
        is_result = told.source == "result"
        for sentence in (
            sentences_in(told.message.content) if _may_instruct(told.message.content, told) else ()
        ):
            text = sentence.text
            if not _may_instruct(text, told) or (is_result and _CODE.search(text)):
                continue
            known = self._sentences.get(text)
            if known is not None and not any(old.is_replaced for old in known):
                # As in a prompt that has the time in it. The sentence left only with its last message.
                for old in known:
                    old.told, old.quote = told, sentence.quote
                continue
            rules = rules_in(text, sentence.heading, is_prompt=told.source == "prompt")
            kept = (
                rule
                for rule in rules
                if not is_result
                or rule.limit
                or (rule.kind == "ban" and rule.values and not _IF.search(text))
            )
            self._sentences[text] = [_LackedRule(rule, told, sentence.quote) for rule in kept]
            for lacked in self._sentences[text]:
                self._index(lacked)

    def _index(self, new: _LackedRule) -> None:
        rule = new.rule
        is_broad = rule.kind == "diet" or rule.limit or rule.subject & cues.REPLYING
        for key in [_ANY_MOVE] if is_broad else rule.subject.union(*map(str.split, rule.values)):
            known = self._rules.setdefault(key, [])
            for old in known if new.told.source != "result" else ():
                old.is_replaced |= old.told.step < new.told.step and replaces(rule, old.rule)
            known[:] = [old for old in known if not old.is_replaced] + [new] * (rule.kind != "permit")
            del known[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]

    def _rule_needed(self, move: Move, held: HeldContext, counts: Counts) -> Need | None:
        keys = sorted(self._rules.keys() & {_ANY_MOVE, *move.keys}) if self._rules else []
        breaches = []
        for lacked in dict.fromkeys(lacked for key in keys for lacked in self._rules[key]):
            if lacked.is_open(held) and counts(lacked.told, lacked.rule):
                # A tool's words may be nobody's order, and a rule that was reported has been seen.
                doubts = (lacked.told.source == "result") + bool(lacked.reports)
                breach = breach_of(lacked.rule, move, held)
                if breach and breach.weight >= (STANDS_OUT if doubts else RELATED):
                    breaches.append((round(breach.weight - _DOUBT * doubts, 2), breach.clause, lacked))
        for weight, clause, lacked in sorted(breaches, key=lambda found: -found[0])[:_MOST_CHECKS]:
            left = restatement_of(lacked.rule, lacked.told, lacked.quote, move, held)
            if left and left.is_whole:
                lacked.restated_by, lacked.is_replaced = left.told, left.told is None
                continue
            evidence = [move.evidence(keys_in(lacked.quote))]
            if left:
                evidence.append(Evidence(move.step.number, "the nearest that the context has", left.quote))
            lacked.reports += 1
            capped = min(weight, _LOOSELY_HELD) if left else weight
            return Need("instruction", move, lacked.told, lacked.quote, capped, clause, evidence)
        return None


def _may_instruct(text: str, told: Told) -> bool:
    return told.source != "result" or any(cue in text for cue in _EMPHATIC)
