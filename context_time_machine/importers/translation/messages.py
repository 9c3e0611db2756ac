"""Messages as logs spell them, turned into what one of the three APIs would take."""

import re
from collections.abc import Mapping
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.translation.message_parts import chat_call, from_parts, needs_converting
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

ROLES = ("system", "developer", "user", "assistant", "tool", "tool_result", "function")

_OTHER_ROLE_NAMES = {
    **dict.fromkeys(("ai", "gpt", "chatgpt", "model", "bot", "chatbot", "agent"), "assistant"),
    "human": "user",
    "toolresult": "tool_result",
    **dict.fromkeys(("observation", "ipython", "function_response"), "tool"),
}
_OTHER_FIELD_NAMES = {
    "toolcalls": "tool_calls",
    "toolcallid": "tool_call_id",
    "tool_name": "name",
    "thinking": "reasoning_content",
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
    kind = as_text(item.get("type"))
    return kind == "additional_tools" or ("role" not in item and bool(_RESPONSES_ITEM.fullmatch(kind)))


def read_message(logged: Any, own_roles: Mapping[str, str] | None = None) -> list[Json]:
    """One logged message may hold several, as when it has the results of two tools.

    The last keeps whatever other fields the logged one had. `own_roles` says what the log's own stand for.
    """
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
    if answers := dicts(logged.get("tool_responses")):
        # AutoGen sends these, and not the message that sums them up.
        return [item for answer in answers for item in read_message(answer, own_roles)]
    fields = _langchain(logged) or {name.lower(): value for name, value in logged.items()}
    role = role_named(fields.pop("role", None) or fields.pop("from", None))
    role = own_roles.get(role, role) if own_roles else role
    fields = as_dict(fields.pop("additional_kwargs", None)) | {
        name: value for name, value in fields.items() if value or name in _CONTENT_NAMES
    }
    fields = {_OTHER_FIELD_NAMES.get(name, name): value for name, value in fields.items()}
    *results, message = _with_content(role, fields)
    message |= {name: value for name, value in fields.items() if value and name not in _ABOUT_THE_REPLY}
    calls = embedded(message.get("tool_calls"))
    if calls and calls == dicts(calls):
        message["tool_calls"] = [chat_call(call, position) for position, call in enumerate(calls)]
        if isinstance(content := message["content"], list):
            # LangChain keeps the provider's own form of each call too.
            message["content"] = [
                block for block in content if as_dict(block).get("type") not in ("tool_use", "function_call")
            ]
    if "token_count" in message:
        message["token_count"] = whole(message["token_count"])
    if role == "tool_result" and "tool_call_id" in message:
        message["role"] = "tool"
    return [*results, message]


def _with_content(role: str, fields: Json) -> list[Json]:
    """Takes the content out of `fields`."""
    if isinstance(fields.get("parts"), list) and not fields.get("content"):
        return from_parts(role, fields.pop("parts"))
    name = next((name for name in _CONTENT_NAMES if name in fields), None)
    unknown = sorted(fields.keys() - _LABELS - set(_ABOUT_THE_REPLY))
    if name is None and unknown and not _INSTEAD_OF_CONTENT & fields.keys():
        raise NotAMessage(f"has no `content`, only {', '.join(unknown[:5])}; put its text there")
    content = fields.pop(name or "content", None)
    if role == "function_call" and (calls := dicts(as_list(asked := embedded(content)) or [asked])):
        # ShareGPT gives calls a role of their own.
        return [{"role": "assistant", "content": None, "tool_calls": calls}]
    return from_parts(role, content) if needs_converting(content) else [{"role": role, "content": content}]


def reply_facts(logged: Any) -> Json:
    """A message's own fields, with whatever the log keeps beside it about the call that gave it."""
    message = _langchain(logged, all_fields=True) or as_dict(logged)
    return as_dict(message.get("response_metadata")) | message


def is_system(item: Json) -> bool:
    return item.get("role") in ("system", "developer")


def is_reply(item: Json) -> bool:
    if is_responses_item(item):
        return not item["type"].endswith(("_output", "_response", "_reference", "_tools"))
    return item.get("role") == "assistant"


def role_named(spelled: Any) -> str:
    # An enum may be logged with its class's name.
    role = re.sub(r"[\s-]+", "_", as_text(spelled).strip().lower().removeprefix("messagerole.")) or "user"
    return _OTHER_ROLE_NAMES.get(role, role)


def checked_roles(given: Any) -> dict[str, str]:
    """What the user says that each of a log's own roles stands for."""
    if not isinstance(given, Mapping):
        raise BadInput(f"roles are a dict such as {{'critic': 'user'}}, not {given!r:.60}")
    roles = {role_named(own): role_named(meant) for own, meant in given.items()}
    for own, meant in given.items():
        if not as_text(own).strip() or not as_text(meant).strip() or role_named(meant) not in ROLES:
            raise BadInput(
                f"{f'{own}={meant}'!r:.60} does not say what a role stands for; "
                "give NAME=user, NAME=assistant, NAME=system or NAME=tool"
            )
    return roles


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
