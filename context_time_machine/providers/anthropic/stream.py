"""Anthropic message events, assembled."""

from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.providers.streams.assembly import Assembler, settle


class AnthropicAssembler(Assembler):
    CONTINUED = frozenset({"text", "thinking", "partial_json", "content"})
    LANDMARKS = (b'"message_', b'"error"', b"[DONE")
    LAST_WORDS = (b"message_stop", b"[DONE]")

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[Any, Json] = {}
        self._incomplete: list[Json] = []

    def _add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._add_delta(self._blocks.setdefault(event.get("index"), {"type": "text"}), event["delta"])
        elif kind == "content_block_start":
            self._blocks[event.get("index")] = dict(as_dict(event.get("content_block")))
        elif kind == "content_block_stop" and event.get("incomplete"):
            # It is no part of the content, and the next block takes its index.
            self._incomplete.append(self._blocks.pop(event.get("index")))
        elif kind == "message_start":
            self._message = dict(as_dict(event.get("message")))
        elif kind == "message_delta":
            counts = {name: value for name, value in as_dict(event.get("usage")).items() if value is not None}
            usage = as_dict(self._message.get("usage")) | counts
            extras = {name: value for name, value in event.items() if name not in ("type", "delta")}
            self._message |= extras | as_dict(event.get("delta")) | {"usage": usage}
            self.answered = self.answered or bool(self._message.get("stop_reason"))
        elif kind == "message_stop":
            self.answered = self.done = True

    def _add_delta(self, block: Json, delta: Json) -> None:
        for name, value in delta.items():
            if name in self.CONTINUED:
                self._append(block, name, delta, name)
            elif name == "citation":
                block["citations"] = [*as_list(block.get("citations")), value]
            elif name == "signature":
                block[name] = (block.get(name) or "") + value
            elif name != "type":
                block[name] = value

    def _summary(self) -> Json:
        return self._message

    def _result(self) -> Json:
        blocks = settle(list(self._blocks.values()))
        for block in blocks:
            if arguments := as_text(block.pop("partial_json", None)):
                try:
                    block["input"] = jsonio.loads(arguments.encode(errors="surrogatepass"))
                except ValueError:
                    block["input"] = arguments  # The stream ended inside them.
        reply = self._message | {"content": as_list(self._message.get("content")) + blocks}
        left_out = [block | {"type": f"incomplete_{block.get('type')}"} for block in settle(self._incomplete)]
        return reply | {"incomplete_content": left_out} if left_out else reply
