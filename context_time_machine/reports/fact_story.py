"""A fact's life in words, for the terminal, the viewer and reports alike."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from context_time_machine.analysis.facts.match import PRESENT
from context_time_machine.analysis.facts.results import (
    Difference,
    Exit,
    FactResult,
    Passage,
    Presence,
    RepeatedCall,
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
_MAY_STATE_IT = "a related passage may or may not state it"

# Entered, reworded, left, altered, unsure, unknown, and a passage that is only near.
Sign = Literal["+", "~", "-", "x", "±", "?", "·"]


@dataclass(frozen=True)
class FactChange:
    """A step at which the fact's status changes."""

    step: int
    sign: Sign
    text: str
    passages: list[Passage] = field(default_factory=list)
    difference: Difference | None = None
    is_exit: bool = False
    simulated: bool = False
    repeated_calls: list[RepeatedCall] = field(default_factory=list)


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
        return f"Unsure at {_steps_where(entries, ['unsure'])}: {_MAY_STATE_IT}{unknown}."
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
    return f"{_reason(left, _MESSAGE_REASONS)} at step {step}, and it is {statuses} from then on"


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


def entries_by_agent(result: FactResult) -> dict[str, list[Presence]]:
    """The agent that the result is about comes first."""
    by_agent: dict[str, list[Presence]] = {result.agent: []} if result.agent else {}
    for entry in result.presence_entries:
        by_agent.setdefault(entry.agent, []).append(entry)
    return by_agent


def telling_agents(result: FactResult, by_agent: dict[str, list[Presence]]) -> list[str]:
    """Without the side calls that never had the fact."""
    return [
        name
        for name, own in by_agent.items()
        if name == result.agent or any(each.status != "absent" for each in own)
    ]


def changes_in(result: FactResult, entries: list[Presence]) -> Iterator[FactChange]:
    """`entries` are one agent's."""
    exits = {interval.exit.step: interval.exit for interval in result.intervals if interval.exit}
    has_entered = was_present = was_lost = False
    for status, run in groupby(entries, lambda each: each.status):
        entry = next(run)
        step = entry.turn_number
        if step in exits:
            yield _exit(exits[step], entry)
        elif entry.is_present and entry.passage:
            again = "came back," if was_lost else "is there again,"
            verb = "is now" if was_present else again if has_entered else "entered,"
            how = "verbatim" if status == "verbatim" else f"a paraphrase (score {entry.presence_score:.2f})"
            yield FactChange(step, "~" if was_present else "+", f"{verb} {how}", [entry.passage])
        elif status == "altered" and entry.passage:
            yield FactChange(step, "x", "altered", [entry.passage], entry.difference)
        elif status == "unsure" and entry.passage:
            yield FactChange(step, "±", f"unsure; {_MAY_STATE_IT}", [entry.passage], entry.difference)
        elif status == "unknown":
            yield FactChange(step, "?", f"unknown; {entry.doubt}")
        elif entry is not entries[0]:
            yield FactChange(step, "-", "absent")
        has_entered, was_present = has_entered or entry.is_present, entry.is_present
        was_lost = not was_present and (was_lost or status in ("absent", "altered"))


def where(passage: Passage) -> str:
    return squeeze(passage.name or "", 60) if passage.position is None else f"message {passage.position}"


def when_repeated(call: RepeatedCall) -> str:
    return f"at {step_ranges(call.steps)}" + (
        "" if call.earlier_step is None else f", as at step {call.earlier_step}"
    )


def describe_difference(difference: Difference | None) -> str | None:
    if difference is None or (difference.kind == "unsaid" and not difference.expected):
        return None
    expected, found = (f'"{squeeze(each or "", 60)}"' for each in (difference.expected, difference.found))
    lacking = f"the fact has {expected}; this does not"
    contradicts = lacking if difference.expected else "this contradicts it"
    return {
        "value": f"the fact has {expected}; this has {found}",
        "negation": f"this denies it, with {found}" if difference.found else contradicts,
        "unsaid": lacking,
        "planned": f"this only plans or supposes it, with {found}",
        "asked": "this only asks or supposes it",
    }[difference.kind]


def _exit(left: Exit, entry: Presence) -> FactChange:
    sign: Sign = "-"
    difference, shown = left.difference, entry.passage if left.difference else None
    if left.reason == "unknown":
        sign, text = "?", f"unknown; {left.doubt}"
    elif entry.status == "unsure":
        sign, text = "±", f"unsure; {_reason(left, _MESSAGE_REASONS)}, and {_MAY_STATE_IT}"
        difference, shown = entry.difference, entry.passage
    else:
        text = f"left; {_reason(left, _REASONS)}"
    return FactChange(
        left.step,
        sign,
        text,
        list(dict.fromkeys(filter(None, [left.responsible, shown]))),
        difference,
        is_exit=True,
        simulated=left.reason != "unknown" and left.simulated,
        repeated_calls=left.repeated_calls,
    )


def _reason(left: Exit, phrases: dict[str, str]) -> str:
    holder = left.held_by.place if left.held_by.position is None else "message"
    return phrases[left.reason].replace("message", holder)
