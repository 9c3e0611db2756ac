"""What `FactTracker` reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from context_time_machine.analysis.facts.match import Status
from context_time_machine.common.jsonio import Json, as_plain

Reason = Literal["dropped", "truncated", "summarised", "edited", "unknown"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """`text` is `span` of the message at `position` in the context of `step`.

    `place` is a role, "tool definition" or "output schema". Those two have a `name` and no position.
    """

    step: int
    position: int | None
    place: str
    name: str | None
    text: str
    span: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Difference:
    """What the fact says, and what the passage has instead. Either may have nothing there."""

    kind: str
    expected: str | None
    found: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Presence:
    turn_number: int
    agent: str
    status: Status
    is_present: bool
    presence_score: float
    best_matching_message: str
    message_position: int
    passage: Passage | None
    difference: Difference | None
    # Why the status is unknown.
    doubt: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RepeatedCall:
    """A call that the agent had made, last at `earlier_step`, and made again once the fact had left."""

    name: str
    arguments: str
    earlier_step: int | None
    steps: list[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Exit:
    """`step` is the first at which the fact was not known to be there.

    `reason` is what became of its message. It is a loss only if that step's status is absent or altered.
    """

    step: int
    reason: Reason
    simulated: bool
    held_by: Passage
    # The summary, or the message as it became; for one that was dropped, that message.
    responsible: Passage | None
    difference: Difference | None
    doubt: str | None
    repeated_calls: list[RepeatedCall]


@dataclass(frozen=True, slots=True, kw_only=True)
class Interval:
    """One agent's steps from `first_step` to `last_step` all had the fact."""

    agent: str
    first_step: int
    last_step: int
    entered_by: Passage
    exit: Exit | None
    returned_at: int | None


@dataclass(frozen=True, slots=True)
class Near:
    passage: Passage
    score: float
    difference: Difference | None


@dataclass(frozen=True, kw_only=True)
class FactResult:
    """The three turn numbers are those of `agent`."""

    session_id: str
    fact_text: str
    method: str
    embedding_model: str | None
    # None unless it was consulted.
    entailment_model: str | None
    agent: str | None
    first_appeared_turn: int | None
    last_present_turn: int | None
    disappeared_at_turn: int | None
    intervals: list[Interval]
    presence_entries: list[Presence]
    nearest: list[Near]
    notes: list[str]

    def to_dict(self) -> Json:
        fields = as_plain(self)
        for entry in fields["presence_entries"]:
            entry["turn"] = entry["turn_number"]
        return fields


class Successor(NamedTuple):
    """`entries` are all of its steps, also any before the hand-off."""

    agent: str
    entries: list[Presence]


def successor_without(result: FactResult, agent: str | None) -> Successor | None:
    """An agent that ends after `agent` does, and is not known to have the fact then.

    A record does not tell a hand-off from a side call, so of several this is the busiest, and then the last.
    """
    by_agent: dict[str, list[Presence]] = {}
    for entry in result.presence_entries:
        by_agent.setdefault(entry.agent, []).append(entry)
    if agent not in by_agent:
        return None
    handed_at = by_agent[agent][-1].turn_number
    lacking = (
        Successor(name, entries)
        for name, entries in by_agent.items()
        if entries[-1].turn_number > handed_at and not entries[-1].is_present
    )
    return max(lacking, key=lambda found: (len(found.entries), found.entries[-1].turn_number), default=None)
