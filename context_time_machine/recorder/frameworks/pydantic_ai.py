"""pydantic-ai."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from types import MethodType
from typing import Any

from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.scope import get_scope
from context_time_machine.recorder.core.spans import Unwatched, guarded_span
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.frameworks.rewiring import (
    Invocation,
    Overlaid,
    agent_span,
    parsed_arguments,
    rewired,
    watched,
)

_FRAMEWORK = "pydantic-ai"
_OUTPUT = "pydantic_ai._output"
_MANAGER = "pydantic_ai.tool_manager"
# The modules whose frames stand between a hook and its caller.
_BETWEEN = ("wrapt.", attempt.__module__)
# Where the toolsets that only pass a call on keep the next one.
_INNER = {"WrapperToolset": ("wrapped", "live"), "DynamicToolset": ("_toolset",), "CombinedToolset": ()}

# The arguments as the model wrote them. Validation adds defaults, which may differ on every run.
_given: Variable[Any] = Variable("timemachine_given", default=None)


def _giving(invocation: Invocation, arguments: Any) -> Invocation:
    async def run(*args: Any, **kwargs: Any) -> Any:
        outer = _given.get()
        attempt(_given.set, arguments)
        try:
            return await invocation.function(*args, **kwargs)
        finally:
            attempt(_given.set, outer)

    return invocation._replace(function=run)


def _models_call(invocation: Invocation) -> Invocation:
    return _giving(invocation, invocation.argument(0, "validated").call.args_as_dict())


def _models_text(invocation: Invocation) -> Invocation:
    parsed = parsed_arguments(text := invocation.kwargs["text"])
    return _giving(invocation, parsed if isinstance(parsed, dict) else text)


def _watched(body: Callable[..., Any], name: str, validated: Any, function: Any) -> Callable[..., Any]:
    enclosing = get_scope().tool
    # The agent's own toolset may hand the call on to one of the framework's.
    if enclosing is not None and _FRAMEWORK in enclosing.frameworks and enclosing.name == name:
        return body
    arguments = validated if (given := _given.get()) is None else given

    async def run(*args: Any, **kwargs: Any) -> Any:
        # A toolset that this tool calls for itself is not given the model's arguments.
        attempt(_given.set, None)
        try:
            return await body(*args, **kwargs)
        finally:
            attempt(_given.set, given)

    return watched(run, _FRAMEWORK, name, arguments, function=function or body)


def _function_of(tool: Any) -> Any:
    return getattr(getattr(getattr(tool, "call_func", None), "__self__", None), "function", None)


def _function_tool(invocation: Invocation) -> Invocation:
    name, arguments = invocation.argument(0, "name"), invocation.argument(1, "tool_args")
    tool = invocation.argument(3, "tool")
    call_func = _watched(tool.call_func, name, arguments, _function_of(tool))
    return invocation.with_argument(3, "tool", Overlaid(tool, call_func=call_func))


def _dispatch(invocation: Invocation) -> Invocation:
    tool = invocation.argument(3, "tool")
    return invocation.with_argument(3, "tool", Overlaid(tool, source_toolset=_routed(tool.source_toolset)))


class _Rerouted(Overlaid):
    """Its own methods see the replaced attributes too."""

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        is_own_method = type(found) is MethodType and found.__self__ is self.__wrapped__
        return MethodType(found.__func__, self) if is_own_method else found


def _routed(toolset: Any) -> Any:
    """With any leaf of the agent's own watched. Function and MCP toolsets have their own patch points."""
    bases = [base for base in toolset.__class__.__mro__ if base.__module__.startswith("pydantic_ai.")]
    fields = next((_INNER[base.__name__] for base in bases if base.__name__ in _INNER), None)
    if fields is not None:
        inner = {field: each for field in fields if (each := getattr(toolset, field, None)) is not None}
        routed = {field: new for field, old in inner.items() if (new := _routed(old)) is not old}
        return _Rerouted(toolset, **routed) if routed else toolset
    if (
        not bases
        or next((base for base in toolset.__class__.__mro__ if "call_tool" in vars(base)), None) in bases
    ):
        return toolset

    async def call_tool(name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        watched_call = attempt(lambda: _watched(toolset.call_tool, name, tool_args, _function_of(tool)))
        return await (watched_call or toolset.call_tool)(name, tool_args, ctx, tool)

    return Overlaid(toolset, call_tool=call_tool)


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _output_function(invocation: Invocation) -> Invocation:
    # How often a stream previews its output depends on timing, so previews cannot be matched.
    if invocation.kwargs["run_context"].partial_output:
        return invocation
    schema = invocation.argument(0, "function_schema")
    call = _watched(schema.call, _name_of(schema.function), invocation.kwargs["args"], schema.function)
    return invocation.with_argument(0, "function_schema", Overlaid(schema, call=call))


def _choice(invocation: Invocation) -> Invocation:
    action = invocation.argument(0, "action")
    return invocation._replace(function=_watched(invocation.function, _name_of(action), {}, action))


def _iter_hook(wrapped: Hook, agent: Any, args: Any, kwargs: Any) -> Any:
    if kwargs.get("infer_name", True):
        # An agent with no name takes that of its caller's variable, and must not take one of ours.
        frame = sys._getframe()
        while frame.f_back and str(frame.f_back.f_globals.get("__name__")).startswith(_BETWEEN):
            frame = frame.f_back
        with suppress(AttributeError):
            agent._infer_name(frame)
            kwargs = kwargs | {"infer_name": False}
    return _named(agent.name, wrapped(*args, **kwargs))


@asynccontextmanager
async def _named(name: Any, run: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    with guarded_span(agent_span, name) or Unwatched():
        async with run as entered:
            yield entered


PATCH_POINTS = (
    rewired("pydantic_ai.toolsets.function", "FunctionToolset.call_tool", _function_tool, "its tools"),
    rewired("pydantic_ai.toolsets.combined", "CombinedToolset.call_tool", _dispatch, "its toolsets"),
    rewired(_OUTPUT, "execute_output_function", _output_function, "its output functions"),
    rewired(_OUTPUT, "execute_choice_action", _choice),
    rewired(_MANAGER, "ToolManager._raw_execute", _models_call),
    rewired(_MANAGER, "ToolManager.execute_output_tool_call", _models_call),
    *(rewired(module, "run_output_with_hooks", _models_text) for module in (_OUTPUT, "pydantic_ai.result")),
    PatchPoint("pydantic_ai", "Agent", "iter", lambda _: _iter_hook),
)
