"""Tools that the provider runs itself, while it makes the reply."""

import re
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts, without

# A search among the agent's own tools stays, since the deferred ones cannot be reached without it.
_HOSTED = re.compile(
    r"web_search|web_fetch|file_search|x_search|browser_search|code_interpreter|code_execution"
    r"|programmatic_tool_calling|image_generation|mcp|advisor|openrouter:"
)
_FIELDS = ("mcp_servers", "container", "web_search_options", "search_parameters")


def without_hosted_tools(api: str, request: Json) -> tuple[Json, list[str]]:
    """The request, and the kinds of tool that it has lost."""
    tools = as_list(request.get("tools"))
    kinds = [as_text(tool["type"]) for tool in tools if _is_hosted(tool)]
    kinds += [name for name in _FIELDS if request.get(name) is not None]
    if not kinds:
        return request, []
    # With no code to call them from, the model calls the agent's tools itself.
    kept = [without(tool, "allowed_callers") for tool in dicts(tools) if not _is_hosted(tool)]
    request = FAMILIES[api].editor.unbound(without(request, *_FIELDS))
    if not kept:
        return without(request, "tools", "tool_choice", "parallel_tool_calls"), sorted(set(kinds))
    choice = as_dict(request.get("tool_choice"))
    chosen, names = as_text(choice.get("name")), [tool.get("name") for tool in tools if _is_hosted(tool)]
    is_forced = (
        chosen in names if choice.get("type") == "tool" else _HOSTED.match(as_text(choice.get("type")))
    )
    if choice.get("type") == "allowed_tools" and "tools" in choice:
        allowed = [tool for tool in dicts(choice["tools"]) if not _is_hosted(tool)]
        request = request | {"tool_choice": choice | {"tools": allowed} if allowed else "none"}
    return without(request, *(["tool_choice"] if is_forced else [])) | {"tools": kept}, sorted(set(kinds))


def _is_hosted(tool: Any) -> bool:
    kind = as_text(as_dict(tool).get("type"))
    place = as_text(as_dict(as_dict(tool).get("environment")).get("type"))
    return bool(_HOSTED.match(kind)) or (kind == "shell" and place.startswith("container"))
