"""Choose an API family for what a log holds, and give requests and replies its shape."""

from collections.abc import Iterable
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.translation.message_parts import plain_text
from context_time_machine.importers.translation.messages import is_reply, is_responses_item
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_ANTHROPIC_BLOCKS = frozenset({"tool_use", "tool_result", "thinking", "redacted_thinking", "compaction"})
_CHAT_FIELDS = ("tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content")
_SCHEMA_NAMES = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
SYSTEM_NAMES = (
    *("system", "instructions", "system_prompt", "systemPrompt", "system_message"),
    *("system_instruction", "systemInstruction"),
)
# Tracers log much else beside a request's parameters, such as ids that differ at every step.
PARAMETERS = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "stop",
    "stop_sequences",
    "frequency_penalty",
    "presence_penalty",
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "tool_choice", "parallel_tool_calls"),
    *("response_format", "reasoning", "reasoning_effort", "thinking", "previous_response_id", "functions"),
    *("service_tier", "speed", "inference_geo"),
)


def api_of(items: Iterable[Json], otherwise: str = "chat") -> str:
    found = set()
    for item in items:
        if any(item.get(name) for name in _CHAT_FIELDS):
            return "chat"
        blocks = {as_text(block.get("type")) for block in dicts(item.get("content"))}
        if is_responses_item(item) or blocks & {"input_text", "output_text"}:
            found.add("responses")
        if blocks & _ANTHROPIC_BLOCKS:
            found.add("anthropic")
    return found.pop() if len(found) == 1 else "chat" if found else otherwise


def api_of_body(body: Any) -> str | None:
    """For a provider's whole reply."""
    return next((name for name, family in FAMILIES.items() if family.is_own_reply(as_dict(body))), None)


def fitted(api: str, item: Json) -> Json:
    """Only Chat can hold a log that mixes the families."""
    if not (api and is_responses_item(item)) or FAMILIES[api].splits_replies:
        return item
    if item["type"] == "function_call":
        function = {"name": item.get("name"), "arguments": item.get("arguments")}
        return {
            "role": "assistant",
            "tool_calls": [{"id": item.get("call_id"), "type": "function", "function": function}],
        }
    if item["type"] == "function_call_output":
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    return {"role": "assistant" if is_reply(item) else "user", "content": [item]}


def request_parts(api: str, given: Json, model: Any) -> tuple[Json, list[Json]]:
    """The request's parameters, and the message that begins its history if the system prompt goes there."""
    parameters: Json = {"model": as_text(model)} if model else {}
    parameters |= {name: given[name] for name in PARAMETERS if given.get(name) not in (None, "", [], {})}
    listed = embedded(given.get("tools")) or as_dict(given.get("toolConfig")).get("tools")
    if tools := dicts([embedded(tool) for tool in as_list(listed)]):
        parameters["tools"] = [_tool(api, function) for tool in tools for function in _functions(tool)]
    system = plain_text(next(filter(None, map(given.get, SYSTEM_NAMES)), None))
    if system and (field := FAMILIES[api].system_field):
        return parameters | {field: system}, []
    return parameters, [{"role": "system", "content": system}] if system else []


def reply_body(api: str, items: list[Json], finish_reason: Any = None) -> Json:
    return FAMILIES[api].editor.reply_from_log(items, finish_reason)


def _functions(tool: Json) -> list[Json]:
    """Gemini lists several in one tool, and Bedrock wraps each one and its schema."""
    if spec := as_dict(tool.get("toolSpec")):
        return [spec | {"inputSchema": as_dict(spec.get("inputSchema")).get("json")}]
    return dicts(tool.get("functionDeclarations") or tool.get("function_declarations")) or [tool]


def _tool(api: str, tool: Json) -> Json:
    function = as_dict(tool.get("function")) or tool
    schema = next((name for name in _SCHEMA_NAMES if name in function), None)
    if schema is None:
        return tool
    described: Json = {name: function[name] for name in ("name", "description") if name in function}
    return FAMILIES[api].editor.tool_from_log(tool, described, embedded(function[schema]))
