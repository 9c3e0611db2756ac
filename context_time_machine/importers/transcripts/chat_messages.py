"""Write Chat Completions messages, for logs whose own shapes are those of no API."""

from collections.abc import Sequence
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_text

# A block, or the text of one.
Block = Json | str

RESULT_NOT_LOGGED = "(The log does not hold this result.)"


def message(role: str, blocks: Sequence[Block]) -> Json:
    return {"role": role, "content": content_of(blocks)}


def assistant(blocks: Sequence[Block], calls: Sequence[Json] = (), thinking: str = "") -> Json:
    said = message("assistant", blocks)
    if calls:
        said |= {"content": said["content"] or None, "tool_calls": list(calls)}
    return said | ({"reasoning_content": thinking} if thinking else {})


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    function = {"name": as_text(name), "arguments": "{}" if arguments is None else as_text(arguments)}
    return {"id": as_text(call_id), "type": "function", "function": function}


def tool_result(call_id: Any, blocks: Sequence[Block]) -> Json:
    return message("tool", blocks) | {"tool_call_id": as_text(call_id)}


def media(media_type: Any, url: Any, filename: Any = None) -> Json:
    """`url` may be a path, or hold the data itself."""
    kind, location = as_text(media_type).partition("/")[0], as_text(url)
    if kind in ("image", "audio", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": location}}
    file = {"file_data" if location.startswith("data:") else "file_id": location}
    return {"type": "file", "file": file | ({"filename": as_text(filename)} if filename else {})}


def content_of(blocks: Sequence[Block]) -> str | list[Json]:
    kept = [block for block in blocks if block]
    if len(kept) == 1 and isinstance(kept[0], str):
        return kept[0]
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in kept] or ""
