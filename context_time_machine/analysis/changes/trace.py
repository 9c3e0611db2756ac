"""Follow messages from step to step."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from context_time_machine.analysis.changes.step_alignment import align_steps
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.alignment import DISTINCTIVE


@dataclass(slots=True)
class _Followed:
    """`origin` is its position in the first context, unless it `came` at a later step."""

    origin: int | None = None
    came: int | None = None
    changed_at: int | None = None


class Trace:
    """Follows each message one step at a time, which tells an edit from a similar newcomer."""

    def __init__(self, path: list[Turn]) -> None:
        old, new = path[0].messages, path[-1].messages
        self._followed = [_Followed(position) for position in range(len(old))]
        # By position in the first context.
        self.left: dict[int, int] = {}
        self._passed: set[int] = set()
        for earlier, later in pairwise(path):
            self._advance(earlier, later)
        # By position in the last context.
        placed = list(enumerate(self._followed))
        self.came = {at: each.came for at, each in placed if each.came is not None}
        self.changed_at = {at: each.changed_at for at, each in placed if each.changed_at is not None}
        self.pairs = {each.origin: at for at, each in placed if each.origin is not None}
        self._reunite(old, new)
        self.passed_through = len(self._passed - {message.key for message in old + new})

    def _advance(self, earlier: Turn, later: Turn) -> None:
        before, step, pairs = earlier.context.shared_list, later.turn_number, align_steps(earlier, later)
        went = pairs.update(self._followed, lambda _: _Followed(came=step))
        for position, followed in zip(pairs.gone, went, strict=True):
            if position in pairs.moves:
                self._followed[pairs.moves[position]] = followed
            elif followed.origin is None:
                self._passed.add(before[position].key)
            else:
                self.left[followed.origin] = step
        for position in (*pairs.edits.values(), *pairs.moves.values()):
            self._followed[position].changed_at = step

    def _reunite(self, old: list[Message], new: list[Message]) -> None:
        """A message that left and came back at another step is in both contexts after all."""
        newcomers: defaultdict[int, list[int]] = defaultdict(list)
        for position in sorted(self.came):
            newcomers[new[position].key].append(position)
        for origin in sorted(self.left):
            for position in newcomers[old[origin].key]:
                # A "yes" that leaves, and another that comes later, answer different questions.
                same_place = _key_before(old, origin) == _key_before(new, position)
                is_same = same_place or len(old[origin].content) >= DISTINCTIVE
                if is_same and self.left[origin] != self.came[position]:
                    newcomers[old[origin].key].remove(position)
                    self.pairs[origin] = position
                    self.changed_at[position] = self.came.pop(position)
                    del self.left[origin]
                    break


def _key_before(messages: list[Message], position: int) -> int | None:
    return messages[position - 1].key if position else None
