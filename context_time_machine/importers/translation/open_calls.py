"""Give a tool's result the id of its call, where the log has only the tool's name or the order."""

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.translation.messages import ROLES, role_named
from context_time_machine.providers.shapes import as_dict, as_text, dicts


class OpenCalls:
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
