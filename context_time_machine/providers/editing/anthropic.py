"""Editing Anthropic Messages, where tool results travel inside a user message."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.editing.dialect import (
    RequestEditor,
    ToolRequest,
    WireMessage,
    retexted,
    without,
    without_cache_markers,
)
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

BINDING_BETA = "thinking-binding-controls-2026-08-01"

_THINKING = ("thinking", "redacted_thinking")


class AnthropicEditor(RequestEditor):
    family = FAMILIES["anthropic"]
    path = "/v1/messages"

    def entries(self, items: Iterable[Any]) -> list[WireMessage]:
        return [
            replace(self.entry([piece]), continues=number > 0)
            for item in items
            for number, piece in enumerate(_pieces(item))
        ]

    def wire(self, entries: list[WireMessage]) -> list[Any]:
        items: list[Any] = []
        previous = None
        for entry in entries:
            after_result = previous is not None and previous.answers is not None
            is_result = entry.answers is not None
            if (after_result and (is_result or entry.continues)) or (
                is_result and entry.continues and items and items[-1].get("role") == "user"
            ):
                items[-1] = items[-1] | {"content": _blocks(items[-1]) + _blocks(entry.items[0])}
            else:
                items += entry.items
            previous = entry
        return items

    def calls_in(self, item: Json) -> list[ToolRequest]:
        return [
            ToolRequest(
                as_text(block.get("id")), as_text(block.get("name")), as_text(block.get("input")), block
            )
            for block in dicts(item.get("content"))
            if block.get("type") == "tool_use"
        ]

    def answered_by(self, item: Json) -> str | None:
        first = next(iter(dicts(item.get("content"))), {})
        return as_text(first.get("tool_use_id")) if _is_result(first) else None

    def with_text(self, entry: WireMessage, text: str) -> WireMessage:
        item = as_dict(entry.items[0])
        if entry.answers is not None:
            content = [without(item["content"][0], "is_error") | {"content": text}]
        else:
            content = retexted(_unreasoned(item.get("content")), text, "text")
        return replace(self.entry([item | {"content": content}]), continues=entry.continues)

    def without_calls(self, entry: WireMessage, ids: set[str]) -> WireMessage | None:
        gone = [call.item for call in entry.calls if call.id in ids]
        content = [block for block in entry.items[0]["content"] if block not in gone]
        return self.entry([entry.items[0] | {"content": content}]) if _unreasoned(content) else None

    def without_reasoning(self, entry: WireMessage) -> WireMessage | None:
        if not entry.has_reasoning:
            return entry
        content = _unreasoned(entry.items[0]["content"])
        return self.entry([entry.items[0] | {"content": content}]) if content else None

    def reply_items(self, reply: Json) -> list[Any]:
        blocks = [block for block in dicts(reply.get("content")) if block.get("text") != ""]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def result(self, call: ToolRequest, text: str, *, is_error: bool = False) -> WireMessage:
        block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": text}
        return self.entry([{"role": "user", "content": [block | {"is_error": True} if is_error else block]}])

    def with_result_of(self, entry: WireMessage, other: WireMessage) -> WireMessage:
        block = without_cache_markers(other.items[0]["content"][0]) | {"tool_use_id": entry.answers}
        return self.entry([{"role": "user", "content": [block]}])

    def unbound(self, request: Json) -> Json:
        """A thinking block is signed together with all before it, and is refused once any of that changes.

        Only the server knows which blocks are affected, so it is asked to drop those.
        """
        entries = self.history(request)
        thinking = as_dict(request.get("thinking"))
        if not any(entry.has_reasoning for entry in entries):
            return request
        if thinking.get("type") not in ("enabled", "adaptive"):
            return self.with_history(request, list(filter(None, map(self.without_reasoning, entries))))
        binding = as_dict(thinking.get("block_binding")) | {"prefix_mismatch_behavior": "drop_block"}
        return request | {"thinking": thinking | {"block_binding": binding}}


def with_binding_beta(request: Json, betas: str) -> str:
    """The `anthropic-beta` header that the request needs, given the one that it had."""
    if "block_binding" not in as_dict(request.get("thinking")) or BINDING_BETA in betas:
        return betas
    return ",".join(filter(None, [betas, BINDING_BETA]))


def _is_result(block: Any) -> bool:
    return as_dict(block).get("type") == "tool_result"


def _blocks(item: Json) -> list[Any]:
    return as_list(item["content"]) or [{"type": "text", "text": item["content"]}]


def _pieces(item: Any) -> list[Any]:
    blocks = as_list(as_dict(item).get("content"))
    if not any(map(_is_result, blocks)):
        return [item]
    groups: list[list[Any]] = []
    for is_result, group in groupby(blocks, _is_result):
        run = list(group)
        groups += [[block] for block in run] if is_result else [run]
    return [item | {"content": group} for group in groups]


def _unreasoned(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return [block for block in content if as_dict(block).get("type") not in _THINKING]
