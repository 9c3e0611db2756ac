"""The tools of the anthropic package's tool runner."""

import inspect

import wrapt

from context_time_machine.recorder.frameworks.rewiring import Invocation, Overlaid, rewired, watched

_FRAMEWORK = "anthropic"
_TOOLS = "anthropic.lib.tools"


def _tool(invocation: Invocation) -> Invocation:
    tool, arguments = invocation.instance, invocation.argument(0, "input")
    return invocation.as_tool(_FRAMEWORK, tool.name, arguments, function=getattr(tool, "func", None))


def _toolset_member(invocation: Invocation) -> Invocation:
    return invocation.as_tool(_FRAMEWORK, invocation.argument(1, "name"), invocation.argument(2, "input"))


def _any_tool(invocation: Invocation) -> Invocation:
    """The agent's own class of tool has a `call` of its own, which no other patch point covers."""
    tool, use = invocation.argument(0, "tool"), invocation.argument(1, "tool_use")
    if isinstance(inspect.getattr_static(tool, "call"), wrapt.FunctionWrapper):
        return invocation
    call = watched(tool.call, _FRAMEWORK, use.name, use.input)
    return invocation.with_argument(0, "tool", Overlaid(tool, call=call))


PATCH_POINTS = (
    *(
        rewired(f"{_TOOLS}._beta_functions", f"{tool}.call", _tool, "its tools")
        for tool in ("BetaFunctionTool", "BetaAsyncFunctionTool")
    ),
    *(
        rewired(f"{_TOOLS}._beta_builtin_memory_tool", f"{tool}.call", _tool, "its memories", is_recent=True)
        for tool in ("BetaAbstractMemoryTool", "BetaAsyncAbstractMemoryTool")
    ),
    *(
        rewired(
            f"{_TOOLS}._toolsets._base", f"{toolset}.call", _toolset_member, "its toolsets", is_recent=True
        )
        for toolset in ("BaseSyncToolset", "BaseAsyncToolset")
    ),
    *(
        rewired(f"{_TOOLS}._beta_runner", f"{runner}._run_tool", _any_tool)
        for runner in ("BaseSyncToolRunner", "BaseAsyncToolRunner")
    ),
)
