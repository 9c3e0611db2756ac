"""Copy the served calls into a fork's record, so that it stands alone and keeps its parent's numbers."""

import math
from collections import deque
from functools import partial

from context_time_machine.providers.copying import EventCopier
from context_time_machine.recorder.recording import Recording
from context_time_machine.replay.forking.point import ForkPoint


class PrefixCopier:
    def __init__(self, point: ForkPoint, recording: Recording) -> None:
        self._copier = EventCopier(point.bodies, recording.redactor)
        self._recording = recording
        numbers = {cue.number for cue in point.served}
        events = point.bodies.record.events
        self._events = deque(event for event in events if event.fields.get("call") in numbers)

    def copy_up_to(self, event_number: float = math.inf) -> None:
        while self._events and self._events[0].number < event_number:
            event = self._events.popleft()
            self._recording.write(partial(self._copier.copy, event, event.fields | {"served": True}))
