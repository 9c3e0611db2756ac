"""Pair the tool calls in a transcript with their results."""

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.run import ToolUse
from context_time_machine.importers.spool import SpillDict, Spool
from context_time_machine.providers import FAMILIES


class ToolUses:
    def __init__(self, api: str, scratch: Spool) -> None:
        self._family = FAMILIES[api]
        self._scratch = scratch
        # By call id: where its name, arguments and time are.
        self._asked: SpillDict[str | None, int] = SpillDict()

    def finished_by(self, item: Json, time: float | None, agent: str | None) -> list[ToolUse]:
        """Show it every message, in order."""
        finished = []
        for part in (part for said in self._family.read_item(item) for part in said.parts):
            if part.kind == "tool_call" and part.call_id and not part.is_hosted:
                self._asked[part.call_id] = self._scratch.put((part.name, part.text, time))
            elif part.kind == "tool_result" and (asked := self._asked.pop(part.call_id)) is not None:
                name, arguments, started = self._scratch.get(asked)
                finished.append(
                    ToolUse(
                        name=name or "",
                        arguments=embedded(arguments),
                        result=part.text,
                        error=part.text if part.is_error else None,
                        agent=agent,
                        started=started,
                        ended=time,
                    )
                )
        return finished
