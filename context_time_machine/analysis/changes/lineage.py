"""What had become, by one step, of each message that its agent was given before."""

from dataclasses import dataclass, field
from typing import NamedTuple

from context_time_machine.analysis.changes.step_alignment import align_steps
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn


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
        for each in pairs.update(current, lambda _: Lineage()):
            each.left_at = turn.turn_number
        came = [position for position in pairs.came if position < len(messages)]
        found += [current[position] for position in came]
        for position in (*came, *(edit for edit in pairs.edits.values() if edit < len(messages))):
            current[position].versions.append(Version(turn.turn_number, position, messages[position]))
        earlier = turn
    for position, each in enumerate(current):
        each.position = position
    return found
