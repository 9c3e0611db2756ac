"""Chat Completions requests, to and from the portable form."""

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.chat.editing import REASONING_FIELDS
from context_time_machine.providers.conversion import (
    MESSAGE_FIELD,
    REASONING,
    Converter,
    Fields,
    Media,
    Portable,
    Schema,
    present,
    read_function,
    text_alone,
)
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.openai import conversion as openai
from context_time_machine.providers.shapes import as_list, as_text


class ChatConverter(Converter):
    carries = openai.CARRIED | {"stop"}

    def read_settings(self, request: Fields) -> None:
        openai.read_shared_settings(request)
        openai.read_format(request, "response_format", "json_schema")
        request.skip(n=1, logprobs=False, frequency_penalty=0, presence_penalty=0, modalities=["text"])
        request.setting("max_tokens", "max_tokens")
        request.setting("max_tokens", "max_completion_tokens")
        request.setting("effort", "reasoning_effort")
        request.setting("verbosity", "verbosity")
        stop = request.holder.get("stop")
        request.setting("stop", "stop", as_list(stop) or [stop])

    def read_tool(self, tool: Fields) -> list[Schema] | None:
        if tool.take("type") not in (None, "function"):
            return None
        return [read_function(tool.within("function") if "function" in tool.holder else tool, "parameters")]

    def read_item(self, item: Fields) -> list[str | Media]:
        portable = item.portable
        item.skip("tool_call_id", "function_call.name", "function_call.arguments", prefix=False)
        if item.take("role") in ("tool", "function"):
            item.skip("name")
        item.skip(*REASONING_FIELDS)
        if any(map(item.holder.get, REASONING_FIELDS)):
            portable.lose(REASONING)
        for given in as_list(item.take("tool_calls")):
            call = portable.fields(given, f"{MESSAGE_FIELD}tool_calls.")
            call.skip("id", "type", "index", "function.name", "function.arguments")
            if call.take("custom"):
                portable.lose("the form of custom tools' calls, now function calls")
        return [
            *self.read_content(item.take("content"), portable),
            *self.read_content(item.take("refusal"), portable),
        ]

    def read_block(self, block: Fields, kind: str) -> list[str | Media] | None:
        if kind not in ("image_url", "file"):
            return None
        if kind == "image_url" and isinstance(block.holder.get(kind), str):
            return [Media(True, block.take(kind))]
        url = block.take("image_url.url" if kind == "image_url" else "file.file_data")
        if not url:
            block.within(kind).skip(*block.within(kind).holder)
            return None
        detail = block.feature("detail", "image_url.detail")
        return [Media(kind == "image_url", as_text(url), block.take("file.filename"), detail)]

    def write(self, portable: Portable) -> Json:
        settings = portable.settings
        choice, form = settings.get("tool_choice"), settings.get("json_mode") and {"type": "json_object"}
        if isinstance(choice, Schema):
            choice = {"type": "function", "function": {"name": choice.name}}
        if schema := settings.get("reply_schema"):
            form = {"type": "json_schema", "json_schema": openai.written_schema(schema, "schema", portable)}
        functions = [openai.written_schema(tool, "parameters", portable) for tool in portable.tools]
        return openai.shared_settings(portable) | {
            "messages": _messages(portable),
            "tools": [{"type": "function", "function": function} for function in functions],
            "tool_choice": choice,
            "max_completion_tokens": settings.get("max_tokens"),
            "stop": settings.get("stop"),
            "response_format": form,
            "reasoning_effort": settings.get("effort"),
            "verbosity": settings.get("verbosity"),
        }


def _messages(portable: Portable) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": portable.system}] if portable.system else []
    for said in portable.messages:
        message: Json = {"role": said.role.value}
        if said.media and said.role is Role.USER:
            message["content"] = [_block(piece, portable) for piece in said.content]
        else:
            message["content"] = text_alone(said, portable)
        if said.answers is not None:
            message["tool_call_id"] = said.answers
        if said.calls:
            message["content"] = said.text or None
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id, name, arguments, _ in said.calls
            ]
        # Results must follow the one message that holds all their calls.
        if said.role is Role.ASSISTANT and messages and messages[-1].get("tool_calls"):
            messages[-1]["tool_calls"] += message.get("tool_calls", [])
            messages[-1]["content"] = "\n".join(filter(None, [messages[-1]["content"], said.text])) or None
        else:
            messages.append(message)
    return messages


def _block(piece: str | Media, portable: Portable) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.is_image:
        detail = None if piece.detail == "auto" else piece.detail
        return {"type": "image_url", "image_url": present({"url": piece.url, "detail": detail})}
    if piece.url.startswith("data:"):
        name = piece.filename or openai.DEFAULT_FILENAME
        return {"type": "file", "file": {"filename": name, "file_data": piece.url}}
    portable.lose("documents given by URL, now plain text")
    return {"type": "text", "text": piece.url}
