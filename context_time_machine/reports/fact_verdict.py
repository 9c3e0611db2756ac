"""The sentence that sums up a fact's life. It says no more than the steps show."""

from collections import Counter
from collections.abc import Collection
from itertools import groupby

from context_time_machine.analysis.facts.match import PRESENT
from context_time_machine.analysis.facts.results import (
    Exit,
    FactResult,
    Presence,
    Successor,
    successor_without,
)
from context_time_machine.common.wording import plural, squeeze, step_ranges
from context_time_machine.records.format.events import MAIN

_REASONS = {
    "dropped": "its message was dropped",
    "truncated": "its message was cut short",
    "summarised": "it was summarised away",
    "edited": "it was edited",
}
# Where the fact may have outlived its message.
_MESSAGE_REASONS = _REASONS | {
    "summarised": "a summary took its message's place",
    "edited": "its message was edited",
}
MAY_STATE_IT = "a related passage may or may not state it"


def verdict_on(result: FactResult) -> str:
    entries = [entry for entry in result.presence_entries if entry.agent == result.agent]
    if not entries:
        return "This record has no steps."
    if not result.intervals:
        return _never_known_present(result.presence_entries)
    is_shared = len(entries) < len(result.presence_entries)
    agent = squeeze(result.agent or "", 60)
    clauses = [f"Present{f' for {agent}' * is_shared} at {_steps_where(entries, PRESENT)}"]
    settled = max(at for at, entry in enumerate(entries) if entry.status not in ("unsure", "unknown")) + 1
    if unsure := _steps_where(entries[:settled], ["unsure"]):
        clauses.append(f"unsure at {unsure}")
    if result.disappeared_at_turn is not None:
        clauses.append(_loss(entries, result.disappeared_at_turn))
    successor, last = successor_without(result, result.agent), result.presence_entries[-1]
    if doubtful := entries[settled:]:
        clauses.append(_doubtful_ending(result, doubtful, follows_presence=entries[settled - 1].is_present))
    elif result.disappeared_at_turn is None:
        # A named agent may have been asked about alone, and others may have come after it.
        is_whole_run = not successor and (is_shared or result.agent == MAIN)
        clauses.append(f"it is there at {'the end' if is_whole_run else f'the last step of {agent}'}")
    said = f"{'; '.join(clauses)}."
    if successor and entries[-1].is_present:
        return f"{said} {_after_the_hand_off(successor)}"
    if last.is_present and not entries[-1].is_present:
        return f"{said} At the run's last step, {squeeze(last.agent, 60)} has it."
    return said


def _never_known_present(entries: list[Presence]) -> str:
    """`entries` are every agent's, since the sentence speaks for them all."""
    counts = Counter(entry.status for entry in entries)
    unknown = f"; unknown at {plural(counts['unknown'], 'step')}" * bool(counts["unknown"])
    if counts["unsure"]:
        return f"Unsure at {_steps_where(entries, ['unsure'])}: {MAY_STATE_IT}{unknown}."
    if unknown:
        return f"Not seen{' as stated' * bool(counts['altered'])} at any step{unknown}."
    return "Never present as stated." if counts["altered"] else "Never present."


def _steps_where(entries: list[Presence], statuses: Collection[str]) -> str | None:
    """Steps that are not among the `entries`, such as another agent's, make no gap."""
    runs = (list(run) for is_wanted, run in groupby(entries, lambda it: it.status in statuses) if is_wanted)
    steps = [step for run in runs for step in range(run[0].turn_number, run[-1].turn_number + 1)]
    return step_ranges(steps) if steps else None


def _loss(entries: list[Presence], step: int) -> str:
    at = next(at for at, entry in enumerate(entries) if entry.turn_number == step)
    comes_back = any(entry.is_present for entry in entries[at:])
    # After steps that may or may not have had it, it could have gone at any of them.
    return f"{'first ' * comes_back}lost {'at' if entries[at - 1].is_present else 'by'} step {step}"


def _doubtful_ending(result: FactResult, doubtful: list[Presence], *, follows_presence: bool) -> str:
    statuses = " or ".join(dict.fromkeys(entry.status for entry in doubtful))
    step = doubtful[0].turn_number
    if not follows_presence or result.disappeared_at_turn is not None:
        return f"{statuses} from step {step}"
    left = next(span.exit for span in result.intervals if span.exit and span.exit.step == step)
    if left.reason == "unknown":
        return f"{statuses} after that"
    return f"{reason_for(left, may_outlive=True)} at step {step}, and it is {statuses} from then on"


def _after_the_hand_off(successor: Successor) -> str:
    agent, entries = squeeze(successor.agent, 60), successor.entries
    last = entries[-1]
    if last.status in ("unsure", "unknown"):
        fate = f"may or may not have it: it is {last.status} there"
    elif any(entry.status not in ("absent", "altered") for entry in entries):
        fate = "lacks it there"
    else:
        fate = "never had it" + " as stated" * any(entry.status == "altered" for entry in entries)
    return f"Then {agent}, which ends at step {last.turn_number}, {fate}."


def reason_for(left: Exit, *, may_outlive: bool) -> str:
    phrases = _MESSAGE_REASONS if may_outlive else _REASONS
    holder = left.held_by.place if left.held_by.position is None else "message"
    return phrases[left.reason].replace("message", holder)
