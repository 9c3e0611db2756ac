"""A call may run several models, and Anthropic does not bill some refusals."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import Billing, Pass, counts_of
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.count_names import named_counts
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text, dicts

# Anthropic does not bill a refusal in one of these categories if it comes before any output.
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")


class AnthropicBilling(Billing):
    def passes(self, request: Json, reply: Json, usage: Usage) -> list[Pass]:
        passes = list(_iterations(self.family, request, reply))
        # The top of `usage` leaves out compactions and advice.
        if not passes or (usage.input_tokens and _kinds(reply) <= {"compaction", "advisor_message"}):
            passes += super().passes(request, reply, usage)
        return passes[:-1] if _was_refused_for_free(reply, passes[-1]) else passes

    def hosted_uses(self, request: Json, reply: Json) -> Counter[str]:
        calls = (block for block in dicts(reply.get("content")) if block.get("type") == "server_tool_use")
        return +Counter(
            code_executions=sum(as_text(call.get("name")).endswith("code_execution") for call in calls)
        )

    def is_counted(self, reply: Json, usage: Usage) -> bool:
        """A call that only compacts has all its counts in its passes."""
        return bool(usage.input_tokens or _kinds(reply))

    def counts_the_request(self, reply: Json) -> bool:
        """A compaction, or a model that it fell back on, does not."""
        return _kinds(reply) <= {"message"}


def _kinds(reply: Json) -> set[str]:
    return {as_text(one.get("type")) for one in dicts(as_dict(reply.get("usage")).get("iterations"))}


def _iterations(family: BodyFormat, request: Json, reply: Json) -> Iterator[Pass]:
    listed = dicts(as_dict(reply.get("usage")).get("iterations"))
    handovers = [block for block in dicts(reply.get("content")) if block.get("type") == "fallback"]
    fallbacks = [one.get("model") for one in listed if one.get("type") == "fallback_message"]
    entries = {as_text(entry.get("model")): entry for entry in dicts(request.get("fallbacks"))}
    for position, one in enumerate(listed):
        usage = family.read_usage({"usage": one})
        if usage is None:
            continue
        model, speed = as_text(one.get("model")), None
        if one.get("type") == "advisor_message":
            model, speed = model or _advisor_of(request), "standard"
        elif one.get("type") == "fallback_message":
            model = model or as_text(reply.get("model"))
        elif fallbacks and one.get("model") not in fallbacks:
            # It declined. The top of `usage` has only the speed of the attempt that answered.
            speed = as_text((request | entries.get(model, {})).get("speed")) or "standard"
            is_last_of_its_model = all(
                later.get("model") != one.get("model") for later in listed[position + 1 :]
            )
            if one.get("type") == "message" and is_last_of_its_model and handovers:
                trigger = handovers.pop(0).get("trigger")
                if not usage.output_tokens and _is_free(trigger):
                    continue
        yield Pass(counts_of(usage, named_counts(one)), model or None, speed)


def _advisor_of(request: Json) -> str:
    named = (tool.get("model") for tool in dicts(request.get("tools")) if tool.get("name") == "advisor")
    return as_text(next(named, None)) or "an unnamed advisor"


def _was_refused_for_free(reply: Json, last: Pass) -> bool:
    has_spoken = any(block.get("type") != "fallback" for block in dicts(reply.get("content")))
    # A refusal may count the one token that ends it.
    is_silent = not has_spoken and last.counts.get("output_tokens", 0) <= 1
    return reply.get("stop_reason") == "refusal" and is_silent and _is_free(reply.get("stop_details"))


def _is_free(refusal: Any) -> bool:
    return isinstance(refusal, dict) and refusal.get("category") in _FREE_REFUSALS
