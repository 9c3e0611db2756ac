"""A fact's presence, as stretches of steps and the changes between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Literal

from context_time_machine.analysis.facts.match import Status
from context_time_machine.analysis.facts.results import Difference, Exit, FactResult, Near, Passage, Presence
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.wording import squeeze, step_ranges
from context_time_machine.reports.blocks import CAUTION, STRONG, Block, quotation
from context_time_machine.reports.fact_verdict import MAY_STATE_IT, reason_for, verdict_on

_AROUND = 50

# Entered, reworded, left, altered, unsure, unknown, and a passage that is only near.
Sign = Literal["+", "~", "-", "x", "±", "?", "·"]


@dataclass(frozen=True, slots=True)
class Stretch:
    """One agent's steps that have the same status, and the passage, if any, in the same place."""

    first: int
    last: int
    # Other agents' steps may lie between them.
    step_count: int
    status: Status
    position: int | None
    # For a tool definition, which has no position.
    name: str | None
    span: tuple[int, int] | None


@dataclass(frozen=True, slots=True)
class QuotedPassage:
    """A passage, with a little of its message on each side."""

    before: str
    passage: Passage
    after: str
    where: str


@dataclass(frozen=True, slots=True)
class FactEvent:
    step: int
    sign: Sign
    text: str
    quotes: list[QuotedPassage]
    remarks: list[str]


@dataclass(frozen=True, slots=True)
class Lane:
    agent: str
    stretches: list[Stretch]
    events: list[FactEvent]


@dataclass(frozen=True, kw_only=True)
class FactPanel:
    fact_text: str
    verdict: str
    lanes: list[Lane]
    # Those that never had the fact, and so have no lane.
    other_agents: int
    nearest: list[FactEvent]
    notes: list[str]


def fact_panel(result: FactResult, session: Session, *, every_agent: bool = False) -> FactPanel:
    # The agent that the result is about comes first.
    by_agent: dict[str, list[Presence]] = {result.agent: []} if result.agent else {}
    for entry in result.presence_entries:
        by_agent.setdefault(entry.agent, []).append(entry)
    lanes = [
        Lane(agent, _stretches(entries), list(_events(result, entries, session)))
        for agent, entries in by_agent.items()
        if every_agent or agent == result.agent or any(entry.status != "absent" for entry in entries)
    ]
    return FactPanel(
        fact_text=result.fact_text,
        verdict=verdict_on(result),
        lanes=lanes,
        other_agents=len(by_agent) - len(lanes),
        nearest=nearest_events(result.nearest, session),
        notes=result.notes,
    )


def nearest_events(nearest: Sequence[Near], session: Session | None = None) -> list[FactEvent]:
    return [
        _event(session, near.passage.step, "·", f"score {near.score:.2f}", [near.passage], near.difference)
        for near in nearest
    ]


def nearest_lines(nearest: list[FactEvent]) -> Iterator[Block]:
    if nearest:
        yield [("Nearest passages:", STRONG)]
    for event in nearest:
        for near in event.quotes:
            yield passage_line(near.passage, f"step {event.step}, {near.where}, {event.text}")
        yield from remark_lines(event.remarks)


def passage_line(passage: Passage, place: str) -> Block:
    return quotation("    ", passage.place, passage.text, place, rows=2)


def remark_lines(remarks: Iterable[str | None]) -> Iterator[Block]:
    return (["    ", (remark, CAUTION)] for remark in remarks if remark)


def where(passage: Passage) -> str:
    return squeeze(passage.name or "", 60) if passage.position is None else f"message {passage.position}"


def describe_difference(difference: Difference | None) -> str | None:
    if difference is None or (difference.kind == "unsaid" and not difference.expected):
        return None
    expected, found = (f'"{squeeze(text or "", 60)}"' for text in (difference.expected, difference.found))
    lacking = f"the fact has {expected}; this does not"
    contradicts = lacking if difference.expected else "this contradicts it"
    return {
        "value": f"the fact has {expected}; this has {found}",
        "negation": f"this denies it, with {found}" if difference.found else contradicts,
        "unsaid": lacking,
        "planned": f"this only plans or supposes it, with {found}",
        "asked": "this only asks or supposes it",
    }[difference.kind]


