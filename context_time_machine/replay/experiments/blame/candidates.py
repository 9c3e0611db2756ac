"""What `blame` may bring back to a step's context, or take out of it."""

from collections.abc import Iterator
from itertools import pairwise

from context_time_machine.analysis.changes.trace import Version, lineages
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.pairing import exchange_at
from context_time_machine.providers.editing import key_of
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.experiments.changes import (
    RestorableChange,
    earlier_tool,
    removal,
    restorations,
)
from context_time_machine.replay.experiments.lost_words import words_of


def departed(session: Session, turn: Turn) -> list[RestorableChange]:
    """Tools and messages that left, or lost words. Instructions come before tool traffic."""
    seen: set[object] = {key_of(message.utterance) for message in turn.context.sent}
    changes = []
    for lineage in lineages(session, turn):
        ways = restorations(session, lineage)
        if any(way.words for way in ways.values()):
            changes += [(False, way) for way in ways.values()]
        elif version := max(ways, key=_fullness, default=None):
            message, is_gone = version.message, lineage.position is None
            # A call and its results only come back together.
            name = (
                ways[version].culprit.content if message.call_ids and is_gone else key_of(message.utterance)
            )
            if name not in seen and key_of(message.utterance) not in seen and not message.is_compaction:
                seen.add(name)
                changes.append((bool(message.call_ids), ways[version]))
    changes.sort(key=lambda entry: (entry[0], entry[1].culprit.role == Role.ASSISTANT))
    return [*_departed_tools(session, turn), *(change for _, change in changes)]


def _fullness(version: Version) -> tuple[int, int]:
    return sum(part.kind == "media" for part in version.message.parts), len(version.message.content)


def _departed_tools(session: Session, turn: Turn) -> Iterator[RestorableChange]:
    turns = [other for other in session.turns_of(turn.agent_name) if other.turn_number <= turn.turn_number]
    settled = {tool.name for tool in turn.tools}
    for later, then in pairwise(reversed(turns)):
        for tool in then.tools if then.api == turn.api else ():
            if tool.name not in settled:
                settled.add(tool.name)
                yield earlier_tool(turn, then, tool, later.turn_number)


def present(turn: Turn) -> dict[int, RestorableChange]:
    """By position. Results come before their call, whose removal takes them all with it."""
    messages, changes, position = turn.context.sent, dict[int, RestorableChange](), 0
    while position < len(messages):
        exchange = exchange_at(messages, position)
        own = [] if exchange.stop == len(messages) else [position]
        # A bare call says nothing that the removal of its results leaves behind.
        if len(exchange) > 1 and messages[position].call_ids and not words_of(messages[position]):
            own = []
        changes |= {at: removal(turn, at) for at in [*range(position + 1, exchange.stop), *own]}
        position = exchange.stop
    return changes


def framing(turn: Turn) -> set[int]:
    """The positions that a good reply most likely needs: the prompt, the task, and what is to be answered."""
    messages = turn.context.sent
    asked = [at for at, message in enumerate(messages) if message.role is Role.USER]
    prompt = [at for at, message in enumerate(messages[:1]) if message.role is Role.SYSTEM]
    return {*prompt, *asked[:1], *asked[-1:], *(exchange_at(messages, len(messages) - 1) if messages else ())}
