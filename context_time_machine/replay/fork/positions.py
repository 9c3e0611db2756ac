"""A step's messages, by the positions that `show` prints."""

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.providers.editing import WireMessage, key_of
from context_time_machine.replay.live.following import MessageKey, follow


def among_entries(shown: list[Message], entries: list[WireMessage]) -> dict[int, int]:
    """Where in the request each of the shown messages is."""
    return follow(
        [MessageKey(key_of(each.utterance)) for each in shown], [MessageKey(entry.key) for entry in entries]
    )


class Positions:
    """`show` numbers the system prompt too, and may join or lack a message that the request has."""

    def __init__(self, turn: Turn, has_system: bool, entries: list[WireMessage]) -> None:
        self._step = turn.turn_number
        self.messages = turn.messages
        self.first = int(has_system)
        self._sent = len(turn.context.sent)
        sent = turn.context.sent[self.first :]
        if len(entries) in (len(sent), len(self.messages) - self.first):
            self._indexes = dict(enumerate(range(len(entries))))
        else:
            self._indexes = among_entries(sent, entries)
        self._positions = {index: shown + self.first for shown, index in reversed(self._indexes.items())}

    def index(self, position: int) -> int | None:
        """The index among the entries, or None for the system prompt."""
        if not 0 <= position < len(self.messages):
            extent = f"messages 0 to {len(self.messages) - 1}" if self.messages else "no messages"
            raise BadInput(f"message {position} is out of range: step {self._step} has {extent}")
        if position < self.first:
            return None
        if position >= self._sent and position - self.first not in self._indexes:
            raise BadInput(
                f"message {position} is step {self._step}'s own reply; fork a later step to change it"
            )
        if position - self.first not in self._indexes:
            raise BadInput(f"message {position} of step {self._step} is not one that a fork can change")
        return self._indexes[position - self.first]

    def position(self, index: int) -> int | None:
        return self._positions.get(index)
