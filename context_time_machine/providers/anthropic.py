"""Anthropic Messages, also as served by Bedrock and Vertex."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import content
from context_time_machine.providers.anthropic_stream import AnthropicAssembler
from context_time_machine.providers.family import Family, ServerHistory
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Usage, utterance
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts

_OVER_THE_CONTEXT = ("message", "fallback_message")


class AnthropicMessages(Family):
    name = "anthropic"
    history_field = "messages"
    system_field = "system"

    def read_item(self, item: Any) -> list[NeutralMessage]:
        if not isinstance(item, dict):
            return [utterance("user", content.read_content(item))]
        parts = content.read_content(item.get("content"))
        if item.get("role") != "user" or not parts:
            said = utterance(item.get("role"), parts)
            return [replace(said, is_transient=True) if item.get("clear_at") == "next_user_message" else said]
        # Results travel inside a user message here; the other families give each its own.
        utterances = []
        for is_result, group in groupby(parts, lambda part: part.kind == "tool_result"):
            if is_result:
                utterances += [utterance("tool", [part]) for part in group]
            else:
                utterances.append(utterance("user", list(group)))
        return utterances

    def read_reply(self, body: Json) -> NeutralReply:
        parts = content.read_content(body.get("content"))
        return NeutralReply(
            [utterance("assistant", parts)] if parts else [], as_text(body.get("stop_reason")) or None
        )

    def read_usage(self, body: Json) -> Usage | None:
        usage = as_dict(body.get("usage"))
        # With server-side passes the top level is their sum; the last pass is the context's size.
        passes = [one for one in dicts(usage.get("iterations")) if one.get("type") in _OVER_THE_CONTEXT]
        context = passes[-1] if passes else usage
        if context.get("input_tokens") is None:
            return None
        read = as_count(context.get("cache_read_input_tokens"))
        written = as_count(context.get("cache_creation_input_tokens"))
        return Usage(
            as_count(context["input_tokens"]) + read + written,
            as_count(usage.get("output_tokens")),
            read,
            written,
            as_count(as_dict(usage.get("output_tokens_details")).get("thinking_tokens")),
        )

    def assembler(self) -> AnthropicAssembler:
        return AnthropicAssembler()

    def server_history(self, request: Json) -> ServerHistory | None:
        previous = as_dict(request.get("thread")).get("previous_message_id")
        return ServerHistory(after_reply=as_text(previous)) if previous else None
