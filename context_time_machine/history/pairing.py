"""Tool calls and results that have lost each other, which providers refuse."""

from typing import Literal, NamedTuple

from context_time_machine.analysis.contexts.context import Context
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.history.carryover import carryover
from context_time_machine.providers.neutral import Role


class Unpaired(NamedTuple):
    kind: Literal["call", "result"]
    call_id: str
    name: str | None
    position: int

    def describe(self) -> str:
        if self.kind == "call":
            return f"the tool call {self.call_id} ({self.name}) has no result after it"
        return f"the tool result {self.call_id} has no call before it"


class ToolPairing:
    """One context's. Given an earlier one's, it reads only around what has changed since."""

    def __init__(self, context: Context, api: str, earlier: "ToolPairing | None" = None) -> None:
        self._messages = context.sent_shared_list
        # These APIs want the results straight after their calls.
        self._wants_results_next = api != "responses"
        self._hides_history = context.hides_history
        self._found: list[Unpaired] = []
        self._waiting: dict[str, list[Unpaired]] = {}
        # For each position reached, 1 if no call before it waits. What follows then stands alone.
        self._is_settled = bytearray([1])
        if earlier and earlier._rules == self._rules:
            for stretch in carryover(earlier._messages, self._messages).stretches:
                self._take_from(earlier, *stretch)
        self._read_to(len(self._messages))

    @property
    def unpaired(self) -> list[Unpaired]:
        waiting = (call for calls in self._waiting.values() for call in calls)
        return sorted([*self._found, *waiting], key=lambda each: each.position)

    @property
    def _rules(self) -> tuple[bool, bool]:
        return self._wants_results_next, self._hides_history

    def _take_from(self, earlier: "ToolPairing", before: int, after: int, size: int) -> None:
        for offset in range(size):
            self._read_to(after + offset)
            if not self._waiting and earlier._is_settled[start := before + offset]:
                end = earlier._is_settled.rindex(1, start, before + size + 1)
                self._is_settled += earlier._is_settled[start + 1 : end + 1]
                self._found += [
                    each._replace(position=each.position + after - before)
                    for each in earlier._found
                    if start <= each.position < end
                ]
                return

    def _read_to(self, end: int) -> None:
        for position in range(len(self._is_settled) - 1, end):
            self._read(self._messages[position], position)
            self._is_settled.append(not self._waiting)

    def _read(self, message: Message, position: int) -> None:
        """An id may be used again, so a result answers only the latest call with it."""
        found, waiting = self._found, self._waiting
        if waiting and message.role is Role.USER and self._wants_results_next:
            found += [call for calls in waiting.values() for call in calls]
            waiting.clear()
        for part in message.parts:
            if part.kind == "tool_call" and part.call_id and not part.is_hosted:
                earlier = waiting.setdefault(part.call_id, [])
                if earlier and earlier[0].position < position:
                    found += earlier
                    earlier.clear()
                earlier.append(Unpaired("call", part.call_id, part.name, position))
            elif part.kind == "tool_result" and part.call_id and waiting.get(part.call_id):
                waiting[part.call_id].pop()
                if not waiting[part.call_id]:
                    del waiting[part.call_id]
            elif part.kind == "tool_result" and part.call_id and message.role is not Role.ASSISTANT:
                found += [] if self._hides_history else [Unpaired("result", part.call_id, None, position)]
