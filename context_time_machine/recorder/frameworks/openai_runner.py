"""The openai package's Responses tool runner."""

from context_time_machine.recorder.frameworks.rewiring import (
    Invocation,
    Overlaid,
    computer_actions,
    parsed_arguments,
    rewired,
    watched,
)

_FRAMEWORK = "openai"


def _function(invocation: Invocation) -> Invocation:
    item, functions = invocation.argument(1, "item"), invocation.instance._functions
    function = functions[item.name]
    execute = watched(function.execute, _FRAMEWORK, item.name, parsed_arguments(item.arguments))
    return invocation.with_attributes(_functions=functions | {item.name: Overlaid(function, execute=execute)})


def _computer(invocation: Invocation) -> Invocation:
    return invocation.as_tool(_FRAMEWORK, "computer", computer_actions(invocation.argument(0, "call")))


def _browser(invocation: Invocation) -> Invocation:
    call = invocation.argument(0, "call")
    return invocation.as_tool(_FRAMEWORK, call.name, parsed_arguments(call.arguments))


PATCH_POINTS = tuple(
    rewired(f"openai.lib.{module}", f"{kind}{name}", rewire, guards, is_recent=is_recent)
    for module, name, rewire, guards, is_recent in (
        ("responses_tool_runner", "ResponsesToolRunner._execute_function", _function, "its functions", False),
        ("computer", "ComputerToolset.execute", _computer, "its actions", True),
        ("browser", "BrowserToolset._execute", _browser, "its actions", True),
    )
    for kind in ("", "Async")
)
