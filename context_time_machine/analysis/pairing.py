"""Tool calls and results that have lost each other, which providers refuse."""

from typing import Literal, NamedTuple

from context_time_machine.analysis.context import Context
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


def unpaired(context: Context, api: str) -> list[Unpaired]:
    """An id may be used again, so a result answers only the latest call with it."""
    found: list[Unpaired] = []
    waiting: dict[str, list[Unpaired]] = {}
    for position, message in enumerate(context.sent):
        if waiting and message.role is Role.USER and api != "responses":
            # These APIs want the results straight after their calls.
            found += [call for calls in waiting.values() for call in calls]
            waiting.clear()
        for part in message.parts if message.call_ids else ():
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
                found += [] if context.hides_history else [Unpaired("result", part.call_id, None, position)]
    return sorted(
        [*found, *(call for calls in waiting.values() for call in calls)], key=lambda each: each.position
    )
