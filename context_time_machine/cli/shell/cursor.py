"""A position in a session, moved by event or by step."""

from bisect import bisect_left, bisect_right

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.event_types import Event


class Cursor:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.events = session.record.events
        # Events count from 1; 0 is before the first.
        self.position = 0
        self._steps = [turn.turn_number for turn in session.turns]

    @property
    def event(self) -> Event:
        if not self.events:
            raise BadInput("this record has no events")
        return self.events[max(self.position, 1) - 1]

    @property
    def step(self) -> int | None:
        return self.session.index.event_steps[self.position - 1] if self.position else None

    @property
    def turn(self) -> Turn:
        """The current step, or the first if the cursor has not reached one."""
        return self.session.turn(next(iter(self._steps), 1) if self.step is None else self.step)

    def goto(self, number: int) -> None:
        if not 1 <= number <= len(self.events):
            extent = f"events 1 to {len(self.events)}" if self.events else "no events"
            raise BadInput(f"event {number} is out of range: this record has {extent}")
        self.position = number

    def goto_step(self, number: int) -> None:
        self.session.turn(number)
        self.position = self.session.record.request_event(number).number

    def move(self, events: int) -> bool:
        """Go as far as the record allows. False if the cursor is at that end already."""
        target = min(max(self.position + events, 1), len(self.events))
        moved = (target - self.position) * events > 0
        self.position = target if moved else self.position
        return moved

    def move_steps(self, steps: int) -> bool:
        current = -1 if self.step is None else self.step
        if steps > 0:
            ahead = self._steps[bisect_right(self._steps, current) :][:steps]
        else:
            ahead = self._steps[: bisect_left(self._steps, current)][steps:][::-1]
        if ahead:
            self.goto_step(ahead[-1])
        return bool(ahead)
