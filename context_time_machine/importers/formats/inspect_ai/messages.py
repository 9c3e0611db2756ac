"""Inspect's messages as Chat messages, with their attachments in place."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats import chat_messages as chat
from context_time_machine.importers.formats.place import Place
from context_time_machine.providers.content import ENCRYPTED
from context_time_machine.providers.shapes import as_dict, as_text

_REFERENCES = ("attachment://", "tc://")


def resolved(value: Any, attachments: Json, place: Place) -> Any:
    """A long text is stored once for its sample, and referred to wherever it occurs."""
    if isinstance(value, dict):
        return {name: resolved(item, attachments, place) for name, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, attachments, place) for item in value]
    if not (isinstance(value, str) and value.startswith(_REFERENCES)):
        return value
    if (key := value.partition("://")[2]) in attachments:
        return attachments[key]
    if key.isalnum():
        raise place.error(
            f"refers to the attachment {key[:60]!r}, which its sample lacks; export the log again"
        )
    return value


def chat_message(logged: Json, place: Place) -> Json:
    role = logged.get("role")
    blocks, thinking = read_content(logged.get("content"), place)
    if role == "assistant":
        calls = [
            chat.tool_call(call.get("id"), within.text(call, "function"), call.get("arguments"))
            for call, within in place.objects(logged.get("tool_calls"), "tool call")
        ]
        return chat.assistant(blocks, calls, thinking or as_text(logged.get("reasoning")))
    if role == "tool":
        error = error_text(logged.get("error") or logged.get("tool_error"))
        return chat.tool_result(logged.get("tool_call_id"), [f"Error: {error}"] if error else blocks)
    if role not in ("system", "user"):
        raise place.unknown("role", role)
    return chat.message(role, [thinking, *blocks])


def error_text(error: Any) -> str | None:
    return as_text(as_dict(error).get("message") or error) or None


def read_content(content: Any, place: Place) -> tuple[list[chat.Block], str]:
    """Its blocks, and its reasoning."""
    if not isinstance(content, list):
        return [place.text({"content": content}, "content")], ""
    blocks: list[chat.Block] = []
    thoughts = []
    for part, within in place.objects(content, "part"):
        kind = part.get("type")
        if kind == "text":
            blocks.append(within.text(part, "text"))
        elif kind == "reasoning":
            readable = "" if part.get("redacted") else within.text(part, "reasoning")
            thoughts.append(readable or as_text(part.get("summary")) or ENCRYPTED)
        elif kind in ("image", "audio", "video", "document"):
            blocks.append(chat.media(kind, within.text(part, kind), part.get("filename")))
        elif kind == "tool_use":
            # The provider ran it, and Chat has no place for such a call.
            outcome = as_text(part.get("error") or part.get("result"))
            blocks.append(f"[{as_text(part.get('name'))}] {as_text(part.get('arguments'))}\n{outcome}")
        elif kind == "data":
            blocks.append({"type": "data", "data": part.get("data")})
        else:
            raise within.unknown("content type", kind)
    return blocks, "\n".join(thoughts)
