"""Say how a call differs from the nearest one in the record, and what to do about it."""

import json
from typing import Any

from context_time_machine.common import command_lines
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.payloads import longest_match
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.replay.findings import Mismatch, MismatchKind, PathDifference, problem
from context_time_machine.replay.player.matching.comparison import ABSENT, ValueDifference
from context_time_machine.replay.player.matching.ignore import suggest
from context_time_machine.replay.player.matching.paths import spell_path
from context_time_machine.replay.player.recorded_calls import RecordedCall
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

_SHOWN_DIFFERENCES = 5
_BEFORE, _LENGTH = 40, 160
# Fields that label a request, and that the model never sees.
_LABELS = ("metadata", "user", "safety_identifier", "prompt_cache_key", "seed")


def distance(differences: list[ValueDifference]) -> float:
    def unlikeness(recorded: Any, actual: Any) -> float:
        if not (isinstance(recorded, str) and isinstance(actual, str)):
            return 1
        ours, theirs = set(recorded.split()), set(actual.split())
        return 1 - len(ours & theirs) / (len(ours | theirs) + 1)

    return sum(unlikeness(difference.recorded, difference.actual) for difference in differences)


def mismatch(
    kind: MismatchKind,
    what: str,
    nearest: RecordedCall | None,
    differences: list[ValueDifference],
    known_secrets: KnownSecrets,
) -> Mismatch:
    """`what` is the agent's call, as in "a request to /v1/messages"."""
    if nearest is None:
        return problem(kind, f"The agent made {what}, and the record holds none like it.")
    if not differences:
        text = f"The agent made {what} once more than it did in the record, last as {nearest.label}."
        return problem(kind, text, nearest.near_step) | {"nearest": nearest.label}
    shown: list[PathDifference] = []
    for difference in differences[:_SHOWN_DIFFERENCES]:
        recorded, actual = excerpts(difference.recorded, difference.actual, known_secrets=known_secrets)
        shown.append(
            {"path": known_secrets.mask(spell_path(difference.path)), "recorded": recorded, "actual": actual}
        )
    lines = [
        f"The agent made {what} after the record's last one. The nearest is {nearest.label}:"
        if nearest.is_claimed
        else f"The agent made {what} that is not in the record. The nearest is {nearest.label}:"
    ]
    for row in shown:
        lines += [f"  {row['path']}", f"    recorded: {row['recorded']}", f"    actual:   {row['actual']}"]
    if len(differences) > len(shown):
        lines.append(f"  and {len(differences) - len(shown):,} more")
    rules = _ignore_rules(differences)
    if rules:
        flags = " ".join(f"--ignore {command_lines.quote(rule)}" for rule in rules)
        lines.append(
            f"That looks like {' and '.join(dict.fromkeys(rules.values()))}. To let it differ: {flags}"
        )
    found = problem(kind, "\n".join(lines), nearest.near_step)
    return found | {"nearest": nearest.label, "differences": shown, "ignore": list(rules)}


def excerpts(recorded: Any, actual: Any, *, known_secrets: KnownSecrets) -> tuple[str, str]:
    """Both values on one line each, from just before where they part."""
    if isinstance(recorded, str) and MASK.fullmatch(recorded) and actual is not ABSENT:
        actual = actual if MASK.fullmatch(as_text(actual)) else known_secrets.mask_for(as_text(actual))
    texts = [
        known_secrets.mask(
            repr(value) if value is ABSENT else json.dumps(value, ensure_ascii=False, default=repr)
        )
        for value in (recorded, actual)
    ]
    shared = longest_match(lambda a, b: texts[0][a:b] == texts[1][a:b], min(map(len, texts)))
    start = max(0, shared - _BEFORE) if max(map(len, texts)) > _LENGTH else 0
    ours, theirs = (
        f"{'…' * bool(start)}{text[start : start + _LENGTH]}{'…' * (len(text) > start + _LENGTH)}"
        for text in texts
    )
    return ours, theirs


def _ignore_rules(differences: list[ValueDifference]) -> dict[str, str]:
    labels = {
        spell_path(difference.path): "a label" for difference in differences if difference.path[0] in _LABELS
    }
    rest = [difference for difference in differences if difference.path[0] not in _LABELS]
    if not all(type(value) in (str, int, float) for difference in rest for value in difference[1:]):
        return {}
    patterns = suggest([(as_text(difference.recorded), as_text(difference.actual)) for difference in rest])
    return patterns | labels if patterns or not rest else {}
