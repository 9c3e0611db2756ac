"""Content blocks to parts. The families' block types do not clash, so one reader serves them all."""

import json
import zlib
from contextlib import suppress
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.neutral import COMPACTION, Part
from context_time_machine.providers.shapes import as_dict, as_list, as_text, without

ENCRYPTED = "(encrypted)"
SPOKEN_BLOCKS = ("text", "input_text", "output_text", "refusal")
THINKING_BLOCKS = ("thinking", "redacted_thinking")
# Wherever they stand, these change what a request costs and not what it says.
CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")

_TEXT_FIELDS = {
    **dict.fromkeys(("text", "input_text", "output_text", "summary_text", "reasoning_text"), "text"),
    "refusal": "refusal",
}
_MEDIA_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image", "output_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("document", "document_url", "file", "input_file", "container_upload"), "file"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
}
_LOCATIONS = ("url", "image_url", "document_url", "file_url", "file_data", "data", "file_id", "id")


def read_content(content: Any) -> list[Part]:
    """A string, a block, or a list of either."""
    if content is None or content == "":
        return []
    return [part for block in as_list(content) or [content] if block != [] for part in _read_block(block)]


def blocks_of(message: Json) -> list[Any]:
    content = message.get("content")
    return as_list(content) or ([{"type": "text", "text": as_text(content)}] if content else [])


def flatten(content: Any) -> str:
    return "\n".join(part.render() for part in read_content(content))


def tool_call(name: Any, arguments: Any, call_id: Any, *, is_hosted: bool = False) -> Part:
    return Part("tool_call", as_text(arguments), as_text(name), as_text(call_id) or None, is_hosted=is_hosted)


def incomplete(part: Part) -> Part:
    """A call that the model did not finish is shown, but not as a call."""
    return Part("other", f"[incomplete call] {part.name}({part.text}") if part.kind == "tool_call" else part


def canonical_arguments(arguments: str) -> str:
    """A call's arguments, spelled one way whatever their spacing and key order."""
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True, ensure_ascii=False)
    return arguments


def tool_result(content: Any, call_id: Any, *, is_error: Any = False) -> Part:
    return Part("tool_result", flatten(content), None, as_text(call_id) or None, bool(is_error))


def media(kind: str, block: Json) -> Part:
    """A placeholder. Inline data is given by size and checksum, so that two images differ in a diff."""
    source = block.copy()
    for name in ("source", block.get("type")):
        source |= as_dict(block.get(name)) if isinstance(name, str) else {}
    location = next(
        (source[name] for name in _LOCATIONS if source.get(name) and isinstance(source[name], str)), ""
    )
    details = [
        source.get("filename") or source.get("title"),
        source.get("media_type") or source.get("format"),
    ]
    if location.startswith("data:"):
        header, _, location = location.partition(",")
        details[1] = header.removeprefix("data:").partition(";")[0]
    elif location not in (source.get("data"), source.get("file_data")):
        details.append(location)
        location = ""
    if location:
        checksum = zlib.crc32(location.encode(errors="replace"))
        details += [f"{max(1, round(len(location) * 3 / 4 / 1024)):,} KB", f"#{checksum:08x}"]
    if source.get("detail") not in (None, "auto"):
        details.append(f"{as_text(source['detail'])} detail")
    return Part("media", f"[{kind}: {', '.join(as_text(detail) for detail in details if detail)}]")


def other(block: Json) -> Part:
    """A block of a type that we do not know is shown whole, so nothing the model saw is hidden."""
    fields = readable(without(block, "type", *CACHE_MARKERS))
    label = f"[{as_text(block['type'])}] " if block.get("type") else ""
    return Part("other", label + as_text(fields))


def readable(value: Any, depth: int = 0) -> Any:
    """A copy without the ciphertext and inline media that nobody can read."""
    if depth > 50:
        return value
    if isinstance(value, list):
        return [readable(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if as_dict(value.get("source")).get("type") == "base64":
        return media(as_text(value.get("type")), value).text
    return {
        name: ENCRYPTED if item and name.startswith("encrypted_") else readable(item, depth + 1)
        for name, item in value.items()
    }


def _read_block(block: Any) -> list[Part]:
    if not isinstance(block, dict):
        return [Part("text", as_text(block))]
    kind = as_text(block.get("type"))
    source = as_dict(block.get("source"))
    if kind in _TEXT_FIELDS:
        text = as_text(block.get(_TEXT_FIELDS[kind]))
        return [Part("text", text)] if text else []
    if kind == "document" and source.get("type") in ("text", "content"):
        heading = " ".join(as_text(block[name]) for name in ("title", "context") if block.get(name))
        body = flatten(source.get("data") or source.get("content"))
        return [Part("text", f"[document{heading and ': '}{heading}]\n{body}")]
    if kind in _MEDIA_KINDS:
        return [media(_MEDIA_KINDS[kind], block)]
    if kind in THINKING_BLOCKS:
        return [Part("thinking", flatten(block.get("thinking")) or ENCRYPTED)]
    if kind.startswith("incomplete_") and kind.endswith("tool_use"):
        return [incomplete(tool_call(block.get("name"), block.get("partial_json"), None))]
    if kind.endswith("tool_use"):
        return [
            tool_call(block.get("name"), block.get("input"), block.get("id"), is_hosted=kind != "tool_use")
        ]
    if kind.endswith("tool_result"):
        return [tool_result(block.get("content"), block.get("tool_use_id"), is_error=block.get("is_error"))]
    if kind == "compaction":
        summary = flatten(block.get("content")) or (block.get("encrypted_content") and ENCRYPTED)
        return [Part("other", COMPACTION + summary if summary else "[failed compaction]")]
    return [other(block)]
