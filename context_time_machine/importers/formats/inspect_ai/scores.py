"""A sample's scores as its outcome."""

import math
from contextlib import suppress
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.outcome import Outcome

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def sample_outcome(sample: Json, results: Json) -> Outcome | None:
    """From the task's headline scorer, or else its first."""
    scores = as_dict(sample.get("scores")) or {"": sample.get("score")}
    headline = as_dict(results.get("headline"))
    scorer = name if (name := as_text(headline.get("scorer"))) in scores else next(iter(scores))
    value = as_dict(scores[scorer]).get("value")
    own = (summary for summary in dicts(results.get("scores")) if summary.get("scorer") == scorer)
    is_accuracy = any("accuracy" in as_dict(summary.get("metrics")) for summary in own)
    limit = as_text(as_dict(sample.get("limit")).get("type"))
    scored = score_outcome(as_dict(value).get(as_text(headline.get("score")), value), is_accuracy=is_accuracy)
    return scored or (Outcome(label=f"{limit} limit") if limit else None)


def score_outcome(value: Any, *, is_accuracy: bool = False) -> Outcome | None:
    spelled = as_text(value)
    if (grade := _GRADES.get(spelled, _GRADES.get(spelled.lower()))) is not None:
        return Outcome(passed=grade == 1, score=grade, label=spelled)
    with suppress(ValueError):
        if not math.isfinite(score := float(spelled)):
            return None
        # A 1 passes only where the scorer counts right answers, and not on a scale from 1 to 5.
        return Outcome(passed=score == 1 if is_accuracy and score in (0, 1) else None, score=score)
    return Outcome(label=spelled) if spelled else None
