"""Tools that the provider runs itself, while it makes the reply."""

import re
from typing import Any

from context_time_machine.providers.editing.dialect import without
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.jsonio import Json

_HOSTED = re.compile(r"web_search|web_fetch|file_search|code_interpreter|code_execution|image_generation|mcp")
_FIELDS = ("mcp_servers", "container", "web_search_options")


def without_hosted_tools(request: Json) -> tuple[Json, list[str]]:
    """The request, and the kinds of tool that it has lost."""
    tools = as_list(request.get("tools"))
    kinds = [as_text(tool["type"]) for tool in tools if _is_hosted(tool)]
    kinds += [name for name in _FIELDS if request.get(name) is not None]
    if not kinds:
        return request, []
    kept, request = [tool for tool in tools if not _is_hosted(tool)], without(request, *_FIELDS)
    if not kept:
        return without(request, "tools", "tool_choice", "parallel_tool_calls"), sorted(set(kinds))
    choice = as_dict(request.get("tool_choice"))
    is_forced = _HOSTED.match(as_text(choice.get("name") or choice.get("type")))
    return without(request, *(["tool_choice"] if is_forced else [])) | {"tools": kept}, sorted(set(kinds))


def _is_hosted(tool: Any) -> bool:
    kind = as_text(as_dict(tool).get("type"))
    place = as_text(as_dict(as_dict(tool).get("environment")).get("type"))
    return bool(_HOSTED.match(kind)) or (kind == "shell" and place.startswith("container"))
