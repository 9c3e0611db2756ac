"""LangGraph gives each message a random id, and merges a tool's update into the state by those ids.

So the record names a message of the state by its position, and a rerun puts its own id back.
"""

import dataclasses
import sys
from copy import copy
from functools import cached_property
from typing import Any


class MessageIds:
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
        ids = dict.fromkeys(each.id for given in self._injected for each in _messages_in(given) if each.id)
        return {id: f"message {position} of the state" for position, id in enumerate(ids)}


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_message(value: Any) -> bool:
    return _is_a(value, "langchain_core.messages.base", "BaseMessage")


def _is_update(result: Any) -> bool:
    items = result if type(result) is list else [result]
    return any(_is_a(each, "langgraph.types", "Command") for each in items)


def _messages_in(given: Any) -> list[Any]:
    """Of a runtime, a state, or one field of a state."""
    state = given.state if hasattr(given, "tool_call_id") and hasattr(given, "state") else given
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {"": state})
    lists = (value for _, value in sorted(fields.items(), key=lambda pair: str(pair[0])))
    return [each for value in lists if isinstance(value, list) for each in value if _is_message(each)]


def _with_ids(value: Any, ids: dict[str, str]) -> Any:
    """A copy, wherever it differs."""
    if _is_message(value):
        return value.model_copy(update={"id": ids[value.id]}) if value.id in ids else value
    if type(value) in (list, tuple):
        return type(value)(_with_ids(each, ids) for each in value)
    if type(value) is dict:
        return {key: _with_ids(each, ids) for key, each in value.items()}
    if _is_a(value, "langgraph.types", "Command"):
        return dataclasses.replace(
            value, update=_with_ids(value.update, ids), goto=_with_ids(value.goto, ids)
        )
    if _is_a(value, "langgraph.types", "Send"):
        value = copy(value)
        value.arg = _with_ids(value.arg, ids)
    return value
