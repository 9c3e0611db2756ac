"""Turn an imported step into a request that a provider would take."""

from collections.abc import Iterator
from typing import Any

from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.anthropic.editing import AnthropicEditor
from context_time_machine.providers.editing import WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.fork.positions import among_entries

# Anthropic's API needs a cap on the reply, which transcripts do not log.
_MAX_TOKENS = 4096

_SHARED = ("model", "tools", "tool_choice")
_PARAMETERS = {
    "chat": (
        "messages",
        "functions",
        "temperature",
        "top_p",
        "seed",
        "stop",
        "max_tokens",
        "max_completion_tokens",
        "frequency_penalty",
        "presence_penalty",
        "parallel_tool_calls",
        "response_format",
        "reasoning_effort",
    ),
    "responses": (
        "input",
        "instructions",
        "temperature",
        "top_p",
        "max_output_tokens",
        "parallel_tool_calls",
        "reasoning",
    ),
    "anthropic": ("messages", "system", "max_tokens", "stop_sequences", "thinking"),
}
_FIELDS = {
    "chat": ("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal"),
    "responses": ("type", "role", "content", "phase"),
    "anthropic": ("role", "content"),
}


def sendable(turn: Turn, request: Json) -> Json:
    """Without the log's own labels, and without whatever a simulation evicted."""
    if turn.context.log is None:
        return request
    api, dialect = turn.api, FAMILIES[turn.api].editor
    request = {name: value for name, value in request.items() if name in (*_SHARED, *_PARAMETERS[api])}
    if not request.get("tools"):
        request = {
            name: value
            for name, value in request.items()
            if name not in ("tool_choice", "parallel_tool_calls")
        }
    if turn.simulation:
        entries, first = dialect.history(request), int(dialect.system(request) is not None)
        kept = among_entries(turn.context.sent[first:], entries).values()
        request = dialect.with_history(request, [entries[index] for index in sorted(kept)])
    request |= {dialect.family.history_field: [_item(api, item) for item in dialect.items(request)]}
    if not isinstance(dialect, AnthropicEditor):
        return request
    items = [item for item in request["messages"] if as_dict(item).get("content")]
    if items and items[0].get("role") in ("system", "developer") and not request.get("system"):
        request |= {"system": items.pop(0)["content"]}
    # Its thinking was signed together with a prompt that the log may not have kept.
    return dialect.unbound({"max_tokens": _MAX_TOKENS} | request | {"messages": items})


def about_the_log(turn: Turn, request: Json) -> Iterator[str]:
    log = turn.context.log
    if log is None:
        return
    if log.omits_prompt and not request.get("tools"):
        yield "The log has no tool definitions, so the model cannot call a tool; --set tools=JSON gives them."
    if log.omits_prompt and FAMILIES[turn.api].editor.system(request) is None:
        yield "The log has no system prompt, so none is sent; --system gives one."
    if log.lacks_history:
        yield "The log lacks some of the messages that the model was given, and so does the fork."
    if turn.api == "anthropic" and any(message.thinking_tokens for message in turn.context.sent):
        yield "Earlier thinking is left out, since it is signed together with a prompt that the log may lack."
    if any(message.is_tool_result and not message.call_ids for message in turn.context.sent):
        yield "A tool result with no call id is sent as the user's message."
    if turn.simulation:
        yield "The fork starts from the simulated context, without the messages that were evicted."


def reply_entries(turn: Turn) -> list[WireMessage]:
    """The closing reply that a file counts among a turn's messages, so that it too can be restored."""
    dialect = FAMILIES[turn.api].editor
    items = dialect.reply_items(as_dict(turn.response)) if turn.context.counted_reply else []
    return dialect.entries(_item(turn.api, item) for item in items)


def _item(api: str, item: Any) -> Any:
    if "role" not in as_dict(item):
        return item
    bare = {name: value for name, value in item.items() if name in _FIELDS[api]}
    # No API has a place for a result without its call, or for a role of the log's own.
    is_known = item["role"] in (Role.SYSTEM, Role.USER, Role.ASSISTANT, "developer", "function")
    return (
        bare
        | {"content": bare.get("content") or (None if bare.get("tool_calls") else "")}
        | ({} if is_known or item.get("tool_call_id") else {"role": "user"})
    )
