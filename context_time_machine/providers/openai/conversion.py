"""The parameters and schemas that both of OpenAI's APIs spell alike."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.conversion import Fields, Portable, Schema, present, read_tool_choice
from context_time_machine.providers.shapes import as_dict, as_list, as_text

CARRIED = frozenset(
    {"tools", "media", "detail", "strict", "max_tokens", "temperature", "top_p", "effort", "verbosity"}
    | {"parallel_calls", "reply_schema", "json_mode", "tool_choice"}
)
DEFAULT_FILENAME = "document.pdf"

# These say how a reply travels, is cached or is kept, not what it says.
_BOOKKEEPING = (
    *("stream_options", "store", "metadata", "user", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)


def read_shared_settings(request: Fields) -> None:
    request.skip(*_BOOKKEEPING, service_tier="auto", top_logprobs=0, parallel_tool_calls=True)
    request.setting("temperature", "temperature")
    request.setting("top_p", "top_p")
    request.setting("effort", "reasoning.effort")
    if request.holder.get("parallel_tool_calls") is False:
        request.setting("parallel_calls", "parallel_tool_calls")
    for path in ("tool_choice", "function_call"):
        choice = request.holder.get(path)
        named = as_dict(as_dict(choice).get("function")) or as_dict(choice)
        read_tool_choice(request, path, choice, named.get("name"))


def read_format(holder: Fields, path: str, schema_within: str | None) -> None:
    form = holder.within(path)
    kind = form.take("type")
    described = form.within(schema_within) if schema_within else form
    if schema := as_dict(described.take("schema")):
        name, description = as_text(described.take("name")), as_text(described.take("description"))
        strict = described.feature("strict", "strict")
        holder.setting("reply_schema", path, Schema(name or "reply", description, schema, strict))
    elif kind == "json_object":
        holder.setting("json_mode", path, True)
    elif kind not in (None, "text"):
        holder.portable.lose(f"the reply format {as_text(kind)}")


def shared_settings(portable: Portable) -> Json:
    settings = portable.settings
    return {
        "model": portable.model,
        "temperature": settings.get("temperature"),
        "top_p": settings.get("top_p"),
        "parallel_tool_calls": settings.get("parallel_calls") if portable.tools else None,
    }


def written_schema(given: Schema, field: str, portable: Portable) -> Json:
    strict = given.strict
    if strict and not _can_be_strict(given.schema):
        portable.lose(f"strict for {given.name}, since OpenAI's strict schemas have no optional fields")
        strict = False
    return present(
        {"name": given.name, "description": given.description, field: given.schema, "strict": strict}
    )


def _can_be_strict(schema: Any) -> bool:
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    schema = as_dict(schema)
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or any(name not in as_list(schema.get("required")) for name in as_dict(schema.get("properties")))
    ):
        return False
    return all(map(_can_be_strict, schema.values()))
