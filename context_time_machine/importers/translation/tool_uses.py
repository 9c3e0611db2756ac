"""Pair the tool calls in a transcript with their results."""

from collections.abc import Iterator

from context_time_machine.common.jsonio import Json
from context_time_machine.history.pairing import Callers, calls_in
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.run import ToolUse
from context_time_machine.importers.spool import SpillDict, Spool
from context_time_machine.importers.translation.messages import ROLES, role_named
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import NeutralMessage
from context_time_machine.providers.shapes import as_dict, as_text, dicts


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


class OpenCalls:
    """Gives a result the id of its call, where the log has only the tool's name or the order."""

    def __init__(self) -> None:
        # The latest reply's calls that have no result yet: each one's id, and its tool's name.
        self._waiting: list[tuple[str, str]] = []

    def linked(self, item: Json) -> Json:
        """Show it every message, in order."""
        if calls := dicts(item.get("tool_calls")):
            self._waiting = [
                (as_text(call.get("id")), as_text(as_dict(call.get("function")).get("name")))
                for call in calls
            ]
            return item
        call = next((call for call in self._waiting if _answers(item, *call)), None)
        if call is None:
            if item.get("role") in ("user", "assistant"):
                self._waiting = []
            return item
        self._waiting.remove(call)
        return item if item.get("tool_call_id") else item | {"role": "tool", "tool_call_id": call[0]}


def _answers(item: Json, id: str, tool: str) -> bool:
    if item.get("tool_call_id"):
        return as_text(item["tool_call_id"]) == id
    if item.get("role") in ("tool", "tool_result"):
        return item.get("name") in (None, "", tool)
    # Langfuse's LangChain.js handler logs the tool's name as the role.
    return tool not in ROLES and item.get("role") == role_named(tool)
