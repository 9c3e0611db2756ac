"""Responses events, assembled. The last event holds the whole reply; the rest matter if it never comes."""

from copy import deepcopy
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.providers.streams.assembly import Assembler, settle

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# Where the text of each kind of delta belongs: a list of the item's parts, the part's type and field.
_PART_DELTAS = {
    "response.output_text.delta": ("content", "output_text", "text"),
    "response.refusal.delta": ("content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("summary", "summary_text", "text"),
}
_ITEM_DELTAS = {
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}


class ResponsesAssembler(Assembler):
    CONTINUED = frozenset({"delta"})
    LANDMARKS = (b'"response"', b'"error"', b"[DONE")
    LAST_WORDS = (*(name.encode() for name in _LAST_EVENTS), b"[DONE]")

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[Any, Json] = {}
        self._parts: dict[tuple[Any, ...], Json] = {}
        self._other_texts: Json = {}

    def _add(self, event: Json) -> None:
        kind = as_text(event.get("type"))
        if isinstance(event.get("delta"), str):
            self._add_delta(kind, event)
        elif isinstance(event.get("response"), dict):
            self._response = event["response"]
            if kind in _LAST_EVENTS:
                self.answered = self.done = True
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = as_dict(event.get("item"))
            self._items[event.get("output_index", item.get("id"))] = deepcopy(item)

    def _add_delta(self, kind: str, event: Json) -> None:
        position = event.get("output_index", event.get("item_id"))
        if kind in _PART_DELTAS:
            parts, part_type, field = _PART_DELTAS[kind]
            key = (position, parts, event.get(f"{parts}_index"))
            if key not in self._parts:
                item = self._items.setdefault(position, {"type": "message", "role": "assistant"})
                self._parts[key] = {"type": part_type}
                item[parts] = [*(item.get(parts) or []), self._parts[key]]
            self._append(self._parts[key], field, event, "delta")
        elif position in self._items and (kind in _ITEM_DELTAS or kind.endswith("arguments.delta")):
            self._append(self._items[position], _ITEM_DELTAS.get(kind, "arguments"), event, "delta")
        else:
            # Not part of the reply, but still text that a secret could be split across.
            self._append(self._other_texts, f"{kind} {position}", event, "delta")

    def final_reply(self) -> Json | None:
        return self.summary() if self.done and self.summary().get("output") else None

    def _summary(self) -> Json:
        return self._response

    def _result(self) -> Json:
        if self.done and self._response.get("output"):
            return self._response
        return self._response | {"output": settle(list(self._items.values()))}
