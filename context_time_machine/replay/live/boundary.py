"""The line between the served part of a fork and its live part, as the agent comes up to it."""

from itertools import count

from context_time_machine.recorder.core.variables import Variable
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.player.recorded_calls import RecordedCall

# Set in a thread or task that has had a live answer, and so may rightly ask what the parent never did.
_crossed: Variable[object] = Variable("timemachine_crossed", default=None)


class LiveBoundary:
    def __init__(self, point: ForkPoint) -> None:
        self._point = point
        self._token = object()
        self._unserved = {call for call in point.served if not call.is_protocol}
        self.live_steps = 0
        self.is_own_step_taken = False
        self._later_steps = count(point.step + 1)

    @property
    def expects_more(self) -> bool:
        return not self.is_own_step_taken or bool(self._waiting_lanes(every=True))

    @property
    def has_crossed(self) -> bool:
        return _crossed.get() is self._token

    def cross(self) -> None:
        _crossed.set(self._token)

    def lets_through(self, recorded_call: RecordedCall | None) -> bool:
        """Whether a call that is not served may go live. One thread's going live does not let another's."""
        waiting = self._waiting_lanes(every=not self.is_own_step_taken)
        if not waiting or self.has_crossed:
            return True
        return recorded_call is not None and (
            recorded_call.start_at <= self._point.recorded_call.start_at or recorded_call.lane not in waiting
        )

    def number(self, recorded_call: RecordedCall | None) -> int:
        """For a new live step. Those up to the fork's own keep their numbers, in any order."""
        own = self._point.recorded_call
        step = recorded_call.step if recorded_call else None
        if step and step <= self._point.step and not (step == own.step and self.is_own_step_taken):
            return step
        # A request that has changed is still the fork's own step, if it comes in that step's place.
        is_in_its_lane = recorded_call is None or recorded_call.lane == own.lane
        is_in_its_place = is_in_its_lane and not self._waiting_lanes(every=True)
        if self.is_own_step_taken or not is_in_its_place or (self.has_crossed and self.live_steps):
            return next(self._later_steps)
        return self._point.step

    def count(self, step: int) -> None:
        self.live_steps += 1
        self.is_own_step_taken |= step == self._point.step

    def _waiting_lanes(self, *, every: bool) -> set[int]:
        """Those with calls still to be served. Once its own step is past, the fork's lane has skipped any."""
        self._unserved = {call for call in self._unserved if not call.is_claimed}
        return {call.lane for call in self._unserved if every or call.lane != self._point.recorded_call.lane}
