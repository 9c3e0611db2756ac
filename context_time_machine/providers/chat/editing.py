"""Editing OpenAI Chat Completions."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import RequestEditor, ToolRequest, WireMessage, retexted
from context_time_machine.providers.shapes import as_dict, as_text, dicts, without

REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
# The older `function_call` has no id, so its name stands in.
_BY_NAME = "function:"


class ChatEditor(RequestEditor):
    logged_parameters = (
        *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "frequency_penalty"),
        *("presence_penalty", "parallel_tool_calls", "response_format", "reasoning_effort"),
    )
    logged_fields = ("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal")

    def faults(self, request: Json, headers: Json) -> list[str]:
        """A system prompt alone is a whole request here."""
        found = super().faults(request, headers)
        return [fault for fault in found if fault != "has no messages" or not self.system(request)]

    def reply_from_log(self, items: list[Json], finish_reason: Any) -> Json:
        return {"choices": [{"message": item, "finish_reason": finish_reason} for item in items]}

    def tool_from_log(self, logged: Json, described: Json, schema: Any) -> Json:
        return (
            logged
            if "function" in logged
            else {"type": "function", "function": described | {"parameters": schema}}
        )

    def calls_in(self, item: Json) -> list[ToolRequest]:
        calls = []
        for call in dicts(item.get("tool_calls")):
            target = as_dict(call.get("function") or call.get("custom"))
            arguments = as_text(target.get("arguments", target.get("input")))
            calls.append(ToolRequest(as_text(call.get("id")), as_text(target.get("name")), arguments, call))
        if name := as_text((older := as_dict(item.get("function_call"))).get("name")):
            calls.append(ToolRequest(_BY_NAME + name, name, as_text(older.get("arguments")), older))
        return calls

    def answered_by(self, item: Json) -> str | None:
        if item.get("role") == "function":
            return _BY_NAME + as_text(item.get("name"))
        return as_text(item.get("tool_call_id")) if item.get("role") == "tool" else None

    def with_text(self, entry: WireMessage, text: str) -> WireMessage:
        item = without(_unreasoned(as_dict(entry.items[0])), "refusal", "audio")
        content = text if entry.answers is not None else retexted(item.get("content"), text, "text")
        return self.entry([{"role": "user"} | item | {"content": content}])

    def without_calls(self, entry: WireMessage, ids: set[str]) -> WireMessage | None:
        item = without(entry.items[0], "tool_calls", "function_call")
        if kept := [call.item for call in entry.calls if call.id not in ids]:
            return self.entry([item | {"tool_calls": kept}])
        return self.entry([item]) if _unreasoned(item).get("content") else None

    def without_reasoning(self, entry: WireMessage) -> WireMessage | None:
        bare = self.entry([_unreasoned(entry.items[0])]) if entry.has_reasoning else entry
        return bare if bare.said.parts else None

    def reply_items(self, reply: Json) -> list[Any]:
        message = as_dict(next(iter(dicts(reply.get("choices"))), {}).get("message"))
        item = {name: value for name, value in message.items() if value and name != "annotations"}
        if "tool_calls" in item:
            item["tool_calls"] = [without(call, "index") for call in dicts(item["tool_calls"])]
        return [{"role": "assistant", "content": None} | item] if message else []

    def result(self, call: ToolRequest, text: str, *, is_error: bool = False) -> WireMessage:
        if call.id.startswith(_BY_NAME):
            return self.entry([{"role": "function", "name": call.name, "content": text}])
        return self.entry([{"role": "tool", "tool_call_id": call.id, "content": text}])


def _unreasoned(item: Json) -> Json:
    bare = without(item, *REASONING_FIELDS)
    if isinstance(bare.get("content"), list):
        bare["content"] = [block for block in bare["content"] if as_dict(block).get("type") != "thinking"]
    return bare
