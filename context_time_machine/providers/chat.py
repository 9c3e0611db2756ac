"""OpenAI Chat Completions, and the many servers that imitate it."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import content
from context_time_machine.providers.chat_stream import ChatAssembler
from context_time_machine.providers.family import Family
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Part, Usage, utterance
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts


class OpenAIChat(Family):
    name = "chat"
    history_field = "messages"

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
            utterances += self.read_item(message | {"role": "assistant"})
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

    def assembler(self) -> ChatAssembler:
        return ChatAssembler()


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