def _stretches(entries: list[Presence]) -> list[Stretch]:
    def place(entry: Presence) -> tuple[Status, int | None, str | None, tuple[int, int] | None]:
        passage = None if entry.status == "absent" else entry.passage
        if passage is None:
            return entry.status, None, None, None
        return entry.status, passage.position, passage.name, passage.span

    runs = ((spot, [entry.turn_number for entry in run]) for spot, run in groupby(entries, place))
    return [Stretch(steps[0], steps[-1], len(steps), *spot) for spot, steps in runs]


def _events(result: FactResult, entries: list[Presence], session: Session) -> Iterator[FactEvent]:
    """Each step at which the status changes. `entries` are one agent's."""
    exits = {interval.exit.step: interval.exit for interval in result.intervals if interval.exit}
    has_entered = was_present = was_lost = False
    for status, run in groupby(entries, lambda entry: entry.status):
        entry = next(run)
        event = partial(_event, session, entry.turn_number)
        if entry.turn_number in exits:
            yield _exit(exits[entry.turn_number], entry, session)
        elif entry.is_present and entry.passage:
            again = "came back," if was_lost else "is there again,"
            verb = "is now" if was_present else again if has_entered else "entered,"
            how = "verbatim" if status == "verbatim" else f"a paraphrase (score {entry.presence_score:.2f})"
            yield event("~" if was_present else "+", f"{verb} {how}", [entry.passage])
        elif status == "altered" and entry.passage:
            yield event("x", "altered", [entry.passage], entry.difference)
        elif status == "unsure" and entry.passage:
            yield event("±", f"unsure; {MAY_STATE_IT}", [entry.passage], entry.difference)
        elif status == "unknown":
            yield event("?", f"unknown; {entry.doubt}")
        elif entry is not entries[0]:
            yield event("-", "absent")
        has_entered, was_present = has_entered or entry.is_present, entry.is_present
        was_lost = not was_present and (was_lost or status in ("absent", "altered"))


def _exit(left: Exit, entry: Presence, session: Session) -> FactEvent:
    sign: Sign = "-"
    difference, shown = left.difference, entry.passage if left.difference else None
    if left.reason == "unknown":
        sign, text = "?", f"unknown; {left.doubt}"
    elif entry.status == "unsure":
        sign, text = "±", f"unsure; {reason_for(left, may_outlive=True)}, and {MAY_STATE_IT}"
        difference, shown = entry.difference, entry.passage
    elif left.reason == "summarised" and shown and shown == left.responsible:
        sign, text = "x", "altered; a summary took its message's place, and says otherwise"
    else:
        text = f"left; {reason_for(left, may_outlive=False)}"
    text += " (simulated)" * (left.reason != "unknown" and left.simulated)
    passages = dict.fromkeys(filter(None, [left.responsible, shown]))
    event = _event(session, left.step, sign, text, passages, difference, names_steps=True)
    for call in left.repeated_calls:
        earlier = "" if call.earlier_step is None else f", as at step {call.earlier_step}"
        repeated = f"repeated {call.name}({squeeze(call.arguments, 100)})"
        event.remarks.append(f"{repeated} at {step_ranges(call.steps)}{earlier}")
    return event


def _event(
    session: Session | None,
    step: int,
    sign: Sign,
    text: str,
    passages: Iterable[Passage] = (),
    difference: Difference | None = None,
    *,
    names_steps: bool = False,
) -> FactEvent:
    quotes = [_quote(passage, session, names_steps) for passage in passages]
    return FactEvent(step, sign, text, quotes, [*filter(None, [describe_difference(difference)])])


def _quote(passage: Passage, session: Session | None, names_step: bool) -> QuotedPassage:
    place = where(passage) + f" of step {passage.step}" * names_step
    if passage.position is None or session is None:
        return QuotedPassage("", passage, "", place)
    content, (start, end) = (
        session.turn(passage.step).context.shared_list[passage.position].content,
        passage.span,
    )
    before = "…" * (start > _AROUND) + content[max(0, start - _AROUND) : start]
    return QuotedPassage(
        before, passage, content[end : end + _AROUND] + "…" * (len(content) > end + _AROUND), place
    )
