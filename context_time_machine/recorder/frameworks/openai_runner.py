"""The functions of the openai package's Responses tool runner."""

from context_time_machine.recorder.frameworks.rewiring import (
    Invocation,
    Overlaid,
    parsed_arguments,
    rewired,
    watched,
)
from context_time_machine.recorder.seams import report_escape

_MODULE = "openai.lib.responses_tool_runner"
_RUNNERS = ("ResponsesToolRunner", "AsyncResponsesToolRunner")


def _function(invocation: Invocation) -> Invocation:
    item, functions = invocation.argument(1, "item"), invocation.instance._functions
    function = functions[item.name]
    execute = watched(function.execute, "openai", item.name, parsed_arguments(item.arguments))
    return invocation.with_attributes(_functions=functions | {item.name: Overlaid(function, execute=execute)})


def _run(invocation: Invocation) -> Invocation:
    if invocation.instance.browser is not None or invocation.instance.computer is not None:
        report_escape(
            "the Responses tool runner drives its browser and computer itself",
            "their actions",
            "fork with --direct",
        )
    return invocation


SEAMS = (
    *(rewired(_MODULE, f"{runner}._execute_function", _function, "its functions") for runner in _RUNNERS),
    *(rewired(_MODULE, f"{runner}.iterate", _run) for runner in _RUNNERS),
)
