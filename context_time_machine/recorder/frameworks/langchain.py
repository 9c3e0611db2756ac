"""LangChain's tools, which are LangGraph's too."""

import dataclasses
import json
import sys
import traceback
from copy import copy
from functools import cached_property, partial
from typing import Any, Literal

from context_time_machine.recorder.frameworks.rewiring import Invocation, Overlaid, rewired, watched

_BASE = "langchain_core.tools.base"


def _tool(method: str, own_function: str, invocation: Invocation) -> Invocation:
    tool, given = invocation.instance, invocation.argument(0, "tool_input")
    if isinstance(tool, Overlaid):
        return invocation  # A wrapper with no `__wrapped__` hid this hook, and so there is another outside.
    # The graph's state, its store and the like are not the model's doing, and differ on every run.
    arguments = tool._filter_injected_args(given) if isinstance(given, dict) else given
    injected = [given[name] for name in given if name not in arguments] if isinstance(given, dict) else []
    ids = _MessageIds(injected)
    is_for_a_model = invocation.kwargs.get("tool_call_id") is not None

    def kept(result: Any) -> Any:
        if tool.response_format == "content_and_artifact" and isinstance(result, tuple) and len(result) == 2:
            return kept_content(result[0]), result[1]
        return kept_content(result)

    def kept_content(content: Any) -> Any:
        return ids.as_positions(_as_sent(content) if is_for_a_model else content)

    body = getattr(tool, method)
    # A subclass that has only `_run` is run in a thread by the inherited `_arun`.
    is_inherited = getattr(body, "__func__", None) is sys.modules[_BASE].BaseTool._arun
    function = getattr(tool, own_function, None) or (tool._run if is_inherited else body)
    run = watched(
        body,
        "langchain",
        tool.name,
        arguments,
        function=function,
        kept=kept,
        restored=ids.as_ids,
        reentry=_reentry,
    )
    return invocation.with_attributes(**{method: run})


def _reentry(error: BaseException | None) -> Literal["to_resume"] | None:
    """A graph that was interrupted inside the tool has left a checkpoint, which a frozen tool would not."""
    if error is None or type(error).__name__ != "GraphInterrupt":
        return None
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__))
    return "to_resume" if any(name.startswith("langgraph.pregel") for name in modules) else None


def _as_sent(content: Any) -> Any:
    """What is not JSON reaches the model as its `str()`, which a rebuilt object need not repeat."""
    try:
        json.dumps(content)
    except (TypeError, ValueError, RecursionError):
        message = sys.modules[_BASE]._format_output(content, None, "id", "name", "success")
        return content if message is content else message.content
    return content


class _MessageIds:
    """LangGraph gives each message a random id, and merges a tool's update into the state by those ids.

    So the record names a message of the state by its position, and a rerun puts its own id back.
    """

    def __init__(self, injected: list[Any]) -> None:
        """`injected` are the arguments that the graph gave the tool."""
        self._injected = injected

    def as_positions(self, result: Any) -> Any:
        return _with_ids(result, self._positions) if _is_update(result) else result

    def as_ids(self, result: Any) -> Any:
        if not _is_update(result):
            return result
        return _with_ids(result, {position: id for id, position in self._positions.items()})

    @cached_property
    def _positions(self) -> dict[str, str]:
        ids = dict.fromkeys(
            message.id for given in self._injected for message in _messages_in(given) if message.id
        )
        return {id: f"message {position} of the state" for position, id in enumerate(ids)}


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_message(value: Any) -> bool:
    return _is_a(value, "langchain_core.messages.base", "BaseMessage")


def _is_update(result: Any) -> bool:
    items = result if type(result) is list else [result]
    return any(_is_a(item, "langgraph.types", "Command") for item in items)


def _messages_in(given: Any) -> list[Any]:
    """Of a runtime, a state, or one field of a state."""
    state = given.state if hasattr(given, "tool_call_id") and hasattr(given, "state") else given
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {"": state})
    lists = (value for _, value in sorted(fields.items(), key=lambda pair: str(pair[0])))
    return [item for value in lists if isinstance(value, list) for item in value if _is_message(item)]


def _with_ids(value: Any, ids: dict[str, str]) -> Any:
    """A copy, wherever it differs."""
    if _is_message(value):
        return value.model_copy(update={"id": ids[value.id]}) if value.id in ids else value
    if type(value) in (list, tuple):
        return type(value)(_with_ids(item, ids) for item in value)
    if type(value) is dict:
        return {key: _with_ids(item, ids) for key, item in value.items()}
    if _is_a(value, "langgraph.types", "Command"):
        return dataclasses.replace(
            value, update=_with_ids(value.update, ids), goto=_with_ids(value.goto, ids)
        )
    if _is_a(value, "langgraph.types", "Send"):
        value = copy(value)
        value.arg = _with_ids(value.arg, ids)
    return value


PATCH_POINTS = (
    rewired(_BASE, "BaseTool.run", partial(_tool, "_run", "func"), "its tools"),
    rewired(_BASE, "BaseTool.arun", partial(_tool, "_arun", "coroutine"), "its tools"),
)
