"""The OpenAI Agents SDK."""

import sys
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.frameworks import agents_sessions
from context_time_machine.recorder.frameworks.rewiring import (
    Invocation,
    Overlaid,
    Reentry,
    as_agent,
    computer_actions,
    parsed_arguments,
    plain_field,
    rewired,
    watched,
)
from context_time_machine.recorder.tools import Printed
from context_time_machine.recorder.tools.decorator import begin_run, is_always_live
from context_time_machine.records.values.encoder import is_kept_whole
from context_time_machine.records.values.own_objects import is_agents_own

_FRAMEWORK = "openai-agents"
_ACTIONS = "agents.run_internal.tool_actions"
_EDITS = ("create_file", "update_file", "delete_file")


# Rebuilt results, by their `id()`. Each is held so that its id cannot be reused.
_rebuilt: BoundedDict[int, Printed] = BoundedDict(1024)


def _kept(result: Any) -> Any:
    """The model is sent `str(result)`, and must be sent the same on a rerun."""
    if type(result) is str:
        return result
    text = str(result)
    return result if " at 0x" not in text and is_kept_whole(result) else _printed(result, text)


def _printed(result: Any, text: str) -> Printed | str:
    """A library's own object, such as a lock, is only ever text."""
    may_be_rebuilt = (
        is_agents_own(type(result)) or is_kept_whole(result) or type(result) in (list, tuple, dict)
    )
    return Printed(result, text) if may_be_rebuilt else text


def _kept_as_text(result: Any) -> Any:
    return kept.text if isinstance(kept := _kept(result), Printed) else kept


def _restored(kept: Any) -> Any:
    return _rebuilt.put(id(kept.value), kept).value if isinstance(kept, Printed) else kept


def _as_recorded(output: Any) -> Any:
    return printed.text if (printed := _rebuilt.get(id(output))) else output


def _output_for_the_model(invocation: Invocation) -> Invocation:
    return invocation.with_argument(0, "output", _as_recorded(invocation.argument(0, "output")))


def _with_recorded_output(outcome: Any) -> Any:
    output = _as_recorded(outcome.final_output)
    return outcome if output is outcome.final_output else replace(outcome, final_output=output)


def _final_output(invocation: Invocation) -> Invocation:
    """An agent that stops at a tool answers with the `str()` of its result, unless it has a type."""

    async def check(*args: Any, **kwargs: Any) -> Any:
        outcome = await invocation.function(*args, **kwargs)
        return attempt(_with_recorded_output, outcome) or outcome

    is_text = invocation.argument(0, "agent").output_type in (None, str)
    return invocation._replace(function=check) if _rebuilt and is_text else invocation


def _reentry(context: Any) -> Reentry:
    """The SDK keeps a sub-agent that awaits approval on the side, and not in the tool's result."""

    def is_waiting() -> bool:
        state = sys.modules["agents.agent_tool_state"]
        scope = state.get_agent_tool_state_scope(context)
        return state.peek_agent_tool_run_result(context.tool_call, scope_id=scope) is not None

    was_waiting = False
    with suppress(AttributeError, LookupError, TypeError):
        was_waiting = is_waiting()
    return lambda error: "always" if was_waiting or is_waiting() else None


def _function_tool(invocation: Invocation) -> Invocation:
    tool, arguments = invocation.kwargs["function_tool"], parsed_arguments(invocation.kwargs["arguments"])
    watch = partial(
        watched, framework=_FRAMEWORK, name=tool.name, arguments=arguments, kept=_kept, restored=_restored
    )
    if getattr(tool, "_is_agent_tool", False):
        watch = partial(watch, reentry=_reentry(invocation.kwargs["context"]))
    invoker = tool.on_invoke_tool
    if hasattr(invoker, "_invoke_tool_impl"):
        # Inside the SDK's handler of failures, so that a tool's exception is recorded as one.
        invoker = copy(invoker)
        function = getattr(tool, "__wrapped__", None)
        invoker._invoke_tool_impl = watch(invoker._invoke_tool_impl, function=function)
    else:
        invoker = watch(invoker)
    overlaid = Overlaid(tool, on_invoke_tool=invoker)
    return invocation._replace(kwargs=invocation.kwargs | {"function_tool": overlaid})


def _with_tool(invocation: Invocation, field: str, **replaced: Any) -> Invocation:
    call = invocation.kwargs["call"]
    overlaid = Overlaid(call, **{field: Overlaid(getattr(call, field), **replaced)})
    return invocation._replace(kwargs=invocation.kwargs | {"call": overlaid})


def _shell(field: str, invocation: Invocation) -> Invocation:
    call = invocation.kwargs["call"]
    tool = getattr(call, field)
    if tool.executor is None:
        return invocation
    executor = watched(tool.executor, _FRAMEWORK, tool.name, plain_field(call.tool_call, "action"))
    return _with_tool(invocation, field, executor=executor)


def _custom_tool(invocation: Invocation) -> Invocation:
    call = invocation.kwargs["call"]
    tool = call.custom_tool
    text = plain_field(call.tool_call, "input")
    invoke = watched(tool.on_invoke_tool, _FRAMEWORK, tool.name, text, kept=_kept_as_text)
    return _with_tool(invocation, "custom_tool", on_invoke_tool=invoke)


def _apply_patch(invocation: Invocation) -> Invocation:
    tool = invocation.kwargs["call"].apply_patch_tool

    def watch(edit: Any) -> Any:
        # One call may hold several operations, so each is described as it comes.
        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            operation = {name: getattr(args[0], name, None) for name in ("type", "path", "diff")}
            return begin_run(
                ToolInvocation(tool.name, operation, None, edit, is_always_live(edit), _FRAMEWORK)
            )

        return wrap(edit, begin, "a tool's hook")

    edits = {name: watch(getattr(tool.editor, name)) for name in _EDITS if hasattr(tool.editor, name)}
    return _with_tool(invocation, "apply_patch_tool", editor=Overlaid(tool.editor, **edits))


def _computer(invocation: Invocation) -> Invocation:
    return invocation.as_tool(_FRAMEWORK, "computer", computer_actions(invocation.argument(1, "tool_call")))


def _turn(invocation: Invocation) -> Invocation:
    return as_agent(invocation, invocation.argument(1, "bindings").public_agent.name)


PATCH_POINTS = (
    # As it is bound where the runner calls it, which is not through the public `invoke_function_tool`.
    rewired(
        "agents.run_internal.tool_execution",
        "_invoke_function_tool_with_metadata",
        _function_tool,
        "its function tools",
    ),
    rewired(_ACTIONS, "LocalShellAction.execute", partial(_shell, "local_shell_tool"), "its shell tools"),
    rewired(_ACTIONS, "ShellAction.execute", partial(_shell, "shell_tool"), "its shell tools"),
    rewired(_ACTIONS, "CustomToolAction.execute", _custom_tool, "its custom tools"),
    rewired(_ACTIONS, "ApplyPatchAction.execute", _apply_patch, "its patches"),
    rewired(_ACTIONS, "ComputerAction._execute_action_and_capture", _computer, "its computer actions"),
    rewired("agents.items", "ItemHelpers._convert_tool_output", _output_for_the_model),
    rewired("agents.run_internal.turn_resolution", "check_for_final_output_from_tools", _final_output),
    rewired("agents.run", "run_single_turn", _turn),
    rewired("agents.run_internal.run_loop", "run_single_turn_streamed", _turn),
    *agents_sessions.PATCH_POINTS,
)
