"""Editing OpenAI Responses, where one reply is several items."""

from collections.abc import Iterable
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import RequestEditor, ToolRequest, WireMessage, retexted
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict, as_list, as_text, without

# Items that are whole without their id. The server ties an id to the reasoning that came before it.
_SELF_CONTAINED = ("message", "function_call", "custom_tool_call")


class ResponsesEditor(RequestEditor):
    logged_parameters = ("temperature", "top_p", "max_output_tokens", "parallel_tool_calls", "reasoning")
    logged_fields = ("type", "role", "content", "phase")

    def entries(self, items: Iterable[Any]) -> list[WireMessage]:
        entries: list[WireMessage] = []
        for entry in super().entries(items):
            if entries and self.family.joins(entries[-1].said, entry.said):
                entries[-1] = self.entry(entries[-1].items + entry.items)
            else:
                entries.append(entry)
        return entries

    def message(self, role: Role, text: str) -> WireMessage:
        # OpenAI takes the type as given, but llama.cpp does not for the assistant.
        kind = {"type": "message"} if role is Role.ASSISTANT else {}
        return self.entry([{**kind, "role": role.value, "content": text}])

    def reply_from_log(self, items: list[Json], finish_reason: Any) -> Json:
        return {"output": items, "status": finish_reason}

    def tool_from_log(self, logged: Json, described: Json, schema: Any) -> Json:
        return logged if "parameters" in logged else {"type": "function", **described, "parameters": schema}

    def calls_in(self, item: Json) -> list[ToolRequest]:
        if not (as_text(item.get("type")).endswith("_call") and item.get("call_id")):
            return []
        part = self.family.read_item(item)[0].parts[0]
        return [ToolRequest(as_text(item["call_id"]), part.name or "", part.text, item)]

    def answered_by(self, item: Json) -> str | None:
        return as_text(item.get("call_id")) if as_text(item.get("type")).endswith("_output") else None

    def with_text(self, entry: WireMessage, text: str) -> WireMessage:
        first = as_dict(entry.items[0])
        if entry.answers is not None:
            return self.entry([without(first, "id") | {"output": text}])
        if entry.role is not Role.ASSISTANT:
            content = retexted(first.get("content"), text, "input_text")
            return self.entry([{"role": first.get("role", "user"), "content": content}])
        items = _unreasoned(entry)
        spoken = [item for item in items if _is_message(item)]
        phase = {"phase": spoken[0]["phase"]} if spoken and spoken[0].get("phase") else {}
        others = [item for item in items if not _is_message(item)]
        return self.entry([self.message(Role.ASSISTANT, text).items[0] | phase, *others])

    def without_calls(self, entry: WireMessage, ids: set[str]) -> WireMessage | None:
        items = [item for item in _unreasoned(entry) if item.get("call_id") not in ids]
        return self.entry(items) if items else None

    def without_reasoning(self, entry: WireMessage) -> WireMessage | None:
        items = _unreasoned(entry)
        return self.entry(items) if items else None

    def reply_items(self, reply: Json) -> list[Any]:
        return as_list(reply.get("output"))

    def result(self, call: ToolRequest, text: str, *, is_error: bool = False) -> WireMessage:
        return self.entry([{"type": f"{call.item['type']}_output", "call_id": call.id, "output": text}])


def _is_message(item: Json) -> bool:
    return item.get("type", "message") == "message" and "role" in item


def _unreasoned(entry: WireMessage) -> list[Json]:
    items = [as_dict(item) for item in entry.items]
    if not entry.has_reasoning:
        return items
    # A hosted tool's call is valid only with its id, and so only after its reasoning.
    return [
        without(item, "id") if item.get("type", "message") in _SELF_CONTAINED else item
        for item in items
        if item.get("type", "message") in _SELF_CONTAINED or item.get("call_id")
    ]
