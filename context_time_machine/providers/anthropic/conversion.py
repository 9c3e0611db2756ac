"""Messages requests, to and from the portable form."""

import re
from contextlib import suppress
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.anthropic.editing import DEFAULT_MAX_TOKENS
from context_time_machine.providers.conversion import (
    Converter,
    Fields,
    Media,
    Portable,
    PortableMessage,
    Schema,
    present,
    read_function,
    read_tool_choice,
    text_alone,
)
from context_time_machine.providers.editing import OPENING
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict, as_text

_EFFORTS = ("low", "medium", "high", "xhigh", "max")


class AnthropicConverter(Converter):
    # Not the sampling parameters, which the current version of the API refuses.
    carries = frozenset(
        {"tools", "media", "is_error", "strict", "max_tokens", "stop", "effort", "parallel_calls"}
        | {"reply_schema", "tool_choice"}
    )

    def read_settings(self, request: Fields) -> None:
        request.skip("metadata", service_tier="auto")
        for name in ("max_tokens", "temperature", "top_p"):
            request.setting(name, name)
        request.setting("stop", "stop_sequences")
        request.setting("effort", "output_config.effort")
        choice = request.within("tool_choice")
        mode = as_text(choice.take("type")).replace("any", "required")
        read_tool_choice(request, "tool_choice", mode, choice.take("name"))
        if choice.take("disable_parallel_tool_use"):
            choice.setting("parallel_calls", "disable_parallel_tool_use", False)
        for holder, name in ((request.within("output_config"), "format"), (request, "output_format")):
            form = holder.within(name)
            form.skip(type="json_schema")
            if schema := as_dict(form.take("schema")):
                holder.setting("reply_schema", name, Schema("reply", "", schema, strict=True))

    def read_tool(self, tool: Fields) -> list[Schema] | None:
        tool.skip("eager_input_streaming", type="custom", defer_loading=False, allowed_callers=["direct"])
        return [read_function(tool, "input_schema")] if "input_schema" in tool.holder else None

    def read_item(self, item: Fields) -> list[str | Media]:
        item.skip("role")
        return self.read_content(item.take("content"), item.portable)

    def read_block(self, block: Fields, kind: str) -> list[str | Media] | None:
        if kind == "tool_use":
            block.skip("id", "name", "input", caller={"type": "direct"})
            return []
        if kind == "tool_result":
            block.skip("tool_use_id")
            block.feature("is_error", "is_error")
            return self.read_content(block.take("content"), block.portable)
        source = as_dict(block.holder.get("source"))
        if kind not in ("image", "document") or source.get("type") not in ("base64", "url"):
            return None
        block.skip("source")
        inline = f"data:{source.get('media_type')};base64,{source.get('data')}"
        return [Media(kind == "image", as_text(source.get("url")) or inline)]

    def write(self, portable: Portable) -> Json:
        system, items, settings = [portable.system], [], portable.settings
        for said in portable.messages:
            if said.role is Role.SYSTEM:
                # Only some models take one among the messages.
                system.append(text_alone(said, portable))
                portable.lose("the places of later system messages, now part of the system prompt")
            elif blocks := _blocks(said, portable):
                items.append(
                    {"role": "assistant" if said.role is Role.ASSISTANT else "user", "content": blocks}
                )
        if not items or items[0]["role"] != "user":
            items.insert(0, {"role": "user", "content": OPENING})
        effort, schema = settings.get("effort"), settings.get("reply_schema")
        if effort not in (None, *_EFFORTS):
            portable.lose_feature("effort")
            effort = None
        if schema and schema.description:
            portable.lose("the description of the reply's schema")
        form = schema and {"type": "json_schema", "schema": schema.schema}
        return {
            "model": portable.model,
            "max_tokens": settings.get("max_tokens") or DEFAULT_MAX_TOKENS,
            "system": "\n\n".join(filter(None, system)),
            "messages": self.editor.wire(self.editor.entries(items)),
            "tools": [
                present({"name": name, "description": about, "input_schema": given, "strict": strict or None})
                for name, about, given, strict in portable.tools
            ],
            "tool_choice": _tool_choice(settings) if portable.tools else None,
            "stop_sequences": settings.get("stop"),
            "output_config": present({"format": form, "effort": effort}),
        }


def _tool_choice(settings: Json) -> Json | None:
    choice = settings.get("tool_choice")
    is_serial = settings.get("parallel_calls") is False and choice != "none"
    serial = {"disable_parallel_tool_use": True} if is_serial else {}
    if isinstance(choice, Schema):
        return {"type": "tool", "name": choice.name, **serial}
    mode = "any" if choice == "required" else choice or "auto"
    return {"type": mode, **serial} if choice or serial else None


def _blocks(said: PortableMessage, portable: Portable) -> list[Json]:
    blocks = [_block(piece) for piece in said.content if not isinstance(piece, str) or piece.strip()]
    if said.answers is not None:
        result: Json = {
            "type": "tool_result",
            "tool_use_id": said.answers,
            "content": blocks if said.media else said.text,
        }
        return [result | {"is_error": True} if said.is_error else result]
    return blocks + [
        {"type": "tool_use", "id": id, "name": name, "input": _input(arguments, portable)}
        for id, name, arguments, _ in said.calls
    ]


def _block(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    source = {"type": "url", "url": piece.url}
    if inline := re.match(r"data:([^;,]*);base64,", piece.url):
        source = {"type": "base64", "media_type": inline[1], "data": piece.url[inline.end() :]}
    if piece.is_image:
        return {"type": "image", "source": source}
    return present({"type": "document", "source": source, "title": piece.filename})


def _input(arguments: str, portable: Portable) -> Any:
    with suppress(ValueError):
        if isinstance(parsed := jsonio.loads(arguments.encode(errors="replace") or b"{}"), dict):
            return parsed
    portable.lose("the form of arguments that are not a JSON object, now under the key input")
    return {"input": arguments}
