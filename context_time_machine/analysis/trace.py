"""Follow messages from step to step."""

from collections import defaultdict
from itertools import pairwise

from context_time_machine.analysis.alignment import align
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.turn import Turn

# Characters from which a message is unlikely to be said twice by chance.
DISTINCTIVE = 20


class Trace:
    """Follows each message one step at a time, which tells an edit from a similar newcomer."""

    def __init__(self, path: list[Turn]) -> None:
        old, new = path[0].messages, path[-1].messages
        # By current position: where in the first context a message was, or the step at which it came.
        self._origins = {position: position for position in range(len(old))}
        self.came: dict[int, int] = {}
        self.changed_at: dict[int, int] = {}
        # By position in the first context.
        self.left: dict[int, int] = {}
        self._passed: set[int] = set()
        for earlier, later in pairwise(path):
            self._advance(earlier.messages, later.messages, later.turn_number)
        self.pairs = {origin: position for position, origin in self._origins.items()}
        self._reunite(old, new)
        self.passed_through = len(self._passed - {message.key for message in old + new})

    def _advance(self, before: list[Message], after: list[Message], step: int) -> None:
        pairs = align(before, after)
        for position in (each for each in range(len(before)) if each not in pairs):
            if position in self._origins:
                self.left[self._origins[position]] = step
            else:
                self._passed.add(before[position].key)
        self._origins, self.came, self.changed_at = (
            {pairs[position]: value for position, value in facts.items() if position in pairs}
            for facts in (self._origins, self.came, self.changed_at)
        )
        self.changed_at |= {b: step for a, b in pairs.items() if before[a].key != after[b].key}
        self.came |= dict.fromkeys(set(range(len(after))) - set(pairs.values()), step)

    def _reunite(self, old: list[Message], new: list[Message]) -> None:
        """A message that left and came back, or moved, is in both contexts after all."""
        newcomers: defaultdict[int, list[int]] = defaultdict(list)
        for position in sorted(self.came):
            newcomers[new[position].key].append(position)
        for origin in sorted(self.left):
            for position in newcomers[old[origin].key]:
                # A "yes" that leaves, and another that comes later, answer different questions.
                same_place = _key_before(old, origin) == _key_before(new, position)
                if (
                    same_place
                    or self.left[origin] == self.came[position]
                    or len(old[origin].content) >= DISTINCTIVE
                ):
                    newcomers[old[origin].key].remove(position)
                    self.pairs[origin] = position
                    self.changed_at[position] = self.came.pop(position)
                    del self.left[origin]
                    break


def _key_before(messages: list[Message], position: int) -> int | None:
    return messages[position - 1].key if position else None
