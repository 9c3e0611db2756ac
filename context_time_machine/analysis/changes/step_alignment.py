"""Match the messages of two steps, of which either may be simulated."""

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.alignment import Alignment, follow
from context_time_machine.history.carryover import Carryover, SharedStretch
from context_time_machine.history.shared_list import SharedList


def align_steps(earlier: Turn | None, turn: Turn) -> Alignment:
    """A simulation knows which copy of a repeated message it evicted, so the whole contexts are aligned."""
    pairs = follow(whole_of(earlier), whole_of(turn))
    if turn.simulation or (earlier and earlier.simulation):
        return pairs.among(_kept_in(earlier), _kept_in(turn))
    return pairs


def messages_of(turn: Turn | None) -> SharedList[Message]:
    return turn.context.shared_list if turn else SharedList()


def whole_of(turn: Turn | None) -> SharedList[Message]:
    """The messages before any simulation."""
    return turn.simulation.whole if turn and turn.simulation else messages_of(turn)


def _kept_in(turn: Turn | None) -> Carryover:
    if turn and turn.simulation:
        return turn.simulation.kept
    size = len(messages_of(turn))
    return Carryover([SharedStretch(0, 0, size)], size, size)
