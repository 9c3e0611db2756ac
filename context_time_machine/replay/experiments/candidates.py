"""What `blame` may bring back to a step's context, or take out of it."""

from collections.abc import Iterator
from itertools import pairwise

from context_time_machine.analysis.lineage import Lineage, Version, lineages
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.editing.dialect import key_of
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.experiments.changes import (
    Change,
    earlier_tool,
    exchange_at,
    removal,
    restoration,
    words_of,
)


def departed(session: Session, turn: Turn) -> list[Change]:
    """Tools and messages that left, or lost words. Instructions come before tool traffic."""
    seen = {key_of(each.utterance) for each in turn.context.sent}
    exchanges: set[tuple[int, int]] = set()
    changes = []
    for lineage in lineages(session, turn):
        version = _fullest(lineage)
        if version is None or version.message.is_compaction or key_of(version.message.utterance) in seen:
            continue
        seen.add(key_of(version.message.utterance))
        then = session.turn(version.step)
        # A call and its results only come back together.
        exchange = (version.step, exchange_at(then.messages, version.position).start)
        if lineage.position is None and version.message.call_ids:
            if exchange in exchanges:
                continue
            exchanges.add(exchange)
        changes.append((bool(version.message.call_ids), restoration(lineage, version, then)))
    changes.sort(key=lambda each: (each[0], each[1].culprit.role == Role.ASSISTANT))
    return [*_departed_tools(session, turn), *(change for _, change in changes)]


def _fullest(lineage: Lineage) -> Version | None:
    """The wording to bring back. None if the message still says all that it ever did."""
    versions = lineage.versions
    if lineage.position is not None:
        now = words_of(versions[-1].message)
        versions = [each for each in versions[:-1] if words_of(each.message) not in now]
    return max(versions, key=lambda each: len(words_of(each.message)), default=None)


def _departed_tools(session: Session, turn: Turn) -> Iterator[Change]:
    turns = [each for each in session.turns_of(turn.agent_name) if each.turn_number <= turn.turn_number]
    settled = {tool.name for tool in turn.tools}
    for later, then in pairwise(reversed(turns)):
        for tool in then.tools if then.api == turn.api else ():
            if tool.name not in settled:
                settled.add(tool.name)
                yield earlier_tool(turn, then, tool, later.turn_number)


def present(turn: Turn) -> dict[int, Change]:
    """By position. Results come before their call, whose removal takes them all with it."""
    messages, changes, position = turn.context.sent, dict[int, Change](), 0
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
    asked = [at for at, each in enumerate(messages) if each.role is Role.USER]
    prompt = [at for at, each in enumerate(messages[:1]) if each.role is Role.SYSTEM]
    return {*prompt, *asked[:1], *asked[-1:], *(exchange_at(messages, len(messages) - 1) if messages else ())}
