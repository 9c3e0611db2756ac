"""Recorded calls, as things that the agent is expected to ask for."""

import math
from dataclasses import dataclass, field

from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.recorder.scope import FrameworkName
from context_time_machine.records.events import Call
from context_time_machine.records.jsonio import Json
from context_time_machine.records.reader import Record


@dataclass(eq=False)
class Cue:
    call: Call
    # Its own step, or else the latest to have begun.
    near_step: int | None
    # Seconds that its thread or task spent on unrecorded work just before it.
    lead_time: float
    children: list["Cue"] = field(default_factory=list)
    is_claimed: bool = False

    def __post_init__(self) -> None:
        start, end = self.call.start, self.call.end
        self.start: Json = start.fields
        self.end: Json = end.fields if end else {}
        self.number: int = start.fields["call"]
        self.is_tool = start.type == "tool_start"
        self.is_protocol = "protocol" in start.fields
        self.step: int | None = start.fields.get("step")
        self.place = (start.fields.get("agent"), start.fields.get("parent"), start.fields.get("branch", 0))
        self.lane: int = start.fields.get("lane", 0)
        self.outcome: str = self.end.get("outcome", "unfinished")
        # Positions in the order of events.
        self.start_at = start.number
        self.end_at: float = end.number if end else math.inf

    @property
    def agent(self) -> str | None:
        name: str | None = self.start.get("agent")
        return FrameworkName(name) if name and "agent_from" in self.start else name

    @property
    def was_abandoned(self) -> bool:
        """The agent walked away from it, and its end was written whenever that was noticed."""
        return self.outcome == "partial" or bool(self.end.get("closed_early"))

    @property
    def label(self) -> str:
        if self.step:
            return f"step {self.step}"
        what = self.start["name"] if self.is_tool else f"{self.start['method']} {self.path}"
        when = f"after step {self.near_step}" if self.near_step else "before step 1"
        return f"{'the tool ' if self.is_tool else ''}{what} ({when})"

    @property
    def path(self) -> str:
        return path_and_query(self.start["url"])[0]

    def descendants(self) -> list["Cue"]:
        found = self.children.copy()
        for cue in found:
            found += cue.children
        return found


def cues_of(record: Record) -> list[Cue]:
    """In the order in which the calls were made."""
    cues: dict[int, Cue] = {}
    last_seen = {0: record.metadata.started.timestamp()}
    step = None
    for event in record.events:
        call = record.calls.get(event.fields.get("call", 0))
        if call is None:
            continue
        lane = call.start.fields.get("lane", 0)
        if event.number == call.start.number:
            step = event.fields.get("step") or step
            cue = Cue(call, step, max(0, event.time - last_seen.get(lane, last_seen[0])))
            if parent := cues.get(event.fields.get("parent", 0)):
                parent.children.append(cue)
            cues[cue.number] = cue
        last_seen[lane] = event.time
    return sorted(cues.values(), key=lambda cue: cue.number)
