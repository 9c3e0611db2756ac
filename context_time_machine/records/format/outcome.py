"""How well a run did its task. That is apart from its status, which says only whether it ran to its end."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json, as_plain

LONGEST_LABEL = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    # None where a score or a label alone does not say.
    passed: bool | None = None
    score: float | None = None
    # The producer's or the user's own word, such as an exit status.
    label: str | None = None

    @property
    def verdict(self) -> str:
        return "unknown" if self.passed is None else "passed" if self.passed else "failed"

    def to_dict(self) -> Json:
        return as_plain(self)

    def __str__(self) -> str:
        score = "" if self.score is None else f"score {self.score:.10g}"
        details = ", ".join(filter(None, (score, self.label)))
        if self.passed is None:
            return details or self.verdict
        return f"{self.verdict} ({details})" if details else self.verdict


def read_outcome(fields: Json | None) -> Outcome | None:
    """From a record's metadata. A part that is malformed is unknown."""
    if not fields:
        return None
    passed, score, label = (fields.get(name) for name in ("passed", "score", "label"))
    outcome = Outcome(
        passed=passed if isinstance(passed, bool) else None,
        score=_finite(score),
        label=(label or None) if isinstance(label, str) else None,
    )
    return None if outcome == Outcome() else outcome


def checked_parts(passed: Any, score: Any, label: Any) -> Json:
    """Those that a user gave. They may be a library's own numbers, such as numpy's."""
    if passed is not None and _finite(passed) not in (0, 1):
        raise BadInput(f"`passed` is True or False, not {passed!r:.60}")
    if score is not None and _finite(score) is None:
        raise BadInput(f"a score is a finite number, not {score!r:.60}")
    if label is not None and not (isinstance(label, str) and 0 < len(label.strip()) <= LONGEST_LABEL):
        raise BadInput(f"a label is text of 1 to {LONGEST_LABEL} characters")
    parts = {
        "passed": None if passed is None else bool(passed),
        "score": _finite(score),
        "label": label and label.strip(),
    }
    return {name: value for name, value in parts.items() if value is not None}


def _finite(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, str | bytes) and math.isfinite(value):
            return float(value)
    return None
