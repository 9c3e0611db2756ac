"""Messages as logs spell them, turned into what one of the three APIs would take."""

import re
from typing import Any

from context_time_machine.importers.documents import embedded
from context_time_machine.importers.usage import whole
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.jsonio import Json

ROLES = ("system", "developer", "user", "assistant", "tool", "tool_result", "function")

_OTHER_ROLE_NAMES = {
    **dict.fromkeys(("ai", "gpt", "model", "bot", "chatbot", "agent"), "assistant"),
    "human": "user",
    "toolresult": "tool_result",
}
_LANGCHAIN_TYPE = re.compile(r"(system|human|ai|tool|function|chat)(?:message)?(?:chunk)?", re.IGNORECASE)
_RESPONSES_ITEM = re.compile(r"reasoning|compaction|item_reference|mcp_\w+|\w+_(call|output)")
_CONTENT_NAMES = ("content", "text", "value", "message")
_INSTEAD_OF_CONTENT = frozenset({"tool_calls", "function_call", "refusal", "audio", "tool_call_id"})
_LABELS = frozenset({"role", "name", "id", "type", "timestamp", "token_count", "metadata"})
# These describe the call that gave a message, and are read with its reply.
_ABOUT_THE_REPLY = ("extra", "usage", "usage_metadata", "response_metadata", "finish_reason", "stop_reason")


class NotAMessage(ValueError):
    """Its text completes a sentence that begins with the message's place."""


def is_message(value: Any) -> bool:
    fields = {name.lower() for name in as_dict(value)}
    return bool(fields) and (
        "role" in fields or {"from", "value"} <= fields or is_responses_item(value) or bool(_langchain(value))
    )


def is_responses_item(item: Json) -> bool:
    return "role" not in item and bool(_RESPONSES_ITEM.fullmatch(as_text(item.get("type"))))


def read_message(logged: Any) -> list[Json]:
    """One logged message may hold several, as when it has the results of two tools."""
    if isinstance(logged, str):
        return [{"role": "user", "content": logged}]
    if isinstance(logged, list) and len(logged) == 2 and isinstance(logged[0], str):
        logged = {"role": logged[0], "content": logged[1]}
    if not isinstance(logged, dict):
        raise NotAMessage(f"is {as_text(logged)[:40] or 'null'}, not a message; give it a role and content")
    if is_responses_item(logged):
        return [logged]
    if logged.get("object") == "response":
        return dicts(logged.get("output"))
    message = _langchain(logged) or {name.lower(): value for name, value in logged.items()}
    role = _role(message.pop("role", None) or message.pop("from", None))
    if isinstance(message.get("parts"), list) and not message.get("content"):
        return _from_parts(role, message["parts"])
    if any(block.get("type") in ("tool-call", "tool-result") for block in dicts(message.get("content"))):
        return _from_parts(role, message["content"])
    name = next((name for name in _CONTENT_NAMES if name in message), None)
    unknown = sorted(message.keys() - _LABELS - set(_ABOUT_THE_REPLY))
    if name is None and unknown and not _INSTEAD_OF_CONTENT & message.keys():
        raise NotAMessage(f"has no `content`, only {', '.join(unknown[:5])}; put its text there")
    content = message.pop(name or "content", None)
    extras = as_dict(message.pop("additional_kwargs", None))
    message = {"role": role, "content": content} | {
        name: value for name, value in (extras | message).items() if value and name not in _ABOUT_THE_REPLY
    }
    if calls := dicts(embedded(message.get("tool_calls") or extras.get("tool_calls"))):
        message["tool_calls"] = list(map(_chat_call, calls))
        if isinstance(content, list):
            # LangChain keeps the provider's own form of each call too.
            message["content"] = [
                block for block in content if as_dict(block).get("type") not in ("tool_use", "function_call")
            ]
    if "token_count" in message:
        message["token_count"] = whole(message["token_count"])
    if role == "tool_result" and "tool_call_id" in message:
        message["role"] = "tool"
    return [message]


