"""How well a run did, from a log's own fields or scores, where their names leave no doubt."""

import re
from collections.abc import Iterable
from typing import Any

from context_time_machine.records.format.outcome import Outcome

_PASSED = re.compile(r"(?:is_?|task_?)?(?:success(?:ful)?|succeeded|pass(?:ed)?|resolved|solved|correct)")
# In order of preference. For each, more is better.
_SCORES = ("reward", "score", "correctness", "accuracy")
_LABELS = ("exit_status", "outcome")
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "success", "resolved", "correct"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "failure", "unresolved", "incorrect"), False),
}


def outcome_in(named: Iterable[tuple[str, Any]]) -> Outcome | None:
    """A number alone is no pass, since its scale is unknown. Values that disagree say nothing."""
    verdicts, labels = set[bool | None](), set[str]()
    scores: dict[str, set[float]] = {}
    for spelled, value in named:
        name = spelled.lower()
        is_verdict = _PASSED.fullmatch(name)
        if not (is_verdict or name in _SCORES or name in _LABELS):
            continue
        if isinstance(value, bool):
            verdicts.add(value)
        elif isinstance(value, str) and value:
            verdicts.add(_VERDICTS.get(value.lower()))
            labels |= {value} if name in _LABELS else set()
        elif isinstance(value, int | float) and abs(value) < 2**53:
            verdicts.add(bool(value) if is_verdict and value in (0, 1) else None)
            scores.setdefault(name, set()).add(float(value))
    score = next((_only(scores[name]) for name in _SCORES if name in scores), None)
    outcome = Outcome(passed=_only(verdicts - {None}), score=score, label=_only(labels))
    return None if outcome == Outcome() else outcome


def _only(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None
