"""Match the messages of two steps, of which either may be simulated."""

from collections.abc import Callable

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.alignment import Alignment, align
from context_time_machine.history.carryover import Carryover, SharedStretch
from context_time_machine.history.shared_list import SharedList

Aligner = Callable[[SharedList[Message], SharedList[Message]], Alignment]


def align_steps(earlier: Turn | None, turn: Turn, aligner: Aligner = align) -> Alignment:
    """A simulation knows which copy of a repeated message it evicted, so the whole contexts are aligned."""
    pairs = aligner(whole_of(earlier), whole_of(turn))
    if turn.simulation or (earlier and earlier.simulation):
        return pairs.among(_kept_in(earlier), _kept_in(turn))
    return pairs


def evicted_since(earlier: Turn, turn: Turn, positions: list[int]) -> set[int]:
    """Those of these earlier positions whose messages the agent sent again and a simulation removed."""
    if (simulation := turn.simulation) is None:
        return set()
    carried = align(whole_of(earlier), simulation.whole)
    in_whole = _kept_in(earlier).reversed()
    return {at for at in positions if simulation.evicts(carried.get(in_whole[at], len(simulation.whole)))}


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