def reply_facts(logged: Any) -> Json:
    """A message's own fields, with whatever the log keeps beside it about the call that gave it."""
    message = _langchain(logged, all_fields=True) or as_dict(logged)
    return as_dict(message.get("response_metadata")) | message


def is_system(item: Json) -> bool:
    return item.get("role") in ("system", "developer")


def is_reply(item: Json) -> bool:
    if is_responses_item(item):
        return not item["type"].endswith(("_output", "_response", "_reference"))
    return item.get("role") == "assistant"


def _role(spelled: Any) -> str:
    role = re.sub(r"[\s-]+", "_", as_text(spelled).strip().lower()) or "user"
    return _OTHER_ROLE_NAMES.get(role, role)


def _langchain(logged: Any, *, all_fields: bool = False) -> Json | None:
    message = as_dict(logged)
    kind = as_list(message.get("id"))[-1:] if "lc" in message else [message.get("type")]
    match = _LANGCHAIN_TYPE.fullmatch(as_text(kind[0])) if kind else None
    fields = as_dict(message.get("kwargs") or message.get("data")) or message
    if not match or "content" not in fields:
        return None
    kept = ("content", "name", "tool_call_id", "additional_kwargs", "token_count", "metadata")
    calls = [*dicts(fields.get("tool_calls")), *dicts(fields.get("invalid_tool_calls"))]
    return {name: value for name, value in fields.items() if all_fields or name in kept} | {
        "role": fields.get("role") or match[1],
        "tool_calls": calls,
    }


def _chat_call(call: Json) -> Json:
    if "custom" in call or isinstance(as_dict(call.get("function")).get("arguments"), str):
        return {"type": "function"} | call
    target = as_dict(call.get("function")) or call
    arguments: Any = next((target[name] for name in ("arguments", "args", "input") if name in target), {})
    function = {"name": target.get("name") or target.get("toolName"), "arguments": as_text(arguments)}
    return {"id": _call_id(call), "type": "function", "function": function}


def _call_id(fields: Json) -> Any:
    return fields.get("id") or fields.get("call_id") or fields.get("toolCallId")


def _from_parts(role: str, parts: list[Any]) -> list[Json]:
    """OpenTelemetry's GenAI messages, Vercel's, and Gemini's, which have no `type`."""
    results, blocks, calls, thoughts = list[Json](), list[Json](), list[Json](), list[str]()
    for logged in parts:
        part = logged if isinstance(logged, dict) else {"text": logged}
        kind, text = part.get("type"), part.get("content", part.get("text"))
        call = (
            part
            if kind in ("tool_call", "tool-call")
            else as_dict(part.get("function_call") or part.get("functionCall"))
        )
        result = as_dict(part.get("function_response") or part.get("functionResponse"))
        if call:
            calls.append(_chat_call(call))
        elif result := part if kind in ("tool_call_response", "tool-result") else result:
            output = as_dict(result.get("output")).get("value", result.get("output"))
            content = as_text(result.get("response", result.get("result", output)))
            results.append({"role": "tool", "tool_call_id": _call_id(result), "content": content})
        elif kind in ("reasoning", "thinking") or part.get("thought"):
            thoughts.append(as_text(text))
        elif kind in ("text", None) and text is not None:
            blocks.append({"type": "text", "text": as_text(text)})
        elif kind in ("blob", "uri"):
            source = {"data": text, "url": part.get("uri"), "media_type": part.get("mime_type")}
            blocks.append({"type": part.get("modality") or "file", "source": source})
        else:
            blocks.append(part)
    is_plain = len(blocks) == 1 and blocks[0].get("type") == "text"
    message: Json = {"role": role, "content": blocks[0]["text"] if is_plain else blocks or None}
    message |= {"tool_calls": calls} if calls else {}
    message |= {"reasoning_content": "\n".join(thoughts)} if any(thoughts) else {}
    return [*results, message] if blocks or calls or not results else results
