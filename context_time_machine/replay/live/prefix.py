"""Copy the served calls into a fork's record, so that it stands alone and keeps its parent's numbers."""

import math
from collections import deque
from functools import partial

from context_time_machine.providers.masking import TRAFFIC_RULES
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.records.store.copying import EventCopier
from context_time_machine.replay.live.point import ForkPoint


class PrefixCopier:
    def __init__(self, point: ForkPoint, recording: Recording) -> None:
        self._copier = EventCopier(point.bodies, recording.redactor, TRAFFIC_RULES)
        self._recording = recording
        numbers = {recorded_call.number for recorded_call in point.served}
        if recording.options.system_calls:
            numbers |= _served_system_calls(point)
        events = point.bodies.record.events
        self._events = deque(event for event in events if event.fields.get("call") in numbers)

    def copy_up_to(self, event_number: float = math.inf) -> None:
        while self._events and self._events[0].number < event_number:
            event = self._events.popleft()
            self._recording.write(partial(self._copier.copy, event, event.fields | {"served": True}))


def frozen_tools(point: ForkPoint) -> set[int]:
    """The call numbers of the tools whose code does not run again, and of all the calls inside those."""
    frozen = [
        recorded_call
        for recorded_call in point.served
        if recorded_call.is_tool and not recorded_call.start.get("live")
    ]
    return {each.number for recorded_call in frozen for each in (recorded_call, *recorded_call.descendants())}


def _served_system_calls(point: ForkPoint) -> set[int]:
    """The fork records any other itself, since it is live by the time that it makes it again."""
    frozen = frozen_tools(point)
    live_at = min(recorded_call.start_at for recorded_call in (point.recorded_call, *point.under_way))
    return {
        number
        for number, call in point.bodies.record.system_calls.items()
        if call.start.number < live_at or call.start.fields.get("parent") in frozen
    }
