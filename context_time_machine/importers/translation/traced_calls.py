"""A model call's input and output, in whichever shape a tracer logged them."""

import re
from dataclasses import dataclass, field
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.messages import (
    ROLES,
    NotAMessage,
    is_message,
    is_responses_item,
    read_message,
    reply_facts,
    role_named,
)
from context_time_machine.importers.translation.misreads import misread_in
from context_time_machine.importers.translation.tool_uses import OpenCalls
from context_time_machine.importers.translation.usage import billed_as, usage_in
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_LISTS = ("messages", "input", "contents", "prompts", "prompt")
# Messages that did not parse: JSON that a limit on its length has cut, or Python's own spelling of them.
_CUT_MESSAGES = re.compile(
    r"""[\[\s]+(\{\s*["'](role|parts|content|lc)["']|\w*(Message|Content)\w*\()"""
    r"""|\{\s*["'](messages|model|role|contents)["']"""
)
_NOTHING = ("null", "None", "undefined")
# What tracers log in place of text that they were told to hide, or found too long.
_PLACEHOLDERS = frozenset(
    {"__REDACTED__", "[REDACTED]", "<elided>", "redacted-by-litellm", "[Filtered]"}
    | {"<truncated due to size exceeding limit>", "<fully masked due to failed mask function>"}
)
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_BLOCKS = ("text", "thinking", "tool_use", "tool-call", "reasoning")
_MESSAGE_FIELDS = frozenset({"content", "parts", "tool_calls", "function_call", "refusal"})
_REPLY_FIELDS = _MESSAGE_FIELDS | {"additional_kwargs", "finish_reason", "usage", "usage_metadata", "audio"}


@dataclass(slots=True)
class TracedInput:
    items: list[Json] = field(default_factory=list)
    # The rest of the request, where it was logged.
    given: Json = field(default_factory=dict)
    # False if the tracer logged nothing, or something that is not a list of messages.
    is_known: bool = False
    has_roles: bool = False
    # The tracer may have left the text out of the messages that call a tool.
    may_lack_text: bool = False
    # Not all of it is as it was logged.
    is_rebuilt: bool = False
    # What was not understood in a message, which is then kept as the text of its JSON.
    problem: str | None = None


@dataclass(slots=True)
class Answered:
    items: list[Json] = field(default_factory=list)
    # The provider's whole reply, where it was logged.
    body: Json | None = None
    usage: Usage | None = None
    finish_reason: Any = None
    problem: str | None = None
    # The one that answered, which after a fallback is not the one that was asked.
    model: Any = None


def usage_of(answered: Answered, asked_model: Any) -> Usage | None:
    return billed_as(answered.usage, model=answered.model if answered.model != asked_model else None)


def read_input(logged: Any) -> TracedInput:
    value = embedded(logged)
    if as_dict(value).keys() == {"args", "kwargs"}:
        value = value["kwargs"] or value
    if value in _EMPTY or value in _NOTHING:
        return TracedInput()
    if isinstance(value, str) and _CUT_MESSAGES.match(value):
        return TracedInput([{"role": "user", "content": value}])
    given = {} if _is_message(value) else dict(as_dict(value))
    name = next((name for name in _LISTS if given.get(name) is not None), None)
    listed = embedded(given.pop(name)) if name else value
    if len(as_list(listed)) == 1 and dicts(listed[0]):
        # LangChain logs a batch of one.
        listed = listed[0]
    messages = listed if isinstance(listed, list) else [listed]
    has_roles = any(map(_is_message, messages))
    if not has_roles and isinstance(value, dict) and not (name and (not given or "model" in given)):
        # A function's own arguments, from which it made a prompt that was not logged.
        return TracedInput([{"role": "user", "content": as_text(value)}])
    if not has_roles and name is None and dicts(value):
        # They may be messages, in a spelling that is not known.
        return TracedInput(
            [{"role": "user", "content": as_text(logged)}], problem="has no `role` and `content`"
        )
    if not has_roles and name is None:
        messages = [value if isinstance(value, str) else as_text(logged)]
    if config := as_dict(given.get("config")):
        system = config.get("system_instruction") or config.get("systemInstruction")
        given |= {"system": system, "tools": config.get("tools")}
    # Langfuse lists LangChain's tool definitions among the messages.
    if tools := [message["content"] for message in messages if _is_definition(message)]:
        given["tools"] = tools
    items, problem = _items(
        [_as_result(message) for message in messages if not _is_definition(message)], "user"
    )
    prompts = [item for item in items if item.get("role") in ("system", "user")]
    continues = given.get("previous_response_id") or given.get("conversation")
    if not (items or continues) or (prompts and all(map(_is_withheld, prompts))):
        return TracedInput(given=given)
    is_known = not problem and not any(
        _is_withheld(item) for item in items if item.get("role") != "assistant"
    )
    items = list(map(OpenCalls().linked, _with_call_ids(items)))
    return TracedInput(items, given, is_known, has_roles, problem=problem)


