"""The parts of a message as Gemini, Bedrock, Vercel and OpenTelemetry spell them.

A part is converted only if it has what its kind should have. Any other is left for `misreads` to judge.
"""

import zlib
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_CALL_TYPES = ("tool_call", "tool-call")
_RESULT_TYPES = ("tool_call_response", "tool-result")
_OWN_TYPES = (*_CALL_TYPES, *_RESULT_TYPES)
_ARGUMENT_NAMES = ("arguments", "args", "input", "parameters")
_ID_NAMES = ("id", "call_id", "toolCallId", "tool_call_id")
_CALL_FIELDS = frozenset(
    {*_ARGUMENT_NAMES, *_ID_NAMES, "function", "name", "toolName", "type", "index", "error"}
)
# Gemini's and Bedrock's parts have no `type`. Each has one of these fields, and perhaps some labels.
_UNTYPED_KINDS = frozenset(
    {"text", "functioncall", "functionresponse", "inlinedata", "filedata"}
    | {"tooluse", "toolresult", "reasoningcontent", "cachepoint", "image", "document", "video"}
)
_UNTYPED_LABELS = frozenset({"thought", "thoughtsignature", "videometadata", "mediaresolution"})


def needs_converting(content: Any) -> bool:
    return any(block.get("type") in _OWN_TYPES or _untyped(block) for block in dicts(content))


def from_parts(role: str, parts: list[Any]) -> list[Json]:
    """A message for each tool result, and then one for the rest."""
    results, blocks, calls, thoughts = list[Json](), list[Json](), list[Json](), list[str]()
    for logged in parts:
        part = _typed(logged) if isinstance(logged, dict) else {"type": "text", "text": as_text(logged)}
        kind, text = part.get("type"), part.get("content", part.get("text"))
        if kind in _CALL_TYPES:
            calls.append(chat_call(part, len(calls)))
        elif kind in _RESULT_TYPES and part.keys() & {"response", "result", "output"}:
            results.append(_result(part))
        elif kind in ("reasoning", "thinking") and (thought := part.get("reasoning", text)) is not None:
            thoughts.append(as_text(thought))
        elif kind == "text" and isinstance(text, str):
            blocks.append({"type": "text", "text": text})
        elif kind in ("blob", "uri"):
            source = {"data": text, "url": part.get("uri"), "media_type": part.get("mime_type")}
            blocks.append({"type": part.get("modality") or "file", "source": source})
        elif kind not in ("step-start", "cache_point"):
            blocks.append(part)
    is_plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"} and blocks[0]["type"] == "text"
    message: Json = {"role": role, "content": blocks[0]["text"] if is_plain else blocks or None}
    if role == "tool" and any(block.get("type") == "tool_result" for block in blocks):
        message["role"] = "user"
    message |= {"tool_calls": calls} if calls else {}
    message |= {"reasoning_content": "\n".join(thoughts)} if any(thoughts) else {}
    return [*results, message] if blocks or calls or not results else results


def plain_text(instructions: Any) -> Any:
    """A system prompt that Gemini or Bedrock was given as parts. Any other stays as it is."""
    parts = as_dict(instructions).get("parts", instructions)
    return from_parts("system", parts)[-1]["content"] if needs_converting(parts) else instructions


def chat_call(call: Json, position: int) -> Json:
    """A call with no id gets one from what it asks, so that it has the same one in every step."""
    if "custom" in call:
        return {"type": "function"} | call
    function = as_dict(call.get("function"))
    if not isinstance(function.get("arguments"), str):
        target = function or call
        arguments: Any = next((target[name] for name in _ARGUMENT_NAMES if name in target), {})
        name = target.get("name") or target.get("toolName") or call.get("function")
        function = {"name": name, "arguments": as_text(arguments)}
        rest = {name: value for name, value in (call | target).items() if value and name not in _CALL_FIELDS}
        call = {"id": _call_id(call), "type": "function", "function": function} | rest
    if not call.get("id"):
        asked = f"{position} {function.get('name')} {canonical_arguments(function['arguments'])}"
        call = call | {"id": f"call_{zlib.crc32(asked.encode(errors='replace')):08x}"}
    return {"type": "function"} | call


def _call_id(fields: Json) -> Any:
    return next(filter(None, map(fields.get, _ID_NAMES)), None)


def _result(part: Json) -> Json:
    output = as_dict(part.get("output")).get("value", part.get("output"))
    content = as_text(part.get("response", part.get("result", output)))
    answers = {"tool_call_id": id} if (id := _call_id(part)) else {"name": part.get("name")}
    return {"role": "tool", **answers, "content": content}


def _untyped(part: Json) -> tuple[str, Any] | None:
    """The kind and the value of a part that has no `type`."""
    if "type" in part:
        return None
    fields = {name.lower().replace("_", ""): value for name, value in part.items() if value is not None}
    kinds = fields.keys() - _UNTYPED_LABELS
    if len(kinds) != 1 or (kind := kinds.pop()) not in _UNTYPED_KINDS:
        return None
    return (kind, fields[kind]) if isinstance(fields[kind], str if kind == "text" else dict) else None


def _typed(part: Json) -> Json:
    """Gemini's as OpenTelemetry spells them, and Bedrock's as Anthropic does."""
    match _untyped(part):
        case "text", text:
            return {"type": "reasoning" if part.get("thought") else "text", "text": text}
        case "functioncall", call:
            return as_dict(call) | {"type": "tool_call"}
        case "functionresponse", result:
            return as_dict(result) | {"type": "tool_call_response"}
        case "inlinedata" | "filedata", data:
            media_type = as_text(data.get("mimeType") or data.get("mime_type"))
            medium = media_type.partition("/")[0]
            url = data.get("fileUri") or data.get("file_uri")
            source = {"data": data.get("data"), "url": url, "media_type": media_type}
            return {"type": medium if medium in ("image", "audio", "video") else "file", "source": source}
        case "tooluse", call if "input" in call:
            fields = {"id": call.get("toolUseId"), "name": call.get("name"), "input": call.get("input")}
            return {"type": "tool_use"} | fields
        case "toolresult", result if "content" in result:
            content = [_result_block(block) for block in as_list(result["content"])] or result["content"]
            failed = {"is_error": True} if result.get("status") == "error" else {}
            return {
                "type": "tool_result",
                "tool_use_id": result.get("toolUseId"),
                "content": content,
            } | failed
        case "reasoningcontent", reasoning:
            return {"type": "thinking", "thinking": as_dict(reasoning.get("reasoningText")).get("text")}
        case "cachepoint", _:
            return {"type": "cache_point"}
        case ("image" | "document" | "video") as kind, media if "source" in media:
            source = {"data": as_dict(media["source"]).get("bytes"), "format": media.get("format")}
            return {"type": kind, "title": media.get("name"), "source": source}
    return part


def _result_block(block: Any) -> Any:
    if "json" in as_dict(block):
        return {"type": "text", "text": as_text(block["json"])}
    return _typed(block) if isinstance(block, dict) else block
