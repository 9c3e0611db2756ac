"""A step's messages, by the positions that `show` prints."""

from collections.abc import Sequence

from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.history.alignment import align
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.messages import HistoryMessage
from context_time_machine.history.server_held import hidden_by_server
from context_time_machine.providers import FAMILIES


def among_entries(turn: Turn, shown: Sequence[HistoryMessage], history: RequestHistory) -> dict[int, int]:
    """From the position of each shown message, the prompt aside, to its index among the entries."""
    said = [message.utterance for message in history.messages]
    hidden = hidden_by_server(FAMILIES[turn.api], said, turn.parameters) if turn.context.superseded else ()
    seen = [position for position in range(len(said)) if position not in hidden]
    if len(seen) in (len(shown), len(shown) + len(turn.context.counted_reply)):
        pairs = dict(enumerate(range(len(seen))))
    else:
        # A log may join or lack a message that the request has.
        pairs = dict(align(shown, [history.messages[position] for position in seen]))
    return {at: seen[there] - history.first for at, there in pairs.items() if seen[there] >= history.first}


class Positions:
    """`show` numbers the system prompt too, and leaves out what the server hides."""

    def __init__(self, turn: Turn, history: RequestHistory) -> None:
        self._step = turn.turn_number
        self.messages = turn.messages
        self.first = history.first
        self._sent = len(turn.context.sent)
        self._indexes = among_entries(turn, turn.context.sent, history)
        self._positions = {index: position for position, index in self._indexes.items()}

    def index(self, position: int) -> int | None:
        """The index among the entries, or None for the system prompt."""
        if not 0 <= position < len(self.messages):
            extent = f"messages 0 to {len(self.messages) - 1}" if self.messages else "no messages"
            raise BadInput(f"message {position} is out of range: step {self._step} has {extent}")
        if position < self.first:
            return None
        if position in self._indexes:
            return self._indexes[position]
        if position >= self._sent:
            raise BadInput(
                f"message {position} is step {self._step}'s own reply; fork a later step to change it"
            )
        raise BadInput(f"message {position} of step {self._step} is not one that a fork can change")

    def position(self, index: int) -> int | None:
        return self._positions.get(index)
