"""Responses requests, to and from the portable form."""

from collections import Counter

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.conversion import (
    REASONING,
    TOOL_FIELD,
    Converter,
    Fields,
    Media,
    Portable,
    PortableMessage,
    Schema,
    as_plain_text,
    left_out,
    present,
    read_function,
    text_alone,
)
from context_time_machine.providers.editing import WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.openai import conversion as openai
from context_time_machine.providers.shapes import as_list, as_text, dicts


class ResponsesConverter(Converter):
    carries = openai.CARRIED

    def read(self, request: Json) -> Portable:
        tools = dicts(request.get("tools"))
        listed = [*tools, *(member for tool in tools for member in dicts(tool.get("tools")))]
        self._name_counts = Counter(as_text(tool.get("name")) for tool in listed if "tools" not in tool)
        return super().read(request)

    def read_settings(self, request: Fields) -> None:
        openai.read_shared_settings(request)
        openai.read_format(request.within("text"), "format", None)
        request.skip("include", truncation="disabled")
        request.setting("max_tokens", "max_output_tokens")
        request.setting("verbosity", "text.verbosity")

    def read_tool(self, tool: Fields) -> list[Schema] | None:
        kind = tool.take("type")
        if kind != "namespace":
            tool.skip(defer_loading=False)
            return [read_function(tool, "parameters")] if kind in (None, "function") else None
        namespace, functions = as_text(tool.take("name")), []
        tool.portable.lose(f"the namespace {namespace}, whose functions now stand alone")
        for definition in as_list(tool.take("tools")):
            member = tool.portable.fields(definition, TOOL_FIELD)
            if (read := self.read_tool(member)) is None:
                left_out(member, f"the tool {namespace}.{self.family.tool_name(definition)}")
            functions += [one._replace(name=self._flat_name(namespace, one.name)) for one in read or []]
        return functions

    def read_message(self, entry: WireMessage, portable: Portable) -> PortableMessage:
        calls = (
            call._replace(name=self._flat_name(call.item.get("namespace"), call.name)) for call in entry.calls
        )
        return super().read_message(entry, portable)._replace(calls=tuple(calls))

    def read_item(self, item: Fields) -> list[str | Media]:
        kind, portable = as_text(item.take("type")) or "message", item.portable
        item.skip("id", "role", "call_id", status="completed", caller={"type": "direct"})
        if kind == "message" and "role" in item.holder:
            return self.read_content(item.take("content"), portable)
        if kind == "reasoning":
            return left_out(item, REASONING)
        if kind == "function_call":
            item.skip("name", "arguments")
            return []
        if kind in ("function_call_output", "custom_tool_call_output"):
            return self.read_content(item.take("output"), portable)
        if self.editor.calls_in(item.holder):
            return left_out(item, f"the form of {kind} items, now function calls")
        parts = (part for said in self.family.read_item(item.holder) for part in said.parts)
        return as_plain_text(item, "\n".join(part.render() for part in parts))

    def read_block(self, block: Fields, kind: str) -> list[str | Media] | None:
        if kind not in ("input_image", "input_file"):
            return None
        url = block.take("image_url") or block.take("file_data") or block.take("file_url")
        if not url:
            return None
        block.skip(detail="auto")
        detail = block.feature("detail", "detail") if kind == "input_image" else None
        return [Media(kind == "input_image", as_text(url), block.take("filename"), detail)]

    def write(self, portable: Portable) -> Json:
        settings = portable.settings
        choice, form = settings.get("tool_choice"), settings.get("json_mode") and {"type": "json_object"}
        # Unless told, this API makes a schema strict.
        if schema := settings.get("reply_schema"):
            form = {"type": "json_schema", "strict": False} | openai.written_schema(
                schema, "schema", portable
            )
        functions = [openai.written_schema(tool, "parameters", portable) for tool in portable.tools]
        return openai.shared_settings(portable) | {
            "instructions": portable.system,
            "input": [item for said in portable.messages for item in _items(said, portable)],
            "tools": [{"type": "function", "strict": False} | function for function in functions],
            "tool_choice": {"type": "function", "name": choice.name}
            if isinstance(choice, Schema)
            else choice,
            "max_output_tokens": settings.get("max_tokens"),
            "text": present({"format": form, "verbosity": settings.get("verbosity")}),
            "reasoning": present({"effort": settings.get("effort")}),
        }

    def _flat_name(self, namespace: str | None, name: str) -> str:
        """The bare name is what the agent's tool is called, so it stays unless another function has it."""
        return f"{namespace}__{name}" if namespace and self._name_counts[name] > 1 else name


def _items(said: PortableMessage, portable: Portable) -> list[Json]:
    has_blocks = said.media and said.role is not Role.ASSISTANT
    content = list(map(_block, said.content)) if has_blocks else text_alone(said, portable)
    if said.answers is not None:
        return [{"type": "function_call_output", "call_id": said.answers, "output": content}]
    words: list[Json] = [{"type": "message", "role": said.role.value, "content": content}] if content else []
    return words + [
        {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments, _ in said.calls
    ]


def _block(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if piece.is_image:
        return {"type": "input_image", "image_url": piece.url, "detail": piece.detail or "auto"}
    if piece.url.startswith("data:"):
        name = piece.filename or openai.DEFAULT_FILENAME
        return {"type": "input_file", "filename": name, "file_data": piece.url}
    return {"type": "input_file", "file_url": piece.url}