def read_output(logged: Any) -> Answered:
    value = embedded(logged)
    holder = as_dict(value)
    if api := wire.api_of_body(holder):
        return Answered(
            dicts(FAMILIES[api].editor.reply_items(holder)),
            holder,
            usage_in(holder),
            model=holder.get("model"),
        )
    # A reply in JSON may have any fields, and is kept whole unless it is plainly a message.
    messages = (
        [] if value in _EMPTY else _replies(value) or [value if isinstance(value, str) else as_text(logged)]
    )
    facts = holder | reply_facts(messages[-1]) if messages else {}
    items, problem = _items(messages, "assistant")
    return Answered(
        [item for item in items if not _is_withheld(item)],
        None,
        usage_in(facts) or usage_in(holder) or usage_in(as_dict(holder.get("llm_output"))),
        facts.get("finish_reason") or facts.get("stop_reason"),
        problem,
        _answering_model(messages, holder),
    )


def _answering_model(messages: list[Any], holder: Json) -> Any:
    """LangChain keeps it beside the reply. A `model` within a reply that is JSON would be what was said."""
    about = as_dict(reply_facts(messages[-1]).get("response_metadata")) if messages else {}
    about = as_dict(holder.get("llm_output") or holder.get("llmOutput")) | about
    return about.get("model_name") or about.get("model")


def _replies(value: Any) -> list[Any]:
    holder, listed = as_dict(value), as_list(value) or [value]
    if generations := dicts(
        [
            generation
            for group in as_list(holder.get("generations"))
            for generation in as_list(group) or [group]
        ]
    ):
        return [generation.get("message") or generation.get("text") for generation in generations]
    if all(map(_is_message, listed)):
        return listed
    if all(as_dict(item).get("type") in _BLOCKS for item in listed):
        return [{"role": "assistant", "content": listed}]
    if all("toolName" in as_dict(item) for item in listed):
        return [{"role": "assistant", "content": None, "tool_calls": listed}]
    if holder.keys() <= _REPLY_FIELDS and holder.keys() & {"content", "tool_calls"}:
        return (
            _replies(holder["content"])
            if _is_message(holder.get("content"))
            else [{"role": "assistant"} | holder]
        )
    inner = [holder.get(name) for name in ("messages", "message", "output", "content")]
    inner.append(as_dict(holder.get("output")).get("message"))
    inner.append([candidate.get("content") for candidate in dicts(holder.get("candidates"))])
    for items in (as_list(value) or [value] for value in inner):
        if all(map(_is_message, items)):
            return items
    return [holder["output"]] if holder.keys() == {"output"} and isinstance(holder["output"], str) else []


def _is_message(value: Any) -> bool:
    """Stricter than for a transcript, since the data that a model is given may have a `role` too."""
    fields = as_dict(value)
    if ("role" in fields or "parts" in fields) and not is_responses_item(fields):
        return bool(fields.keys() & _MESSAGE_FIELDS) or fields.keys() == {"role"}
    return is_message(value) or (
        len(as_list(value)) == 2 and value[0] in ("system", "user", "human", "ai", "assistant")
    )


def _is_definition(message: Any) -> bool:
    content = as_dict(as_dict(message).get("content"))
    is_schema = "function" in content or {"name", "input_schema"} <= content.keys()
    return is_schema and message.get("role") == "tool" and not message.get("tool_call_id")


def _as_result(message: Any) -> Any:
    """Langfuse's LangChain.js handler gives a tool's result the tool's name for a role, or no role."""
    fields = as_dict(message)
    is_spelled_so = fields.keys() - {"role"} == {"content", "additional_kwargs"}
    if is_spelled_so and not (fields.get("role") and role_named(fields["role"]) in ROLES):
        return {"role": "tool", "name": fields.get("role"), "content": fields["content"]}
    return message


def _is_withheld(item: Json) -> bool:
    """A tracer that may not capture content still logs that there was a message."""
    content = item.get("content")
    if (
        "content" not in item
        or is_responses_item(item)
        or item.keys()
        & {
            "tool_calls",
            "function_call",
            "refusal",
            "audio",
            "reasoning_content",
        }
    ):
        return False
    if isinstance(content, list):
        return any(block == {"type": "text"} or flatten(block) in _PLACEHOLDERS for block in content)
    return (content is None and item["role"] != "tool") or (
        isinstance(content, str) and content in _PLACEHOLDERS
    )


def _items(messages: list[Any], role: str) -> tuple[list[Json], str | None]:
    """Whatever is not understood is kept as text, since a trace cannot be mended by hand."""
    items, first_problem = [], None
    for message in messages:
        if not _is_message(message):
            items += read_message({"role": role, "content": as_text(message)})
            if isinstance(message, dict):
                first_problem = first_problem or "has no `role` and `content`"
            continue
        lacks_role = isinstance(message, dict) and not is_message(message)
        try:
            read = read_message({"role": role} | message if lacks_role else message)
            shown = (item for item in read if not (item.get("content") and _is_withheld(item)))
            problem = next(filter(None, map(misread_in, shown)), None)
        except NotAMessage as error:
            read, problem = [], str(error).partition(";")[0]
        if problem:
            read = [{"role": read[-1].get("role", role) if read else role, "content": as_text(message)}]
        items += read
        first_problem = first_problem or problem
    return items, first_problem


def _with_call_ids(items: list[Json]) -> list[Json]:
    """OpenTelemetry's events name the call that a result answers in `id`."""
    asked = {as_text(call.get("id")) for item in items for call in dicts(item.get("tool_calls"))}
    return [
        {"tool_call_id": item["id"]} | item
        if item.get("role") == "tool" and item.get("id") and as_text(item["id"]) in asked
        else item
        for item in items
    ]
