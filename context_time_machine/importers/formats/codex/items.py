"""A rollout's items: who made each, and how Codex changes it on its way to the model."""

import math
import re
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

NEVER_SENT = ("ghost_snapshot", "other")

_LABELS = "internal_chat_message_metadata_passthrough"
_COMPACTIONS = ("compaction", "compaction_summary", "context_compaction")
_INPUTS = ("message", "agent_message", "additional_tools", "configuration_update", "compaction_trigger")
_CONTEXT = re.compile(
    r"\s*(# AGENTS\.md|<(environment_context|user_instructions|skill|user_shell_command|turn_aborted"
    r"|subagent_notification|hook_prompt|goal_context|codex_\w+|recommended_plugins|external_\w+)[ >])",
    re.IGNORECASE,
)
_REVIEW = re.compile(r"\s*<user_action>")
_IDE_REQUEST = "## My request for Codex:"
_BYTES_PER_TOKEN = 4


class OutputLimit(NamedTuple):
    """Codex logs a tool's output whole, and gives the model only its two ends if it is longer than this."""

    amount: int
    is_in_tokens: bool = True


def as_sent(logged: Json) -> Json:
    item = {name: value for name, value in logged.items() if name != _LABELS}
    item |= {name: as_text(item[name]).strip().lower() for name in ("type", "role") if name in item}
    if item.get("type") == "additional_tools":
        # The same tools get a new id after each compaction, and would look changed.
        item.pop("id", None)
    if item.get("type") in _COMPACTIONS:
        return item | {"type": "compaction"}
    # Older versions wrap one agent's message to another as JSON in an assistant's message.
    if item.get("role") == "assistant" and '"trigger_turn"' in (text := flatten(item.get("content"))):
        wrapped = as_dict(embedded(text))
        if wrapped.keys() >= {"author", "recipient", "content", "trigger_turn"}:
            return agent_message(wrapped | {"content": text})
    return item


def agent_message(communication: Json) -> Json:
    content: list[Json] = [{"type": "input_text", "text": as_text(communication.get("content"))}]
    if secret := communication.get("encrypted_content"):
        content.append({"type": "encrypted_content", "encrypted_content": secret})
    names = {name: communication.get(name) for name in ("author", "recipient")}
    return {"type": "agent_message", **names, "content": content}


def is_reply(item: Json) -> bool:
    kind = as_text(item.get("type"))
    return item.get("role") == "assistant" or kind in ("reasoning", "compaction") or kind.endswith("_call")


def is_output(item: Json) -> bool:
    return as_text(item.get("type")).endswith("_output")


def is_known(item: Json) -> bool:
    return "role" in item or item.get("type") in _INPUTS or is_reply(item) or is_output(item)


def is_context(item: Json) -> bool:
    """Whether Codex wrote it, to tell the model of its surroundings."""
    if item.get("role") != "user":
        return item.get("role") == "developer"
    blocks = as_list(item.get("content")) or [item.get("content")]
    return any(_CONTEXT.match(flatten(block)) for block in blocks)


def begins_turn(item: Json) -> bool:
    return item.get("type") == "agent_message" or (item.get("role") == "user" and not is_context(item))


def is_review(item: Json) -> bool:
    """The findings of a review. Codex itself then writes them out again, as if the model had replied."""
    return item.get("role") == "user" and bool(_REVIEW.match(flatten(item.get("content"))))


def typed_text(item: Json) -> str:
    if item.get("role") != "user" or is_context(item) or is_review(item):
        return ""
    texts = (as_text(block.get("text")) for block in dicts(item.get("content")))
    typed = " ".join(text for text in texts if not text.startswith(("<image", "</image")))
    return typed.rpartition(_IDE_REQUEST)[2].strip()


def aborted_output(call_type: str, call_id: str) -> Json:
    """What Codex answers a call with if its turn ended before the tool did."""
    kind = "custom_tool_call" if call_type == "custom_tool_call" else "function_call"
    return {"type": f"{kind}_output", "call_id": call_id, "output": "aborted"}


def within(item: Json, limit: OutputLimit) -> Json:
    """The item itself if nothing is cut."""
    output = item.get("output")
    if item.get("type") not in ("function_call_output", "custom_tool_call_output"):
        return item
    cut: Any = output
    if isinstance(output, str):
        cut = _ends_of(output, limit)
    elif isinstance(output, list):
        cut = _blocks_within(output, limit)
    return item if cut == output else item | {"output": cut}


def _blocks_within(blocks: list[Any], limit: OutputLimit) -> list[Any]:
    kept, omitted, left = [], 0, limit.amount
    for block in blocks:
        text = as_dict(block).get("text")
        if not (isinstance(text, str) and text):
            kept.append(block)
        elif left:
            kept.append(block | {"text": _ends_of(text, limit._replace(amount=left))})
            size = len(_encoded(text))
            left = max(0, left - (math.ceil(size / _BYTES_PER_TOKEN) if limit.is_in_tokens else size))
        else:
            omitted += 1
    return kept + [{"type": "input_text", "text": f"[omitted {omitted} text items ...]"}] * bool(omitted)


def _ends_of(text: str, limit: OutputLimit) -> str:
    data, room = _encoded(text), limit.amount * (_BYTES_PER_TOKEN if limit.is_in_tokens else 1)
    if len(data) <= room:
        return text
    start, end = (part.decode(errors="ignore") for part in (data[: room // 2], data[room // 2 - room :]))
    if limit.is_in_tokens:
        return f"{start}…{math.ceil((len(data) - room) / _BYTES_PER_TOKEN)} tokens truncated…{end}"
    return f"{start}…{len(text) - len(start) - len(end)} chars truncated…{end}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
