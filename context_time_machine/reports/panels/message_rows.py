"""Which of a context's messages share a row: a tool call's results stand beside it."""

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.history.carryover import Carryover, SharedStretch, carryover
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role


class MessageRows:
    """One context's. Given an earlier one's, it reads only what has changed since."""

    def __init__(self, messages: SharedList[Message], earlier: "MessageRows | None" = None) -> None:
        self.messages = messages
        before = earlier.messages if earlier else SharedList()
        stretches = map(self._grouped_alike, carryover(before, messages).stretches)
        # The messages that stand in their rows as they did in the earlier context.
        self.carried = Carryover([kept for kept in stretches if kept.size], len(before), len(messages))
        # A 1 for each message that opens a row, and a 0 for one that joins the row before it.
        self.opens: bytearray = bytearray(earlier.opens if earlier else b"")
        for gone, came in self.carried.gaps():
            self.opens[came.start : came.start + len(gone)] = self._read(came)

    def _grouped_alike(self, stretch: SharedStretch) -> SharedStretch:
        """Without the results that it begins with, since their call may have come or gone."""
        before, after, size = stretch
        while size and (before or after) and self.messages[after].is_tool_result:
            before, after, size = before + 1, after + 1, size - 1
        return SharedStretch(before, after, size)

    def _read(self, positions: range) -> bytearray:
        opens = bytearray()
        opener = self.messages[self.opens.rindex(1, 0, positions.start)] if positions.start else None
        for message in self.messages[positions.start : positions.stop]:
            joins = opener is not None and _answers(message, opener)
            opener = opener if joins else message
            opens.append(not joins)
        return opens


def _answers(result: Message, call: Message) -> bool:
    return call.role is Role.ASSISTANT and result.is_tool_result and bool(call.call_ids & result.call_ids)
