"""Messages that an agent lacks, indexed so that each output meets only those that share its words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.breaches import RELATED, breach_of
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext, GivenMessage
from context_time_machine.analysis.suspects.missing.gaps import Applies, ContextGap
from context_time_machine.analysis.suspects.missing.missing_values import MissingValues
from context_time_machine.analysis.suspects.missing.model_outputs import ModelOutput, outputs_of
from context_time_machine.analysis.suspects.missing.restatement import replaces, restatement_of
from context_time_machine.analysis.suspects.missing.rules import Rule, rules_in
from context_time_machine.analysis.suspects.missing.word_keys import keys_in, sentences_in
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.analysis.suspects.run_view import StepView

# Of the rules that share a word, the first so many are kept and the latest so many.
_KEPT_AT_EACH_END = 12
_MOST_REPORTS, _MOST_CHECKS = 3, 4
_ANY_OUTPUT = ""
_LOOSELY_RESTATED, _DOUBT = 0.45, 0.15
# Results are long and seldom instruct, so only their sentences with one of these are read for rules.
_EMPHATIC = ("ever ", "NEVER ", "o not ", "DO NOT ", "on't ", "must ", "MUST ", "require", "need")
_IF = re.compile(r"\b(?:if|when)\b", re.IGNORECASE)
_CODE = re.compile(r"^\W*\d+\W*[#/]|^\s*(?:#(?!#* [A-Z])|//|\"\"\"|raise |assert |[+>])|[=(]|[Ee]rror")


@dataclass(eq=False)
class _MissingRule:
    rule: Rule
    given: GivenMessage
    quote: str
    reports: int = 0
    is_replaced: bool = False
    # The message that was last seen to state it too.
    restated_by: GivenMessage | None = None

    def is_open(self, current: CurrentContext) -> bool:
        is_in_context = any(current.count(given.message) for given in (self.given, self.restated_by) if given)
        return not (self.is_replaced or is_in_context) and self.reports < _MOST_REPORTS


class MissingMessages:
    """Messages are read only once an output is compared with them."""

    def __init__(self) -> None:
        self._unread: list[GivenMessage] = []
        self._is_empty = True
        self._sentences: dict[str, list[_MissingRule]] = {}
        self._rules: dict[str, list[_MissingRule]] = {}
        self._values = MissingValues()

    def add(self, given: GivenMessage) -> None:
        if given.source != "reply":
            self._unread.append(given)
            self._is_empty = False

    def gaps_at(self, step: StepView, current: CurrentContext, applies: Applies) -> Iterator[ContextGap]:
        """At most one for each of the step's outputs."""
        for output in outputs_of(step) if current.is_known and not self._is_empty else ():
            for given in self._unread:
                self._read_rules(given)
                self._values.add(given)
            self._unread.clear()
            if gap := self._rule_gap(output, current, applies) or self._values.gap_at(
                output, current, applies
            ):
                yield gap

    def _read_rules(self, given: GivenMessage) -> None:
        is_result = given.source == "result"
        for sentence in (
            sentences_in(given.message.content) if _may_instruct(given.message.content, given) else ()
        ):
            text = sentence.text
            if not _may_instruct(text, given) or (is_result and _CODE.search(text)):
                continue
            known = self._sentences.get(text)
            if known is not None and not any(old.is_replaced for old in known):
                # As in a prompt that has the time in it. The sentence left only with its last message.
                for old in known:
                    old.given, old.quote = given, sentence.quote
                continue
            rules = rules_in(text, sentence.heading, is_prompt=given.source == "prompt")
            kept = (
                rule
                for rule in rules
                if not is_result
                or rule.limit
                or (rule.kind == "ban" and rule.values and not _IF.search(text))
            )
            self._sentences[text] = [_MissingRule(rule, given, sentence.quote) for rule in kept]
            for missing in self._sentences[text]:
                self._index(missing)

    def _index(self, new: _MissingRule) -> None:
        rule = new.rule
        is_broad = rule.kind == "diet" or rule.limit or rule.subject & rule_words.REPLYING
        for key in [_ANY_OUTPUT] if is_broad else rule.subject.union(*map(str.split, rule.values)):
            known = self._rules.setdefault(key, [])
            for old in known if new.given.source != "result" else ():
                old.is_replaced |= old.given.step < new.given.step and replaces(rule, old.rule)
            known[:] = [old for old in known if not old.is_replaced] + [new] * (rule.kind != "permit")
            del known[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]

    def _rule_gap(self, output: ModelOutput, current: CurrentContext, applies: Applies) -> ContextGap | None:
        keys = sorted(self._rules.keys() & {_ANY_OUTPUT, *output.keys}) if self._rules else []
        breaches = []
        for missing in dict.fromkeys(missing for key in keys for missing in self._rules[key]):
            if missing.is_open(current) and applies(missing.given, missing.rule):
                # A tool's words may be nobody's order, and a rule that was reported has been seen.
                doubts = (missing.given.source == "result") + bool(missing.reports)
                breach = breach_of(missing.rule, output, current)
                if breach and breach.weight >= (STANDS_OUT if doubts else RELATED):
                    breaches.append((round(breach.weight - _DOUBT * doubts, 2), breach.clause, missing))
        for weight, clause, missing in sorted(breaches, key=lambda found: -found[0])[:_MOST_CHECKS]:
            left = restatement_of(missing.rule, missing.given, missing.quote, output, current)
            if left and left.is_whole:
                missing.restated_by, missing.is_replaced = left.given, left.given is None
                continue
            evidence = [output.evidence(keys_in(missing.quote))]
            if left:
                evidence.append(Evidence(output.step.number, "the nearest that the context has", left.quote))
            missing.reports += 1
            capped = min(weight, _LOOSELY_RESTATED) if left else weight
            return ContextGap("instruction", output, missing.given, missing.quote, capped, clause, evidence)
        return None


def _may_instruct(text: str, given: GivenMessage) -> bool:
    return given.source != "result" or any(pattern in text for pattern in _EMPHATIC)
