"""Pair the tool calls in a transcript with their results."""

from collections.abc import Iterator

from context_time_machine.common.jsonio import Json
from context_time_machine.history.pairing import Callers, calls_in
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.run import ToolUse
from context_time_machine.importers.spool import SpillDict, Spool
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import NeutralMessage


class ToolUses:
    def __init__(self, api: str, scratch: Spool) -> None:
        self._family = FAMILIES[api]
        self._scratch = scratch
        # By call id: where the calls of its message are, with their time. An answered call is taken out.
        self._asked: SpillDict[str, int] = SpillDict()
        self._callers = Callers(self._asked)

    def finished_by(self, item: Json, time: float | None, agent: str | None) -> list[ToolUse]:
        """Show it every message, in order."""
        return [use for said in self._family.read_item(item) for use in self._finished_by(said, time, agent)]

    def _finished_by(self, said: NeutralMessage, time: float | None, agent: str | None) -> Iterator[ToolUse]:
        made = {call.call_id: (call.name, call.text) for call in calls_in(said)}
        for result, place in self._callers.read(said, self._scratch.put((made, time)) if made else -1):
            if result.call_id and self._asked.pop(result.call_id) is not None:
                calls, started = self._scratch.get(place)
                name, arguments = calls[result.call_id]
                yield ToolUse(
                    name=name or "",
                    arguments=embedded(arguments),
                    result=result.text,
                    error=result.text if result.is_error else None,
                    agent=agent,
                    started=started,
                    ended=time,
                )
