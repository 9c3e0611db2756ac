"""A portable request, written for each family. The caller leaves out fields that are empty."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.conversion.portable import Media, Portable, PortableMessage, Tool
from context_time_machine.providers.editing import OPENING
from context_time_machine.providers.neutral import Role

_DEFAULT_MAX_TOKENS = 4096


def _chat(portable: Portable) -> Json:
    def block(piece: str | Media) -> Json:
        if isinstance(piece, str):
            return {"type": "text", "text": piece}
        if piece.is_image:
            return {"type": "image_url", "image_url": {"url": piece.url}}
        if piece.url.startswith("data:"):
            return {"type": "file", "file": {"filename": piece.filename, "file_data": piece.url}}
        portable.lose("documents given by URL, now plain text")
        return {"type": "text", "text": piece.url}

    messages: list[Json] = [{"role": "system", "content": portable.system}] if portable.system else []
    for said in portable.messages:
        message: Json = {"role": said.role.value, "content": said.text}
        if said.media and said.role is Role.USER:
            message["content"] = list(map(block, said.content))
        elif said.media:
            portable.lose("images and documents in tool results")
        if said.answers is not None:
            message["tool_call_id"] = said.answers
        if said.calls:
            message["content"] = said.text or None
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id, name, arguments, _ in said.calls
            ]
        # Results must follow the one message that holds all their calls.
        if said.calls and messages and messages[-1].get("tool_calls") and not said.text:
            messages[-1]["tool_calls"] += message["tool_calls"]
        else:
            messages.append(message)
    choice, schema = portable.tool_choice, portable.schema
    return {
        "model": portable.model,
        "messages": messages,
        "tools": [{"type": "function", "function": _function(tool)} for tool in portable.tools],
        "tool_choice": {"type": "function", "function": {"name": choice.name}}
        if isinstance(choice, Tool)
        else choice,
        "max_completion_tokens": portable.max_tokens,
        "stop": portable.stop,
        "response_format": schema
        and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
        **portable.sampling,
    }


def _responses(portable: Portable) -> Json:
    def block(piece: str | Media) -> Json:
        if isinstance(piece, str):
            return {"type": "input_text", "text": piece}
        if piece.is_image:
            return {"type": "input_image", "image_url": piece.url, "detail": "auto"}
        if piece.url.startswith("data:"):
            return {"type": "input_file", "filename": piece.filename, "file_data": piece.url}
        return {"type": "input_file", "file_url": piece.url}

    items: list[Json] = []
    for said in portable.messages:
        content = (
            list(map(block, said.content)) if said.media and said.role is not Role.ASSISTANT else said.text
        )
        if said.answers is not None:
            items.append({"type": "function_call_output", "call_id": said.answers, "output": content})
        elif content:
            items.append({"type": "message", "role": said.role.value, "content": content})
        items += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments, _ in said.calls
        ]
    if portable.stop:
        portable.lose("stop sequences")
    choice, schema = portable.tool_choice, portable.schema
    return {
        "model": portable.model,
        "instructions": portable.system,
        "input": items,
        "tools": [{"type": "function", **_function(tool), "strict": False} for tool in portable.tools],
        "tool_choice": {"type": "function", "name": choice.name} if isinstance(choice, Tool) else choice,
        "max_output_tokens": portable.max_tokens,
        "text": schema
        and {"format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}},
        **portable.sampling,
    }


def _anthropic(portable: Portable) -> Json:
    dialect = FAMILIES["anthropic"].editor
    system, items = [portable.system], []
    for said in portable.messages:
        if said.role is Role.SYSTEM:
            system.append(said.text)
            portable.lose("the places of later system messages, now part of the system prompt")
        elif blocks := _anthropic_blocks(said):
            items.append({"role": "assistant" if said.role is Role.ASSISTANT else "user", "content": blocks})
    if not items or items[0]["role"] != "user":
        items.insert(0, {"role": "user", "content": OPENING})
    for name in portable.sampling:
        portable.lose(f"the parameter {name}")
    choice = portable.tool_choice
    mode = {"type": "tool", "name": choice.name} if isinstance(choice, Tool) else {"type": choice}
    return {
        "model": portable.model,
        "max_tokens": portable.max_tokens or _DEFAULT_MAX_TOKENS,
        "system": "\n\n".join(filter(None, system)),
        "messages": dialect.wire(dialect.entries(items)),
        "tools": [
            {"name": name, "description": description, "input_schema": schema}
            for name, description, schema in portable.tools
        ],
        "tool_choice": choice and ({"type": "any"} if choice == "required" else mode),
        "stop_sequences": portable.stop,
        "output_config": portable.schema and {"format": {"type": "json_schema", "schema": portable.schema}},
    }


def _anthropic_blocks(said: PortableMessage) -> list[Json]:
    def block(piece: str | Media) -> Json:
        if isinstance(piece, str):
            return {"type": "text", "text": piece}
        source = {"type": "url", "url": piece.url}
        if inline := re.match(r"data:([^;,]*);base64,", piece.url):
            source = {"type": "base64", "media_type": inline[1], "data": piece.url[inline.end() :]}
        return {"type": "image" if piece.is_image else "document", "source": source}

    blocks = [block(piece) for piece in said.content if not isinstance(piece, str) or piece.strip()]
    if said.answers is not None:
        result: Json = {"type": "tool_result", "tool_use_id": said.answers}
        return [result | {"content": blocks if said.media else said.text}]
    return blocks + [
        {"type": "tool_use", "id": id, "name": name, "input": _arguments(arguments)}
        for id, name, arguments, _ in said.calls
    ]


def _arguments(text: str) -> Any:
    with suppress(ValueError):
        if isinstance(parsed := jsonio.loads(text.encode(errors="replace") or b"{}"), dict):
            return parsed
    return {"input": text}


def _function(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


WRITERS: dict[str, Callable[[Portable], Json]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
}
