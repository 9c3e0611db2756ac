"""A fact's presence, as stretches of steps and the changes between them."""

from dataclasses import dataclass
from itertools import groupby

from context_time_machine.analysis.facts.match import Status
from context_time_machine.analysis.facts.results import FactResult, Passage, Presence
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.wording import squeeze
from context_time_machine.reports import fact_story
from context_time_machine.reports.fact_story import FactChange, Sign, describe_difference

_AROUND = 50


@dataclass(frozen=True, slots=True)
class Stretch:
    """One agent's steps that have the same status, and the passage, if any, in the same place."""

    first: int
    last: int
    status: Status
    position: int | None
    # For a tool definition, which has no position.
    name: str | None
    span: tuple[int, int] | None


@dataclass(frozen=True, slots=True)
class Quote:
    """A passage, with a little of its message on each side."""

    before: str
    passage: Passage
    after: str


@dataclass(frozen=True, slots=True)
class FactEvent:
    step: int
    sign: Sign
    text: str
    quotes: list[Quote]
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


def fact_panel(result: FactResult, session: Session) -> FactPanel:
    by_agent = fact_story.entries_by_agent(result)
    lanes = [
        Lane(
            agent,
            _stretches(by_agent[agent]),
            [_event(each, session) for each in fact_story.changes_in(result, by_agent[agent])],
        )
        for agent in fact_story.telling_agents(result, by_agent)
    ]
    nearest = (
        FactChange(each.passage.step, "·", f"score {each.score:.2f}", [each.passage], each.difference)
        for each in result.nearest
    )
    return FactPanel(
        fact_text=result.fact_text,
        verdict=fact_story.verdict_on(result),
        lanes=lanes,
        other_agents=len(by_agent) - len(lanes),
        nearest=[_event(each, session) for each in nearest],
        notes=result.notes,
    )


def _stretches(entries: list[Presence]) -> list[Stretch]:
    def place(entry: Presence) -> tuple[Status, int | None, str | None, tuple[int, int] | None]:
        passage = None if entry.status == "absent" else entry.passage
        if passage is None:
            return entry.status, None, None, None
        return entry.status, passage.position, passage.name, passage.span

    runs = ((where, [entry.turn_number for entry in run]) for where, run in groupby(entries, place))
    return [Stretch(steps[0], steps[-1], *where) for where, steps in runs]


def _quote(passage: Passage, session: Session) -> Quote:
    if passage.position is None:
        return Quote("", passage, "")
    content, (start, end) = session.turn(passage.step).messages[passage.position].content, passage.span
    before = "…" * (start > _AROUND) + content[max(0, start - _AROUND) : start]
    return Quote(before, passage, content[end : end + _AROUND] + "…" * (len(content) > end + _AROUND))


def _event(change: FactChange, session: Session) -> FactEvent:
    repeats = (
        f"repeated {call.name}({squeeze(call.arguments, 100)}) {fact_story.when_repeated(call)}"
        for call in change.repeated_calls
    )
    remarks = [*filter(None, [describe_difference(change.difference)]), *repeats]
    text = change.text + " (simulated)" * change.simulated
    return FactEvent(
        change.step, change.sign, text, [_quote(passage, session) for passage in change.passages], remarks
    )
