"""Where Chat Completions requests go, and how they and their replies read."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import content
from context_time_machine.providers.body_format import RequestParts, named_calls
from context_time_machine.providers.chat.stream import ChatAssembler
from context_time_machine.providers.family import ApiRoute, Family
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Part, Usage, utterance
from context_time_machine.providers.openai.vendor import DEPLOYMENT_IN_PATH, OPENAI, is_openai_reasoner
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts, without

if TYPE_CHECKING:
    from context_time_machine.providers.billing import Billing
    from context_time_machine.providers.conversion import Converter
    from context_time_machine.providers.editing import RequestEditor


class OpenAIChat(Family):
    name = "chat"
    vendor = OPENAI
    routes = (ApiRoute("/chat/completions"), ApiRoute("/completions", (b'"prompt"',)))
    path = "/chat/completions"
    after_base_url = "(?:/chat)?/completions"
    supporting_paths = "/(embeddings|moderations)"
    token_billed_paths = "/embeddings/?$"
    free_paths = "/moderations/?$|/(files|uploads)(/|$)"
    model_in_path = DEPLOYMENT_IN_PATH
    history_field = "messages"
    tool_fields = ("tools", "functions")
    limit_fields = ("max_tokens", "max_completion_tokens")
    choice_fields = ("tool_choice", "function_call")

    def path_for(self, request: Json) -> str:
        return self.path if "messages" in request else "/completions"

    def split_request(self, request: Json) -> RequestParts:
        """The older completions endpoint has a prompt in place of messages."""
        if "messages" not in request:
            request = without(request, "prompt") | {"messages": request.get("prompt")}
        return super().split_request(request)

    def read_item(self, item: Any) -> list[NeutralMessage]:
        if not isinstance(item, dict):
            return [utterance("user", content.read_content(item))]
        if item.get("role") in ("tool", "function", "tool_result"):
            parts = [content.tool_result(item.get("content"), item.get("tool_call_id"))]
        else:
            parts = [
                *_thinking(item),
                *content.read_content(item.get("content")),
                *content.read_content(item.get("refusal")),
                *_audio(as_dict(item.get("audio"))),
                *_tool_calls(item),
            ]
        return [utterance(item.get("role"), parts, item.get("name"))]

    def read_reply(self, body: Json) -> NeutralReply:
        choices = dicts(body.get("choices"))
        utterances = []
        for choice in choices:
            # The older completions endpoint gives text; a filtered choice gives nothing.
            message = as_dict(choice.get("message")) or {"content": choice.get("text")}
            (said,) = self.read_item(message | {"role": "assistant"})
            if choice.get("finish_reason") == "length" and _ends_within_a_call(message):
                said = replace(said, parts=(*said.parts[:-1], content.incomplete(said.parts[-1])))
            utterances.append(said)
        finish_reason = as_text(choices[0].get("finish_reason")) if choices else ""
        return NeutralReply([said for said in utterances if said.parts], finish_reason or None)

    def read_usage(self, body: Json) -> Usage | None:
        usage = as_dict(body.get("usage") or as_dict(body.get("x_groq")).get("usage"))
        if usage.get("prompt_tokens") is None:
            return None
        details = as_dict(usage.get("prompt_tokens_details"))
        return Usage(
            as_count(usage["prompt_tokens"]),
            as_count(usage.get("completion_tokens")),
            as_count(
                details.get("cached_tokens")
                or usage.get("prompt_cache_hit_tokens")
                or usage.get("num_cached_tokens")
                or usage.get("cached_tokens")
            ),
            as_count(details.get("cache_write_tokens")),
            as_count(as_dict(usage.get("completion_tokens_details")).get("reasoning_tokens")),
        )

    def function_calls(self, reply: Json) -> list[tuple[str, Any]]:
        found = []
        for choice in dicts(reply.get("choices")):
            message = as_dict(choice.get("message"))
            found += [call.get("function") or call.get("custom") for call in dicts(message.get("tool_calls"))]
            found.append(message.get("function_call"))
        return named_calls(found)

    def limit_field(self, model: str, request: Json) -> str:
        """OpenAI's reasoning models refuse `max_tokens`, and many other servers ignore its newer name."""
        return (
            "max_completion_tokens" if "messages" in request and is_openai_reasoner(model) else "max_tokens"
        )

    def reached_limit(self, reply: Json) -> bool:
        return any(
            Family.reached_limit(self, {"choices": [choice]}) for choice in dicts(reply.get("choices"))
        )

    def is_own_reply(self, body: Json) -> bool:
        has_answers = any(
            choice.keys() & {"message", "finish_reason"} for choice in dicts(body.get("choices"))
        )
        return "choices" in body and ("object" in body or has_answers)

    def asking_for_usage(self, request: Json) -> Json:
        options = as_dict(request.get("stream_options"))
        is_silent = request.get("stream") and not options.get("include_usage")
        return {"stream_options": options | {"include_usage": True}} if is_silent else {}

    def is_usage_alone(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices")

    def assembler(self) -> ChatAssembler:
        return ChatAssembler()

    def billing(self) -> "Billing":
        from context_time_machine.providers.chat.billing import ChatBilling

        return ChatBilling(self)

    def converter(self) -> "Converter":
        from context_time_machine.providers.chat.conversion import ChatConverter

        return ChatConverter(self.editor)

    def new_editor(self) -> "RequestEditor":
        from context_time_machine.providers.chat.editing import ChatEditor

        return ChatEditor(self)


def _ends_within_a_call(message: Json) -> bool:
    """This API marks no block, but a function's arguments are JSON once they are whole."""
    calls = [call.get("function") for call in dicts(message.get("tool_calls"))]
    last = as_dict(calls[-1] if calls else message.get("function_call"))
    try:
        json.loads(as_text(last.get("arguments")))
    except (ValueError, RecursionError):
        return bool(last.get("name"))
    return False


def _thinking(message: Json) -> list[Part]:
    """Servers give the same reasoning under up to three names."""
    details = dicts(message.get("reasoning_details"))
    text = (
        as_text(message.get("reasoning_content") or message.get("reasoning"))
        or "".join(as_text(detail.get("text") or detail.get("summary")) for detail in details)
        or (content.ENCRYPTED if details else "")
    )
    return [Part("thinking", text)] if text else []


def _audio(audio: Json) -> list[Part]:
    if not (audio.get("data") or audio.get("id")):
        return []
    return [content.media("audio", audio), *content.read_content(audio.get("transcript"))]


def _tool_calls(message: Json) -> list[Part]:
    calls = dicts(message.get("tool_calls"))
    if as_dict(message.get("function_call")).get("name"):
        calls.append({"function": message["function_call"]})
    parts = []
    for call in calls:
        target = as_dict(call.get("function") or call.get("custom"))
        arguments = target.get("arguments", target.get("input"))
        parts.append(content.tool_call(target.get("name"), arguments, call.get("id")))
    return parts
