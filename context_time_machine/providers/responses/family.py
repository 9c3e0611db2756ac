"""Where Responses requests go, and how they and their replies read."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import content
from context_time_machine.providers.body_format import named_calls
from context_time_machine.providers.family import ApiRoute, Endpoint, Family
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Part, Role, Usage, utterance
from context_time_machine.providers.openai.vendor import DEPLOYMENT_IN_PATH, OPENAI
from context_time_machine.providers.responses.server_state import ResponsesState
from context_time_machine.providers.responses.stream import ResponsesAssembler
from context_time_machine.providers.shapes import as_count, as_dict, as_list, as_text, dicts, without

if TYPE_CHECKING:
    from context_time_machine.providers.billing import Billing
    from context_time_machine.providers.conversion import Converter
    from context_time_machine.providers.editing import RequestEditor

_FETCH = re.compile(r"/responses/(resp_[^/]+)$")
_ITEM_LABELS = ("type", "id", "call_id", "status", "role")
_ROLES = {"configuration_update": "system"}


class OpenAIResponses(Family):
    name = "responses"
    vendor = OPENAI
    routes = (ApiRoute("/responses", (b'"model"', b'"input"')),)
    path = "/responses"
    supporting_paths = "/responses/(compact|input_tokens|resp_.+)|/v1/conversations(/conv_.+)?"
    token_billed_paths = "/responses/compact/?$"
    free_paths = "/(input_tokens|cancel)/?$|/conversations(/|$)"
    model_in_path = DEPLOYMENT_IN_PATH
    history_field = "input"
    system_field = "instructions"
    limit_fields = ("max_output_tokens",)
    transport_fields = ("background",)
    wants_results_next = False
    splits_replies = True
    server_state = ResponsesState()

    def endpoint(self, method: str, path: str) -> Endpoint | None:
        if method == "GET" and (fetch := _FETCH.search(path)):
            return Endpoint(self.name, fetches=fetch[1])
        return super().endpoint(method, path)

    def read_item(self, item: Any) -> list[NeutralMessage]:
        if not isinstance(item, dict):
            return [utterance("user", content.read_content(item))]
        kind = as_text(item.get("type"))
        if kind == "message" or (not kind and "role" in item):
            return [utterance(item.get("role"), content.read_content(item.get("content")))]
        if kind == "agent_message":
            # What another agent said to this one.
            return [utterance("user", content.read_content(item.get("content")))]
        if kind == "reasoning":
            text = content.flatten(as_list(item.get("summary")) + as_list(item.get("content")))
            return [utterance("assistant", [Part("thinking", text or content.ENCRYPTED)])]
        if kind.endswith("_call"):
            return [utterance("assistant", _call(kind, item))]
        if kind.endswith("_output"):
            output = item["output"] if "output" in item else as_text(without(item, *_ITEM_LABELS))
            return [utterance("tool", [content.tool_result(output, item.get("call_id"))])]
        default_role = "user" if kind.endswith("_response") else _ROLES.get(kind, "assistant")
        parts = content.read_content(item if kind == "compaction" else without(item, "role"))
        return [utterance(item.get("role") or default_role, parts)]

    def joins(self, earlier: NeutralMessage, later: NeutralMessage) -> bool:
        """A reply's reasoning, text and calls are separate items. New text after text is a new reply."""
        if not earlier.role == later.role == Role.ASSISTANT:
            return False
        if any(part.is_compaction for part in (*earlier.parts, *later.parts)):
            return False
        spoke = any(part.kind == "text" for part in earlier.parts)
        return not spoke or all(part.kind in ("tool_call", "tool_result") for part in later.parts)

    def read_reply(self, body: Json) -> NeutralReply:
        said = []
        for item in as_list(body.get("output")):
            (message,) = self.read_item(item)
            if as_dict(item).get("status") == "incomplete" and item.get("call_id"):
                message = replace(message, parts=tuple(map(content.incomplete, message.parts)))
            said.append(message)
        reason = as_dict(body.get("incomplete_details")).get("reason") or body.get("status")
        return NeutralReply(said, as_text(reason) or None)

    def read_usage(self, body: Json) -> Usage | None:
        usage = as_dict(body.get("usage"))
        if usage.get("input_tokens") is None:
            return None
        details = as_dict(usage.get("input_tokens_details"))
        return Usage(
            as_count(usage["input_tokens"]),
            as_count(usage.get("output_tokens")),
            as_count(details.get("cached_tokens")),
            as_count(details.get("cache_write_tokens")),
            as_count(as_dict(usage.get("output_tokens_details")).get("reasoning_tokens")),
        )

    def function_calls(self, reply: Json) -> list[tuple[str, Any]]:
        items = dicts(reply.get("output"))
        return named_calls(
            [item for item in items if item.get("type") in ("function_call", "custom_tool_call")]
        )

    def is_own_reply(self, body: Json) -> bool:
        return isinstance(body.get("output"), list) and (body.get("object") == "response" or "status" in body)

    def assembler(self) -> ResponsesAssembler:
        return ResponsesAssembler()

    def billing(self) -> "Billing":
        from context_time_machine.providers.responses.billing import ResponsesBilling

        return ResponsesBilling(self)

    def converter(self) -> "Converter":
        from context_time_machine.providers.responses.conversion import ResponsesConverter

        return ResponsesConverter(self.editor)

    def new_editor(self) -> "RequestEditor":
        from context_time_machine.providers.responses.editing import ResponsesEditor

        return ResponsesEditor(self)


def _call(kind: str, item: Json) -> list[Part]:
    """A call of the agent's own tool, or of a hosted one, which carries its result with it."""
    details = without(item, *_ITEM_LABELS)
    name = details.pop("name", None) or kind.removesuffix("_call")
    results = [details.pop(key, None) for key in ("output", "outputs", "results", "result", "error")]
    arguments = next((details[key] for key in ("arguments", "input") if key in details), details)
    call_id = item.get("call_id") or item.get("id")
    parts = [content.tool_call(name, arguments, call_id, is_hosted=not item.get("call_id"))]
    for result in filter(None, results):
        is_image = kind == "image_generation_call" and result is item.get("result")
        shown = {"type": "image", "data": result} if is_image else result
        parts.append(content.tool_result(shown, call_id, is_error=result is item.get("error")))
    return parts
