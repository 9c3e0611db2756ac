"""Sums over a context's messages. A context mostly continues an earlier one, so only its new end is added."""

from typing import NamedTuple

from context_time_machine.analysis.messages import Message
from context_time_machine.providers.neutral import Role
from context_time_machine.records.bounded import BoundedDict


class Tally(NamedTuple):
    """Tokens by the part of the context that they are. `current` runs from the user's latest message."""

    system: int = 0
    history: int = 0
    results: int = 0
    current: int = 0
    has_media: bool = False
    # The imported file gives every message's count.
    is_stated: bool = True

    @property
    def tokens(self) -> int:
        return self.system + self.history + self.results + self.current

    def plus(self, messages: list[Message]) -> "Tally":
        system, history, results, current, has_media, is_stated = self
        for message in messages:
            if message.role is Role.SYSTEM:
                system += message.token_count
            elif message.is_tool_result:
                results += message.token_count
            elif message.role is Role.USER:
                history, current = history + current, message.token_count
            else:
                current += message.token_count
            has_media, is_stated = has_media or message.has_media, is_stated and message.is_count_stated
        return Tally(system, history, results, current, has_media, is_stated)


class Tallies:
    def __init__(self) -> None:
        # By how it opens, and by its size, so that two readers at different steps do not undo each other.
        self._latest: BoundedDict[tuple[object, ...], tuple[list[Message], Tally]] = BoundedDict(32)

    def of(self, messages: list[Message]) -> Tally:
        opening = (*messages[:2], len(messages) >> 8)
        earlier, tally = self._latest.get(opening, ([], Tally()))
        if not begins_with(messages, earlier):
            earlier, tally = [], Tally()
        return self._latest.put(opening, (messages, tally.plus(messages[len(earlier) :])))[1]


def begins_with(messages: list[Message], earlier: list[Message]) -> bool:
    return messages[: len(earlier)] == earlier
