"""Pair the tool calls in a transcript with their results."""

from context_time_machine.analysis.importers.run import ToolUse
from context_time_machine.analysis.importers.source import embedded
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Part
from context_time_machine.records.jsonio import Json


class ToolUses:
    def __init__(self, api: str) -> None:
        self._family = FAMILIES[api]
        self._asked: dict[str, tuple[Part, float | None]] = {}

    def finished_by(self, item: Json, time: float | None, agent: str | None) -> list[ToolUse]:
        """Show it every message, in order."""
        finished = []
        for part in (part for said in self._family.read_item(item) for part in said.parts):
            if part.kind == "tool_call" and part.call_id and not part.is_hosted:
                self._asked[part.call_id] = (part, time)
            elif part.kind == "tool_result" and part.call_id in self._asked:
                call, started = self._asked.pop(part.call_id)
                finished.append(
                    ToolUse(
                        name=call.name or "",
                        arguments=embedded(call.text),
                        result=part.text,
                        error=part.text if part.is_error else None,
                        agent=agent,
                        started=started,
                        ended=time,
                    )
                )
        return finished
