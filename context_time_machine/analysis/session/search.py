"""Find text anywhere in a session."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.tool_runs import show_arguments, show_value
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList


class Stay(NamedTuple):
    """The steps `among[start:stop]`. They are not listed, since a text may stay for thousands."""

    among: list[int]
    start: int
    stop: int


@dataclass(slots=True, eq=False)
class Hit:
    """`place` is a role, or a label such as "reply". `position` is the message's at its first step."""

    place: str
    text: str
    span: tuple[int, int]
    position: int | None = None
    stays: list[Stay] = field(default_factory=list)

    def steps(self, *, backwards: bool = False) -> Iterator[int]:
        order = reversed if backwards else iter
        each = (map(among.__getitem__, order(range(start, stop))) for among, start, stop in self.stays)
        return (step for step, _ in groupby(heapq.merge(*each, reverse=backwards)))


@dataclass
class _Agent:
    """Its steps so far, the latest one's messages, and since when each hit has been among them."""

    steps: list[int] = field(default_factory=list)
    messages: SharedList[Message] = field(default_factory=SharedList)
    copies: Counter[Hit] = field(default_factory=Counter)
    since: dict[Hit, int] = field(default_factory=dict)

    def gain(self, hit: Hit) -> None:
        self.copies[hit] += 1
        self.since.setdefault(hit, len(self.steps))

    def lose(self, hit: Hit) -> None:
        self.copies[hit] -= 1
        if not self.copies[hit]:
            self.close(hit)

    def close(self, hit: Hit) -> None:
        hit.stays.append(Stay(self.steps, self.since.pop(hit), len(self.steps)))


def search(session: Session, query: str) -> list[Hit]:
    """Each distinct text that holds `query`, ignoring case and spacing, in order of appearance."""
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    found: dict[tuple[str, str], Hit | None] = {}
    agents: dict[str, _Agent] = {}

    def hit_in(place: str, text: str, position: int | None = None) -> Hit | None:
        if (place, text) not in found:
            match = pattern.search(text)
            found[place, text] = Hit(place, text, match.span(), position) if match else None
        return found[place, text]

    def look(place: str, text: str, step: int | None) -> None:
        if (hit := hit_in(place, text)) and step is not None:
            hit.stays.append(Stay([step], 0, 1))

    for turn in session.turns:
        for tool in turn.tools:
            look("tool definition", tool.text, turn.turn_number)
        agent, messages = agents.setdefault(turn.agent_name, _Agent()), turn.context.shared_list
        carried = carryover(agent.messages, messages)
        for position in carried.came:
            if hit := hit_in(messages[position].role.value, messages[position].content, position):
                agent.gain(hit)
        for message in map(agent.messages.__getitem__, carried.gone):
            if hit := hit_in(message.role.value, message.content):
                agent.lose(hit)
        agent.messages = messages
        agent.steps.append(turn.turn_number)
        for message in turn.reply:
            look("reply", message.content, turn.turn_number)
        look("error", turn.error or "", turn.turn_number)
    for agent in agents.values():
        for hit in list(agent.since):
            agent.close(hit)
    for run in session.tool_runs:
        outcome = run.error or show_value(run.yielded or run.result)
        look("tool run", f"{run.name}({show_arguments(run.arguments)}) → {outcome}", run.step)
    for made, call in zip(session.system_calls, session.record.system_calls.values(), strict=True):
        text = f"{made} → {made.outcome}" if made.outcome else str(made)
        step = session.index.event_steps[call.start.number - 1]
        look("system call", f"{made.tool}: {text}" if made.tool else text, step)
    for note in session.record.notes("logged"):
        look("note", note.text, session.index.event_steps[note.number - 1])
    return sorted(filter(None, found.values()), key=lambda hit: next(hit.steps(), -1))
