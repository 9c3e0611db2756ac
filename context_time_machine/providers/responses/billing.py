"""The fees for hosted tools, and the tokens that a stored reply brings into a later request."""

from collections import Counter

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import Billing
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts

_HOSTED_CALLS = {
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}


class ResponsesBilling(Billing):
    def hosted_uses(self, request: Json, reply: Json) -> Counter[str]:
        uses: Counter[str] = Counter()
        for item in dicts(reply.get("output")):
            kind = as_text(item.get("type"))
            if kind in _HOSTED_CALLS:
                uses[_HOSTED_CALLS[kind]] += 1
            elif kind == "web_search_call":
                # Opening a page, or looking within it, is free.
                uses["web_searches"] += as_dict(item.get("action")).get("type") in (None, "search")
            elif kind == "shell_call":
                place = as_text(as_dict(item.get("environment")).get("type"))
                uses["code_executions"] += place.startswith("container")
        counted = as_count(as_dict(as_dict(reply.get("tool_usage")).get("web_search")).get("num_requests"))
        uses["web_searches"] = counted or uses["web_searches"]
        return +uses

    def stored_tokens(self, reply: Json, usage: Usage) -> dict[str, int]:
        reasoning = [item for item in dicts(reply.get("output")) if item.get("type") == "reasoning"]
        by_item = {as_text(item.get("id")): usage.output_tokens for item in reasoning}
        return super().stored_tokens(reply, usage) | by_item
