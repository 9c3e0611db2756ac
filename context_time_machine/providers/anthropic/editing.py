"""Editing Anthropic Messages, where tool results travel inside a user message."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.content import THINKING_BLOCKS, blocks_of
from context_time_machine.providers.editing import (
    RequestEditor,
    ToolRequest,
    WireMessage,
    retexted,
    without_cache_markers,
)
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts, without

# The API needs a cap on the reply, which other APIs and transcripts may lack.
DEFAULT_MAX_TOKENS = 4096

# The API has no sampling parameters from this version on.
_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")


class AnthropicEditor(RequestEditor):
    opens_with_user = True
    binds_reasoning = True
    logged_parameters = ("max_tokens", "stop_sequences", "thinking")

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
                items[-1] = items[-1] | {"content": blocks_of(items[-1]) + blocks_of(entry.items[0])}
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

    def misplaced_system_messages(self, entries: list[WireMessage]) -> list[int]:
        return misplaced_system_messages([as_dict(entry.items[0]) for entry in entries])

    def faults(self, request: Json, headers: Json) -> list[str]:
        found, history = super().faults(request, headers), self.history(request)
        if history and history[-1].role is Role.ASSISTANT:
            found.append("ends with the assistant's own message, where it needs the user's")
        if misplaced_system_messages([as_dict(item) for item in self.items(request)]):
            found.append(
                "has a system message where Anthropic's API takes none: it must follow the user's message "
                "or a tool's result, and come last or just before the assistant's"
            )
        if "max_tokens" not in request:
            found.append("has no max_tokens")
        if str(headers.get("anthropic-version", "")) >= _WITHOUT_SAMPLING:
            found += [
                f"has {name}, which this version of the API refuses" for name in _SAMPLING if name in request
            ]
        return found

    def reply_from_log(self, items: list[Json], finish_reason: Any) -> Json:
        blocks = [block for item in items for block in blocks_of(item)]
        said = {"role": "assistant", "content": blocks, "stop_reason": finish_reason}
        return (items[0] if len(items) == 1 else {}) | said

    def tool_from_log(self, logged: Json, described: Json, schema: Any) -> Json:
        return logged if "input_schema" in logged else described | {"input_schema": schema}

    def from_log(self, request: Json) -> Json:
        request = super().from_log(request)
        items = [item for item in request["messages"] if as_dict(item).get("content")]
        if items and items[0].get("role") in ("system", "developer") and not request.get("system"):
            request |= {"system": items.pop(0)["content"]}
        # Its thinking was signed together with a prompt that the log may not have kept.
        return self.unbound({"max_tokens": DEFAULT_MAX_TOKENS} | request | {"messages": items})


def misplaced_system_messages(items: list[Json]) -> list[int]:
    """Their positions. Neighbours count as one, and one that only changes a setting may stand anywhere."""
    misplaced = []
    for is_system, group in groupby(range(len(items)), lambda index: items[index].get("role") == "system"):
        run = list(group)
        before = items[run[0] - 1] if run[0] else {}
        after = items[run[-1] + 1].get("role") if run[-1] + 1 < len(items) else "assistant"
        if is_system and not (_awaits_a_reply(before) and after == "assistant"):
            misplaced += [index for index in run if items[index].get("content")]
    return misplaced


def _awaits_a_reply(item: Json) -> bool:
    """The user's turn, or the assistant's if it paused after a hosted tool's result."""
    last = as_dict(next(reversed(as_list(item.get("content"))), None))
    return item.get("role") == "user" or as_text(last.get("type")).endswith("_tool_result")


def _is_result(block: Any) -> bool:
    return as_dict(block).get("type") == "tool_result"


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
    return [block for block in content if as_dict(block).get("type") not in THINKING_BLOCKS]
