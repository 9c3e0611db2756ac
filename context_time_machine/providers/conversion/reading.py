"""Any family's request, read into its portable part."""

import re
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import flatten
from context_time_machine.providers.conversion.portable import Media, Portable, PortableMessage, Tool
from context_time_machine.providers.editing import WireMessage
from context_time_machine.providers.family import OUTPUT_CAP_FIELDS, TOOL_FIELDS, tool_name
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_SAMPLING = ("temperature", "top_p")
_READ = {
    *("model", "messages", "input", "system", "instructions", "tool_choice", "function_call", *TOOL_FIELDS),
    *("stop", "stop_sequences", "response_format", "text", "output_config", "output_format"),
    # These say how a reply travels or is kept, not what it says.
    *("stream", "stream_options", "store", "include", "metadata", "user", "cache_control"),
    *OUTPUT_CAP_FIELDS,
    *_SAMPLING,
}


def read_request(request: Json, api: str) -> Portable:
    dialect = FAMILIES[api].editor
    system = dialect.system(request)
    portable = Portable(
        as_text(request.get("model")), "\n".join(part.text for part in system.parts) if system else ""
    )
    ids = _CallIds()
    for entry in dialect.history(request):
        said = ids.renamed(_read_entry(entry, portable))
        if said.content or said.calls or said.answers is not None:
            portable.messages.append(said)
    for definition in (each for name in TOOL_FIELDS for each in dicts(request.get(name))):
        _read_tool(definition, portable)
    portable.tool_choice = _read_choice(request.get("tool_choice") or request.get("function_call"), portable)
    portable.max_tokens = next((request[name] for name in OUTPUT_CAP_FIELDS if request.get(name)), None)
    stop = request.get("stop") or request.get("stop_sequences")
    portable.stop = [stop] if isinstance(stop, str) else as_list(stop)
    portable.schema = _read_schema(request, portable)
    portable.sampling = {name: request[name] for name in _SAMPLING if request.get(name) is not None}
    for name in request:
        if name not in _READ and request[name] and (name, request[name]) != ("n", 1):
            portable.lose(f"the parameter {name}")
    return portable


class _CallIds:
    """Anthropic wants ids to be distinct and plain, and OpenAI wants them short."""

    def __init__(self) -> None:
        self._latest: dict[str, str] = {}
        self._used: set[str] = set()

    def renamed(self, said: PortableMessage) -> PortableMessage:
        for call in said.calls:
            is_fit = re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id) and call.id not in self._used
            self._latest[call.id] = call.id if is_fit else f"converted_{len(self._used) + 1}"
            self._used.add(self._latest[call.id])
        calls = tuple(call._replace(id=self._latest[call.id]) for call in said.calls)
        answers = None if said.answers is None else self._latest.get(said.answers, said.answers)
        return said._replace(calls=calls, answers=answers)


def _read_entry(entry: WireMessage, portable: Portable) -> PortableMessage:
    own_calls = {call.id for call in entry.calls}
    media = [_read_media(block) for item in entry.items for block in _blocks(item)]
    found = [each for each in media if each is not None]
    content: list[str | Media] = []
    if entry.answers is not None:
        texts = [flatten(block) for block in _blocks(entry.items[0]) if _read_media(block) is None]
        content = [*(texts if found else [entry.said.parts[0].text]), *found]
        return PortableMessage(
            Role.TOOL, content, answers=entry.answers, is_error=entry.said.parts[0].is_error
        )
    for part in entry.said.parts:
        if part.kind == "thinking":
            portable.lose("the model's reasoning")
        elif part.kind == "media" and found:
            content.append(found.pop(0))
        elif part.kind != "tool_call" or (part.call_id and part.call_id not in own_calls):
            content.append(part.render())
            if part.kind != "text":
                portable.lose(
                    "the form of hosted tools' calls, stored files and other blocks, now plain text"
                )
    return PortableMessage(Role.USER if entry.role is Role.TOOL else entry.role, content, entry.calls)


def _blocks(item: Any) -> list[Json]:
    blocks = dicts(as_dict(item).get("content") or as_dict(item).get("output"))
    return dicts(blocks[0].get("content")) if blocks and blocks[0].get("type") == "tool_result" else blocks


def _read_media(block: Json) -> Media | None:
    kind = as_text(block.get("type"))
    if kind not in ("image", "image_url", "input_image", "document", "file", "input_file"):
        return None
    source = block | as_dict(block.get("source")) | as_dict(block.get(kind))
    if source.get("type") == "base64":
        source["url"] = f"data:{source.get('media_type')};base64,{source.get('data')}"
    urls = (source.get(name) for name in ("url", "image_url", "file_url", "file_data"))
    url = next((each for each in urls if isinstance(each, str)), None)
    return Media("image" in kind, url, as_text(source.get("filename")) or "document.pdf") if url else None


def _read_tool(definition: Json, portable: Portable) -> None:
    tool = as_dict(definition.get("function")) or definition
    if definition.get("type", "function") == "function" or "input_schema" in tool:
        schema = as_dict(tool.get("parameters") or tool.get("input_schema")) or {"properties": {}}
        description = as_text(tool.get("description"))
        portable.tools.append(Tool(tool_name(definition), description, {"type": "object"} | schema))
    else:
        portable.lose(f"the provider's own tool {tool_name(definition)}")


def _read_choice(choice: Any, portable: Portable) -> str | Tool | None:
    named = as_dict(as_dict(choice).get("function")) or as_dict(choice)
    if tool := next((each for each in portable.tools if each.name == named.get("name")), None):
        return tool
    mode = as_text(as_dict(choice).get("type") or choice).replace("any", "required")
    return mode if portable.tools and mode in ("auto", "none", "required") else None


def _read_schema(request: Json, portable: Portable) -> Json | None:
    holders = (as_dict(request.get(name)).get("format") for name in ("text", "output_config"))
    form = as_dict(
        request.get("response_format") or request.get("output_format") or next(filter(None, holders), None)
    )
    schema = as_dict((as_dict(form.get("json_schema")) or form).get("schema"))
    if not schema and form.get("type") not in (None, "text"):
        portable.lose(f"the reply format {form['type']}")
    return schema or None
