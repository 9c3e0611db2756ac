"""A model call's input and output, in whichever shape a tracer logged them."""

from dataclasses import dataclass, field
from typing import Any

from context_time_machine.analysis.importers import wire
from context_time_machine.analysis.importers.messages import (
    NotAMessage,
    is_message,
    read_message,
    reply_facts,
)
from context_time_machine.analysis.importers.source import embedded
from context_time_machine.analysis.importers.usage import usage_in
from context_time_machine.providers.editing import DIALECTS
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.jsonio import Json

_LISTS = ("messages", "input", "contents", "prompts", "prompt")


@dataclass(slots=True)
class Asked:
    items: list[Json] = field(default_factory=list)
    # The rest of the request, where it was logged.
    given: Json = field(default_factory=dict)
    # False if the tracer logged nothing, or something that is not a list of messages.
    is_known: bool = False


@dataclass(slots=True)
class Answered:
    items: list[Json] = field(default_factory=list)
    # The provider's whole reply, where it was logged.
    body: Json | None = None
    usage: Usage | None = None
    finish_reason: Any = None


def read_input(logged: Any) -> Asked:
    value = embedded(logged)
    value = as_dict(value)["kwargs"] if as_dict(value).keys() == {"args", "kwargs"} else value
    if value in (None, "", [], {}):
        return Asked()
    given = {} if is_message(value) else dict(as_dict(value))
    name = next((name for name in _LISTS if given.get(name) is not None), None)
    if given and name is None:
        return Asked([{"role": "user", "content": as_text(value)}])
    listed = embedded(given.pop(name)) if name else value
    if len(as_list(listed)) == 1 and dicts(listed[0]):
        # LangChain logs a batch of one.
        listed = listed[0]
    if config := as_dict(given.get("config")):
        tools = [
            each for tool in dicts(config.get("tools")) for each in dicts(tool.get("function_declarations"))
        ]
        given |= {"system": config.get("system_instruction"), "tools": tools}
    messages = listed if isinstance(listed, list) else [listed]
    # Langfuse lists LangChain's tool definitions among the messages.
    if tools := [each["content"] for each in messages if _is_definition(each)]:
        given["tools"] = tools
    return Asked(_items([each for each in messages if not _is_definition(each)], "user"), given, True)


def read_output(logged: Any) -> Answered:
    value = embedded(logged)
    holder = as_dict(value)
    if api := wire.api_of_body(holder):
        return Answered(dicts(DIALECTS[api].reply_items(holder)), holder, usage_in(holder))
    generations = [each for group in as_list(holder.get("generations")) for each in as_list(group) or [group]]
    if generations:
        value = [each.get("message") or each.get("text") for each in dicts(generations)]
    elif holder and not is_message(holder):
        value = next((holder[name] for name in ("messages", "message", "output") if holder.get(name)), holder)
        value = holder["content"] if is_message(holder.get("content")) else value
    messages = [] if value in (None, "", [], {}) else as_list(value) or [value]
    facts = reply_facts(messages[-1]) if messages else {}
    return Answered(
        _items(messages, "assistant"),
        None,
        usage_in(facts) or usage_in(holder) or usage_in(as_dict(holder.get("llm_output"))),
        facts.get("finish_reason") or facts.get("stop_reason"),
    )


def _is_definition(message: Any) -> bool:
    content = as_dict(as_dict(message).get("content"))
    is_schema = "function" in content or {"name", "input_schema"} <= content.keys()
    return is_schema and message.get("role") == "tool" and not message.get("tool_call_id")


def _items(messages: list[Any], role: str) -> list[Json]:
    """Whatever is not a message is kept as text, since a trace cannot be mended by hand."""
    items = []
    for message in messages:
        fields = as_dict(message)
        is_bare = not is_message(message) and not isinstance(message, list)
        if is_bare and (not fields or "type" in fields):
            message = {"content": [message] if fields else as_text(message)}
        try:
            items += read_message({"role": role} | message if is_bare else message)
        except NotAMessage:
            items.append({"role": as_text(fields.get("role")).lower() or role, "content": as_text(message)})
    return items
