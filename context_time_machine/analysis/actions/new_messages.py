"""The messages that are new in each step's context."""

from collections.abc import Iterable, Iterator

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList


def new_messages_by_step(turns: Iterable[Turn]) -> Iterator[tuple[Turn, list[tuple[int, Message]]]]:
    """Each step, with the messages that its agent's step before lacked, and their positions."""
    latest: dict[str, SharedList[Message]] = {}
    for turn in turns:
        agent, context = turn.agent_name, turn.context
        messages = context.sent_shared_list if context.counted_reply else context.shared_list
        before = latest.get(agent, SharedList())
        # After a step whose input the log lacks, the old history is not new again.
        latest[agent] = before if context.is_unlogged and before else messages
        if messages.begins_with(before):
            yield turn, list(enumerate(messages[len(before) :].to_list(), len(before)))
        else:
            yield turn, [(at, messages[at]) for at in carryover(before, messages).came]
