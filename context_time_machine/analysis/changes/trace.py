"""Follow messages from step to step: to the next, along a path, and through all of an agent's life."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.alignment import DISTINCTIVE, Alignment, follow
from context_time_machine.history.carryover import Carryover, SharedStretch
from context_time_machine.history.shared_list import SharedList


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
        self.came = {at: trail.came for at, trail in placed if trail.came is not None}
        self.changed_at = {at: trail.changed_at for at, trail in placed if trail.changed_at is not None}
        self.pairs = {trail.origin: at for at, trail in placed if trail.origin is not None}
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


class Version(NamedTuple):
    """One wording of a message, where it first stood."""

    step: int
    position: int
    message: Message


@dataclass(eq=False)
class Lineage:
    versions: list[Version] = field(default_factory=list)
    # Its position at the last step, or else the first step without it.
    position: int | None = None
    left_at: int | None = None

    def ended_at(self, version: Version) -> int | None:
        """The first step without that wording."""
        later = self.versions[self.versions.index(version) + 1 :]
        return later[0].step if later else self.left_at


def lineages(session: Session, last: Turn) -> list[Lineage]:
    """In order of arrival."""
    found: list[Lineage] = []
    current: list[Lineage] = []
    earlier = None
    for turn in session.turns_of(last.agent_name):
        if turn.turn_number > last.turn_number:
            break
        pairs, messages = (
            align_steps(earlier, turn),
            turn.context.sent_shared_list if turn is last else turn.context.shared_list,
        )
        went = pairs.update(current, lambda _: Lineage())
        for position, lineage in zip(pairs.gone, went, strict=True):
            if position in pairs.moves:
                current[pairs.moves[position]] = lineage
            else:
                lineage.left_at = turn.turn_number
        came = [at for at in pairs.came if at < len(messages) and not current[at].versions]
        found += [current[position] for position in came]
        for position in (*came, *(edit for edit in pairs.edits.values() if edit < len(messages))):
            current[position].versions.append(Version(turn.turn_number, position, messages[position]))
        earlier = turn
    for position, lineage in enumerate(current):
        lineage.position = position
    return found
