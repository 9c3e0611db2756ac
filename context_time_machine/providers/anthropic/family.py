"""Where Messages requests go, and how they and their replies read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import content
from context_time_machine.providers.anthropic.stream import AnthropicAssembler
from context_time_machine.providers.anthropic.vendor import AnthropicVendor
from context_time_machine.providers.body_format import named_calls
from context_time_machine.providers.family import ApiRoute, Family
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Usage, utterance
from context_time_machine.providers.server_state import ServerHistory, ServerState
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts

if TYPE_CHECKING:
    from context_time_machine.providers.billing import Billing
    from context_time_machine.providers.conversion import Converter
    from context_time_machine.providers.editing import RequestEditor

BINDING_BETA = "thinking-binding-controls-2026-08-01"

_BEDROCK = r"/model/.+/invoke"
_OVER_THE_CONTEXT = ("message", "fallback_message")


class AnthropicState(ServerState):
    link_fields = ("thread",)
    inherited_fields = ("system", "tools")
    edits_context = True

    def link(self, request: Json) -> ServerHistory | None:
        previous = as_dict(request.get("thread")).get("previous_message_id")
        return ServerHistory(after_reply=as_text(previous)) if previous else None

    def compacts_in_place(self, parameters: Json) -> bool:
        return True

    def cleared_tokens(self, reply: Json) -> int:
        edits = dicts(as_dict(reply.get("context_management")).get("applied_edits"))
        return sum(as_count(edit.get("cleared_input_tokens")) for edit in edits)


class AnthropicMessages(Family):
    name = "anthropic"
    vendor = AnthropicVendor()
    routes = (
        ApiRoute("/messages", (b'"max_tokens"', b'"model"'), b'"messages"'),
        ApiRoute(f"{_BEDROCK}(-with-response-stream)?", (b'"anthropic_version"',), b'"messages"'),
        ApiRoute("(?<!count-tokens):(streamR|r)awPredict", (b'"anthropic_version"',), b'"messages"'),
    )
    path = "/v1/messages"
    after_base_url = "(?:/v1)?/messages"
    supporting_paths = "/messages/count_tokens"
    free_paths = "/count_tokens/?$|count-tokens:"
    model_in_path = r"/model/(.+)/invoke|/models/([^/:]+):"
    history_field = "messages"
    system_field = "system"
    limit_fields = ("max_tokens",)
    transport_fields = ("anthropic_version", "anthropic_beta")
    server_state = AnthropicState()

    def url_at(self, base_url: str, tail: str) -> str:
        return self.vendor.base_url(base_url) + "/v1" + tail.removeprefix("/v1")

    def signing_variables(self, url: str) -> tuple[str, ...]:
        return ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") if re.search(_BEDROCK, url) else ()

    def features(self, headers: Mapping[str, str]) -> str:
        return headers.get("anthropic-beta", "")

    def headers_for(self, request: Json, headers: Mapping[str, str]) -> dict[str, str]:
        betas = self.features(headers)
        if "block_binding" not in as_dict(request.get("thinking")) or BINDING_BETA in betas:
            return {}
        return {"anthropic-beta": ",".join(filter(None, [betas, BINDING_BETA]))}

    def dropped_reasoning(self, reply: Json) -> bool:
        changes = dicts(reply.get("input_transformations"))
        return any("allowed" not in str(change.get("type")) for change in changes)

    def is_paused(self, reply: Json) -> bool:
        return reply.get("stop_reason") == "pause_turn"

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
        # The input of a call that was cut may look whole, since the server closes it or leaves it empty.
        if body.get("stop_reason") == "max_tokens":
            parts[-1:] = map(content.incomplete, parts[-1:])
        parts += content.read_content(body.get("incomplete_content"))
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

    def function_calls(self, reply: Json) -> list[tuple[str, Any]]:
        return named_calls(
            [block for block in dicts(reply.get("content")) if block.get("type") == "tool_use"]
        )

    def is_own_reply(self, body: Json) -> bool:
        return "stop_reason" in body and isinstance(body.get("content"), list)

    def assembler(self) -> AnthropicAssembler:
        return AnthropicAssembler()

    def billing(self) -> "Billing":
        from context_time_machine.providers.anthropic.billing import AnthropicBilling

        return AnthropicBilling(self)

    def converter(self) -> "Converter":
        from context_time_machine.providers.anthropic.conversion import AnthropicConverter

        return AnthropicConverter(self.editor)

    def new_editor(self) -> "RequestEditor":
        from context_time_machine.providers.anthropic.editing import AnthropicEditor

        return AnthropicEditor(self)
