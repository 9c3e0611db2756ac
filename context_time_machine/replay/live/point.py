"""Where a fork begins: all that had finished when its step started is served, and the rest is live."""

from functools import cached_property

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.history.fork_server import ForkServer
from context_time_machine.history.server_held import RecordedServer
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format import layout
from context_time_machine.records.format.event_types import RequestEvent
from context_time_machine.records.format.lines import parsing
from context_time_machine.records.format.request_bodies import RequestBodies
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.player.recorded_calls import (
    RecordedCall,
    RecordedCalls,
    RecordedRequest,
    RecordedTool,
    requests_among,
    tools_among,
)
from context_time_machine.replay.player.tools.entering import is_needed


class ForkPoint:
    def __init__(self, bodies: RequestBodies, call_index: RecordedCalls, step: int) -> None:
        self.bodies = bodies
        self.call_index = call_index
        self.step = step
        self.recorded_call = call_index.of_step(step)
        self._recorded_server = RecordedServer(bodies)
        self.server = ForkServer(self._recorded_server, self.recorded_call.call)

    @property
    def recorded_calls(self) -> list[RecordedCall]:
        return self.call_index.all()

    @cached_property
    def served(self) -> set[RecordedCall]:
        return {call for call in self.recorded_calls if self._is_served(call)}

    @cached_property
    def under_way(self) -> list[RecordedCall]:
        """Calls that had begun and not ended. They are made again, for real."""
        begun = (call for call in self.recorded_calls if call.start_at < self.recorded_call.start_at)
        return [call for call in begun if call not in self.served and not call.is_protocol]

    @cached_property
    def entered(self) -> list[RecordedCall]:
        """Served tools whose code runs all the same, for the agent's memory or a sub-agent's resuming."""
        served = [call for call in self.recorded_calls if call in self.served]
        tools = tools_among(served)
        names = {tool.start.name for tool in tools if tool.enter == "to_resume"}
        unresumed: dict[tuple[str, bytes], list[RecordedCall]] = {}
        for tool in (tool for tool in tools if tool.start.name in names):
            key = tool.start.name, jsonio.dumps(self.bodies.record.value(tool.start, "arguments"))
            if tool.enter == "to_resume":
                unresumed.setdefault(key, []).append(tool)
            elif not str(as_dict(tool.end and tool.end.error).get("type")).endswith(":GraphInterrupt"):
                unresumed.pop(key, None)
        return [*filter(is_needed, served), *(tool for runs in unresumed.values() for tool in runs)]

    @property
    def frozen(self) -> set[int]:
        """The call numbers of the tools whose code does not run again, and of all the calls inside those."""
        tools = (call for call in self.served if call.is_tool and not call.is_live)
        return {call.number for tool in tools for call in (tool, *tool.descendants())}

    def expanded(self, recorded_call: RecordedRequest, request: Json) -> Json:
        """A request for that step, after any history that the server held for it then."""
        is_own = recorded_call is self.recorded_call
        server = self.server if is_own else ForkServer(self._recorded_server, recorded_call.call)
        return server.expanded(recorded_call.start.api, request)

    def request_of(self, recorded_call: RecordedRequest, *, as_sent: bool = False) -> Json:
        """Whole, and unless `as_sent`, as the agent made it."""
        return self.expanded(recorded_call, as_dict(self.bodies.parsed(recorded_call.call, as_sent=as_sent)))

    def inherited(self) -> dict[RecordedRequest, Overlay]:
        """The edits in force here if the parent is itself a fork, by the latest request to have each."""
        record = self.bodies.record
        if not any(isinstance(event, RequestEvent) and event.edits is not None for event in record.events):
            return {}
        edited = [
            call
            for call in requests_among(self.recorded_calls)
            if call.start.edits is not None and (call in self.served or call is self.recorded_call)
        ]
        with parsing(record.folder / layout.PAYLOADS_FILE, "holds edits that cannot be read"):
            latest = {record.edits(recorded.call)["id"]: recorded for recorded in edited}
            return {
                recorded: Overlay.from_dict(record.edits(recorded.call), self.request_of(recorded))
                for recorded in latest.values()
            }

    def _is_served(self, recorded_call: RecordedCall) -> bool:
        if recorded_call.step is not None and recorded_call.step >= self.step:
            return False
        if recorded_call.was_abandoned:
            yields = recorded_call.call.yields if isinstance(recorded_call, RecordedTool) else []
            return (yields[-1].number if yields else recorded_call.start_at) < self.recorded_call.start_at
        return recorded_call.end_at < self.recorded_call.start_at
