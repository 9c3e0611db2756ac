"""What leaves a context together: a message alone, or tool calls with their results."""

from bisect import bisect_left

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.history.pairing import Callers
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role

# In place of a unit, for a system message.
_STAYS = -1


class Units:
    """Numbered from 0, oldest first. A message's unit depends only on what comes before it.

    So one of these serves every step of a history that grows, and `move_to` costs the distance moved.
    """

    def __init__(self, framing: int) -> None:
        # By unit: its messages' positions, its tokens, and the tokens of all the units before it.
        self.members: list[list[int]] = []
        self.sizes: list[int] = []
        self.sums = [0]
        # The positions of the system messages, and of the results that other units part from their calls.
        self.system: list[int] = []
        self._strays: list[int] = []
        self.framing = framing
        self._length = 0
        # Of the longest context so far.
        self._longest = SharedList[Message]()
        self._unit_at: list[int] = []
        self._unit_count = 0
        self._callers = Callers[int]()

    def serves(self, messages: SharedList[Message]) -> bool:
        return messages.agreement(self._longest) == min(len(messages), len(self._longest))

    def move_to(self, messages: SharedList[Message]) -> None:
        if len(messages) > len(self._longest):
            self._unit_at += map(self._unit_of, messages[len(self._longest) :])
            self._longest = messages
        for position in reversed(range(len(messages), self._length)):
            self._remove(position)
        for position in range(self._length, len(messages)):
            self._add(position)
        self._length = len(messages)

    def newest(self, count: int) -> set[int]:
        """The units of the last so many messages, system messages aside."""
        found: list[int] = []
        for position in reversed(range(self._length)):
            if len(found) == count:
                break
            if self._unit_at[position] != _STAYS:
                found.append(self._unit_at[position])
        return set(found)

    def clean_start(self, unit: int) -> int | None:
        """Where the unit begins, unless an earlier one has a message after that."""
        start = self.members[unit][0]
        later = self._strays[bisect_left(self._strays, start) :]
        return None if any(self._unit_at[position] < unit for position in later) else start

    def _add(self, position: int) -> None:
        unit = self._unit_at[position]
        if unit == _STAYS:
            self.system.append(position)
            return
        if unit == len(self.members):
            self.members.append([])
            self.sizes.append(0)
            self.sums.append(self.sums[-1])
        elif unit < len(self.members) - 1:
            self._strays.append(position)
        self.members[unit].append(position)
        self._resize(unit, self._longest[position].token_count + self.framing)

    def _remove(self, position: int) -> None:
        unit = self._unit_at[position]
        if unit == _STAYS:
            self.system.pop()
            return
        if self._strays[-1:] == [position]:
            self._strays.pop()
        self.members[unit].pop()
        self._resize(unit, -self._longest[position].token_count - self.framing)
        if not self.members[unit]:
            del self.members[-1], self.sizes[-1], self.sums[-1]

    def _resize(self, unit: int, tokens: int) -> None:
        self.sizes[unit] += tokens
        for later in range(unit + 1, len(self.sums)):
            self.sums[later] += tokens

    def _unit_of(self, message: Message) -> int:
        if message.role is Role.SYSTEM:
            return _STAYS
        for _, unit in self._callers.read(message.utterance, self._unit_count):
            return unit
        self._unit_count += 1
        return self._unit_count - 1
