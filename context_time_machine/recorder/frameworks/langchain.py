"""LangChain's tools, which are LangGraph's too."""

import json
import sys
import traceback
from functools import partial
from typing import Any, Literal

from context_time_machine.recorder.frameworks.message_ids import MessageIds
from context_time_machine.recorder.frameworks.rewiring import Invocation, Overlaid, rewired, watched

_BASE = "langchain_core.tools.base"


def _tool(method: str, own_function: str, invocation: Invocation) -> Invocation:
    tool, given = invocation.instance, invocation.argument(0, "tool_input")
    if isinstance(tool, Overlaid):
        return invocation  # A wrapper with no `__wrapped__` hid this hook, and so there is another outside.
    # The graph's state, its store and the like are not the model's doing, and differ on every run.
    arguments = tool._filter_injected_args(given) if isinstance(given, dict) else given
    injected = [given[name] for name in given if name not in arguments] if isinstance(given, dict) else []
    ids = MessageIds(injected)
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


PATCH_POINTS = (
    rewired(_BASE, "BaseTool.run", partial(_tool, "_run", "func"), "its tools"),
    rewired(_BASE, "BaseTool.arun", partial(_tool, "_arun", "coroutine"), "its tools"),
)
