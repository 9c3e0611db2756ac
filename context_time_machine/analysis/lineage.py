"""What had become, by one step, of each message that its agent was given before."""

from dataclasses import dataclass, field
from typing import NamedTuple

from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.profile.losses import change_between
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.turn import Turn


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
    current: dict[int, Lineage] = {}
    earlier = None
    for turn in session.turns_of(last.agent_name):
        if turn.turn_number > last.turn_number:
            break
        pairs = change_between(earlier, turn).pairs
        for position in current.keys() - pairs.keys():
            current[position].left_at = turn.turn_number
        current = {pairs[position]: each for position, each in current.items() if position in pairs}
        for position, message in enumerate(turn.context.sent if turn is last else turn.messages):
            if position not in current:
                found.append(current.setdefault(position, Lineage()))
            versions = current[position].versions
            if not versions or versions[-1].message.key != message.key:
                versions.append(Version(turn.turn_number, position, message))
        earlier = turn
    for position, each in current.items():
        each.position = position
    return found
