"""Where a fork begins: all that had finished when its step started is served, and the rest is live."""

from functools import cached_property

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format import layout
from context_time_machine.records.format.events import Call
from context_time_machine.records.format.lines import parsing
from context_time_machine.records.format.request_bodies import RequestBodies
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.live.server_history import ServerMemory
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedCalls
from context_time_machine.replay.player.tools.entering import is_needed


class ForkPoint:
    def __init__(self, bodies: RequestBodies, sheet: RecordedCalls, step: int) -> None:
        self.bodies = bodies
        self.sheet = sheet
        self.step = step
        self.cue = sheet.of_step(step)
        self.memory = self.memory_at(self.cue)

    @property
    def cues(self) -> list[RecordedCall]:
        return self.sheet.all()

    @cached_property
    def served(self) -> set[RecordedCall]:
        return {cue for cue in self.cues if self._is_served(cue)}

    @cached_property
    def under_way(self) -> list[RecordedCall]:
        """Calls that had begun and not ended. They are made again, for real."""
        begun = (cue for cue in self.cues if cue.start_at < self.cue.start_at)
        return [cue for cue in begun if cue not in self.served and not cue.is_protocol]

    @cached_property
    def entered(self) -> list[RecordedCall]:
        """Served tools whose code runs all the same, for the agent's memory or a sub-agent's resuming."""
        entered = [cue for cue in self.cues if cue in self.served and is_needed(cue)]
        unresumed: dict[tuple[str, bytes], list[RecordedCall]] = {}
        names = {cue.start["name"] for cue in self.served if cue.end.get("enter") == "to_resume"}
        for cue in self.cues:
            if not cue.is_tool or cue.start["name"] not in names or cue not in self.served:
                continue
            call = cue.start["name"], jsonio.dumps(self.bodies.record.value(cue.call.start, "arguments"))
            if cue.end.get("enter") == "to_resume":
                unresumed.setdefault(call, []).append(cue)
            elif not str(as_dict(cue.end.get("error")).get("type")).endswith(":GraphInterrupt"):
                unresumed.pop(call, None)
        return entered + [cue for runs in unresumed.values() for cue in runs]

    def memory_at(self, cue: RecordedCall) -> ServerMemory:
        def seen() -> list[Call]:
            ended = (each for each in self.cues if each.start_at < cue.start_at and each in self.served)
            return [each.call for each in ended if not each.is_tool]

        return ServerMemory(self.bodies, seen)

    def request_of(self, cue: RecordedCall) -> Json:
        """As the agent made it, after any history that the server held for it."""
        memory = self.memory if cue is self.cue else self.memory_at(cue)
        return memory.expanded(cue.start["api"], as_dict(self.bodies.parsed(cue.call)))

    def inherited(self) -> dict[RecordedCall, Overlay]:
        """The edits in force here if the parent is itself a fork, by the latest request to have each."""
        record = self.bodies.record
        if not any("edits" in event.fields for event in record.events):
            return {}
        edited = [
            cue for cue in self.cues if "edits" in cue.start and (cue in self.served or cue is self.cue)
        ]
        with parsing(record.folder / layout.PAYLOADS_FILE, "holds edits that cannot be read"):
            latest = {record.edits(cue.call)["id"]: cue for cue in edited}
            return {
                cue: Overlay.from_dict(record.edits(cue.call), self.request_of(cue))
                for cue in latest.values()
            }

    def _is_served(self, cue: RecordedCall) -> bool:
        if cue.step is not None and cue.step >= self.step:
            return False
        if cue.was_abandoned:
            return max([cue.start_at, *(event.number for event in cue.call.yields)]) < self.cue.start_at
        return cue.end_at < self.cue.start_at
