"""What the reader proposes, once that has been held against the record."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural, safe, squeeze
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.replay.experiments.judge.answers import own_objects
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.experiments.judge.quotations import Quotations
from context_time_machine.replay.experiments.judge.run_text import RunText
from context_time_machine.replay.experiments.sampling.checks import Check, reply_of

# None of these runs anything, as a function, a command or even a pattern would.
_CHECK_KINDS = ("expect_tool", "expect_not_tool", "expect", "expect_not", "expect_that")
_CONFIDENCES = ("low", "medium", "high")
_MOST_IN_AN_ANSWER, _MOST_QUOTATIONS, _LONGEST_TEXT = 5, 3, 300
_STEP = re.compile(r"(?:step\s*)?#?(-?\d{1,9})(?:\.0)?", re.IGNORECASE)
_NO_STEP = ("none", "null", "")


@dataclass(frozen=True)
class ProposedCheck:
    """What a good reply at the step would be, in the judge's opinion. `kind` is a check's keyword."""

    step: int
    kind: str
    text: str
    judge: JudgeOptions = field(repr=False)

    @property
    def flags(self) -> list[str]:
        return Check(**{self.kind: self.text}, **self.judge.keywords).flags

    def to_dict(self) -> Json:
        return {"step": self.step, "kind": self.kind, "text": self.text, "flags": self.flags}


class Proposal(NamedTuple):
    step: int
    reason: str
    evidence: list[Evidence]
    # 0 is low, and 2 is high.
    confidence: int
    check: ProposedCheck | None


class Proposals:
    def __init__(self, session: Session, run: RunText, judge: JudgeOptions) -> None:
        self._turns = {turn.turn_number: turn for turn in session.turns}
        self._tool_names, self._judge, self._quotations = run.tool_names, judge, Quotations(run.entries)
        self._by_step: dict[int, Proposal] = {}
        # By what was discarded, and why.
        self._discarded = Counter[tuple[str, str]]()

    @property
    def best_first(self) -> list[Proposal]:
        """Of those that it is as sure of, the earliest, since a later mistake may only follow from it."""
        return sorted(self._by_step.values(), key=lambda proposal: (-proposal.confidence, proposal.step))

    def notes(self) -> Iterator[str]:
        for (what, why), count in self._discarded.items():
            yield f"Discarded {plural(count, what)} from the judge: {why}."

    def take(self, answer: str, question: str) -> bool:
        """Whether it is an answer, even one that names no step."""
        objects = [one for found in own_objects(answer, question) for one in _with_a_step(found)]
        given = objects[:_MOST_IN_AN_ANSWER]
        for fields in given:
            if str(fields["step"]).lower() not in _NO_STEP and (proposal := self._checked(fields)):
                earlier = self._by_step.get(proposal.step)
                if earlier is None or proposal.confidence > earlier.confidence:
                    self._by_step[proposal.step] = proposal
        return bool(given)

    def _checked(self, fields: Json) -> Proposal | None:
        number = _STEP.fullmatch(str(fields["step"]).strip())
        if not number or (step := int(number[1])) not in self._turns:
            self._discarded["proposal", "the run has no such step"] += 1
            return None
        quoted = [_quotations_in(fields.get(name)) for name in ("quotes", "quote", "quotation", "evidence")]
        found = [self._quotations.find(text, step) for texts in quoted for text in texts]
        if not any(found):
            self._discarded["proposal", "nothing that it quotes is in the record by that step"] += 1
            return None
        if None in found:
            self._discarded["quotation", "not in the record by that step"] += found.count(None)
        evidence = list(dict.fromkeys(filter(None, found)))[:_MOST_QUOTATIONS]
        confidence = str(fields.get("confidence")).lower()
        return Proposal(
            step,
            safe(squeeze(as_text(fields.get("reason")), _LONGEST_TEXT)) or "this step went wrong.",
            evidence,
            _CONFIDENCES.index(confidence if confidence in _CONFIDENCES else "medium"),
            self._check(step, fields["check"]) if fields.get("check") else None,
        )

    def _check(self, step: int, given: Any) -> ProposedCheck | None:
        by_kind = {"expect_that": given} if isinstance(given, str) else as_dict(given)
        for kind in _CHECK_KINDS:
            value = by_kind.get(kind)
            value = value[0] if isinstance(value, list) and len(value) == 1 else value
            text = " ".join(value.split()) if isinstance(value, str) else ""
            if self._can_tell(step, kind, text):
                return ProposedCheck(step, kind, text, self._judge)
        self._discarded["check", "not one that tells a good reply from the recorded one"] += 1
        return None

    def _can_tell(self, step: int, kind: str, text: str) -> bool:
        is_plain = 0 < len(text) <= _LONGEST_TEXT and text.isprintable() and not MASK.search(text)
        if not is_plain or (kind.endswith("tool") and text not in self._tool_names):
            return False
        turn = self._turns[step]
        return kind == "expect_that" or not Check(**{kind: text}).passes(reply_of(turn))


def _with_a_step(found: Json) -> list[Json]:
    """The object itself, or those that it wraps."""
    inner = (one for value in found.values() for one in (value if isinstance(value, list) else [value]))
    return [found] if "step" in found else [one for one in inner if isinstance(one, dict) and "step" in one]


def _quotations_in(given: Any) -> list[str]:
    items = given if isinstance(given, list) else [given]
    texts = (item.get("quote") or item.get("text") if isinstance(item, dict) else item for item in items)
    return [text for text in texts if isinstance(text, str) and text.strip()][: 2 * _MOST_QUOTATIONS]
