"""A fact's life in words, for the terminal, the viewer and reports alike."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from context_time_machine.analysis.facts.results import (
    Difference,
    Exit,
    FactResult,
    Passage,
    Presence,
    RepeatedCall,
)
from context_time_machine.replay.wording import plural, squeeze, step_ranges

_REASONS = {
    "dropped": "its message was dropped",
    "truncated": "its message was cut short",
    "summarised": "it was summarised away",
    "edited": "it was edited",
}


@dataclass(frozen=True)
class FactChange:
    """A step at which the fact's status changes: it enters, is reworded, leaves, is altered or is unknown."""

    step: int
    sign: Literal["+", "~", "-", "x", "?"]
    text: str
    passages: list[Passage] = field(default_factory=list)
    difference: Difference | None = None
    is_exit: bool = False
    simulated: bool = False
    repeated_calls: list[RepeatedCall] = field(default_factory=list)


def verdict_on(result: FactResult) -> str:
    entries = [each for each in result.presence_entries if each.agent == result.agent]
    counts = Counter(each.status for each in entries)
    if not entries:
        return "This record has no steps."
    # Another agent's steps in between are no gap.
    spans = [each for each in result.intervals if each.agent == result.agent]
    if not spans:
        if counts["unknown"]:
            return f"Not seen at any step; unknown at {plural(counts['unknown'], 'step')}."
        return "Never present as stated." if counts["altered"] else "Never present."
    whose = f" for {squeeze(result.agent or '', 60)}" if len(entries) < len(result.presence_entries) else ""
    steps = step_ranges(step for each in spans for step in range(each.first_step, each.last_step + 1))
    said = f"Present{whose} at {steps}"
    if result.disappeared_at_turn is not None:
        lost = "first lost" if len(spans) > 1 else "lost"
        return f"{said}; {lost} at step {result.disappeared_at_turn}."
    return f"{said}; {'it is there at the end' if entries[-1].is_present else 'unknown after that'}."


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
    exits = {each.exit.step: each.exit for each in result.intervals if each.exit}
    has_entered, was_present = False, False
    for status, run in groupby(entries, lambda each: each.status):
        entry = next(run)
        step = entry.turn_number
        if step in exits:
            yield _exit(exits[step], entry)
        elif entry.is_present and entry.passage:
            verb = "is now" if was_present else "came back," if has_entered else "entered,"
            how = "verbatim" if status == "verbatim" else f"a paraphrase (score {entry.presence_score:.2f})"
            yield FactChange(step, "~" if was_present else "+", f"{verb} {how}", [entry.passage])
        elif status == "altered" and entry.passage:
            yield FactChange(step, "x", "altered", [entry.passage], entry.difference)
        elif status == "unknown":
            yield FactChange(step, "?", f"unknown; {entry.doubt}")
        elif entry is not entries[0]:
            yield FactChange(step, "-", "absent")
        has_entered, was_present = has_entered or entry.is_present, entry.is_present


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
    return {
        "value": f"the fact has {expected}; this has {found}",
        "negation": f"this denies it, with {found}" if difference.found else lacking,
        "unsaid": lacking,
        "planned": f"the fact has {expected}; this only intends it",
        "asked": "this only asks it",
    }[difference.kind]


def _exit(left: Exit, entry: Presence) -> FactChange:
    is_known = left.reason != "unknown"
    holder = left.held_by.place if left.held_by.position is None else "message"
    passages = filter(None, [left.responsible, entry.passage if left.difference else None])
    return FactChange(
        left.step,
        "-" if is_known else "?",
        f"left; {_REASONS[left.reason].replace('message', holder)}" if is_known else f"unknown; {left.doubt}",
        list(dict.fromkeys(passages)),
        left.difference,
        is_exit=True,
        simulated=is_known and left.simulated,
        repeated_calls=left.repeated_calls,
    )
