"""pydantic-ai."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from context_time_machine.recorder.frameworks.naming import agent_span
from context_time_machine.recorder.frameworks.rewiring import Invocation, Overlaid, rewired, watched
from context_time_machine.recorder.seams import Hook, Seam


def _tool(invocation: Invocation) -> Invocation:
    name, arguments = invocation.argument(0, "name"), invocation.argument(1, "tool_args")
    tool = invocation.argument(3, "tool")
    function = getattr(getattr(tool.call_func, "__self__", None), "function", None)
    call_func = watched(tool.call_func, "pydantic-ai", name, arguments, function=function)
    return invocation.with_argument(3, "tool", Overlaid(tool, call_func=call_func))


def _iter_hook(wrapped: Hook, agent: Any, args: Any, kwargs: Any) -> Any:
    if kwargs.get("infer_name", True):
        # An agent with no name takes that of its caller's variable, and must not take one of ours.
        frame = sys._getframe()
        while frame.f_back and str(frame.f_back.f_globals.get("__name__")).startswith("wrapt."):
            frame = frame.f_back
        with suppress(AttributeError):
            agent._infer_name(frame)
            kwargs = kwargs | {"infer_name": False}
    return _named(agent.name, wrapped(*args, **kwargs))


@asynccontextmanager
async def _named(name: Any, run: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    with agent_span(name):
        async with run as entered:
            yield entered


SEAMS = (
    rewired("pydantic_ai.toolsets.function", "FunctionToolset.call_tool", _tool, "its tools"),
    Seam("pydantic_ai", "Agent", "iter", lambda _: _iter_hook),
)
