"""Whether a fact reached the agents that worked after the one that a result is about."""

from typing import NamedTuple

from context_time_machine.analysis.facts.results import FactResult, Presence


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
