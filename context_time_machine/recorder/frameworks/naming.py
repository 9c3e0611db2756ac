"""Give the calls that a framework's agent makes that agent's name."""

from collections.abc import Callable
from typing import Any

from context_time_machine.recorder.core.scope import FrameworkName, Span, get_scope
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.frameworks.rewiring import Invocation


def agent_span(name: Any) -> Span:
    """A name from `tm.agent` wins. The agent's tools are its own, even if it is itself a tool."""
    scope = get_scope()._replace(tool=None)
    may_name = scope.agent is None or isinstance(scope.agent, FrameworkName)
    is_name = isinstance(name, str) and name
    return Span(scope._replace(agent=FrameworkName(name)) if may_name and is_name else scope)


def as_agent(invocation: Invocation, name: Any) -> Invocation:
    named: Callable[..., Any] = wrap(invocation.function, lambda *_: agent_span(name), "an agent's hook")
    return invocation._replace(function=named)
