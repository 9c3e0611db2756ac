"""Put a watched tool in the place of a framework's own, for one call, without changing the agent's objects.

The framework's own code still runs around the tool, on a rerun too: its callbacks, traces and error handling.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, Literal, NamedTuple

import wrapt

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint, report_escaping_call
from context_time_machine.recorder.core.scope import FrameworkName, Span, get_scope
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.core.tool_calls import ToolInvocation, unchanged
from context_time_machine.recorder.tools.decorator import RecordedRun, begin_run, is_always_live


class Overlaid(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """An object with some of its attributes replaced."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        super().__init__(original)
        self._self_replaced = replaced

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith(("_self_", "__")) and name in self._self_replaced:
            return self._self_replaced[name]
        return super().__getattribute__(name)


class Invocation(NamedTuple):
    """A call of the function at a patch point."""

    function: Callable[..., Any]
    instance: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # As it is in its class or module.
    unbound: Any

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs[name]

    def with_argument(self, position: int, name: str, value: Any) -> "Invocation":
        if position < len(self.args):
            return self._replace(args=(*self.args[:position], value, *self.args[position + 1 :]))
        return self._replace(kwargs=self.kwargs | {name: value})

    def with_attributes(self, **replaced: Any) -> "Invocation":
        overlaid = Overlaid(self.instance, **replaced)
        return self._replace(function=self.unbound.__get__(overlaid, type(self.instance)))

    def as_tool(self, framework: str, name: str, arguments: Any, **options: Any) -> "Invocation":
        """For a patch point that does nothing but run the tool. `options` are those of `watched`."""
        return self._replace(function=watched(self.function, framework, name, arguments, **options))


Rewire = Callable[[Invocation], Invocation]
# Given a tool's exception or None, says when a player must enter the tool and not freeze it.
Reentry = Callable[[BaseException | None], Literal["always", "to_resume"] | None]


def rewired(
    module: str, name: str, rewire: Rewire, guards: str = "", *, is_recent: bool = False
) -> PatchPoint:
    """`name` is that of a function, or Class.method."""
    owner, _, method = name.rpartition(".")

    def rewire_if_known(invocation: Invocation) -> Invocation:
        try:
            return rewire(invocation)
        except (AttributeError, LookupError, TypeError):
            if guards:
                report_escaping_call(f"this version of {module} has changed {name}", guards)
            return invocation

    def make_hook(loaded: ModuleType) -> Hook:
        unbound = vars(getattr(loaded, owner) if owner else loaded)[method]

        def hook(wrapped: Hook, instance: Any, args: Any, kwargs: Any) -> Any:
            invocation = Invocation(wrapped, instance, args, kwargs, unbound)
            invocation = attempt(rewire_if_known, invocation) or invocation
            return invocation.function(*invocation.args, **invocation.kwargs)

        return hook

    return PatchPoint(module, owner, method, make_hook, guards, is_recent, guards_itself=True)


def watched(
    body: Callable[..., Any],
    framework: str,
    name: str,
    arguments: Any,
    *,
    function: Any = None,
    kept: Callable[[Any], Any] = unchanged,
    restored: Callable[[Any], Any] = unchanged,
    is_protocol: bool = False,
    reentry: Reentry | None = None,
) -> Callable[..., Any]:
    """`body` does the tool's work. `function` is the agent's own, if `body` is the framework's way to it."""
    function = function if callable(function) else body
    is_named = isinstance(arguments, dict) and all(isinstance(argument, str) for argument in arguments)
    named: Json = dict(arguments) if is_named else {"input": arguments}
    is_live = is_always_live(function)
    call = ToolInvocation(name, named, None, function, is_live, framework, kept, restored, is_protocol)
    if reentry is None:
        return wrap(body, lambda args, kwargs: begin_run(call), "a tool's hook")
    run: Span | None = None

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        nonlocal run
        run = begin_run(call)
        return run

    def begin_inside(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        return _NotingReentry(run, reentry) if isinstance(run, RecordedRun) else None

    return wrap(wrap(body, begin_inside, "a tool's hook"), begin, "a tool's hook")


class _NotingReentry(Span):
    def __init__(self, run: RecordedRun, reentry: Reentry) -> None:
        super().__init__(get_scope())
        self._run = run
        self._reentry = reentry

    def returned(self, value: Any) -> None:
        self._note(None)

    def raised(self, error: BaseException) -> None:
        self._note(error)

    def _note(self, error: BaseException | None) -> None:
        with suppress(AttributeError, LookupError, TypeError):
            if when := self._reentry(error):
                self._run.note({"enter": when})


def agent_span(name: Any) -> Span:
    """A name from `tm.agent` wins. The agent's tools are its own, even if it is itself a tool."""
    scope = get_scope()._replace(tool=None)
    may_name = scope.agent is None or isinstance(scope.agent, FrameworkName)
    is_name = isinstance(name, str) and name
    return Span(scope._replace(agent=FrameworkName(name)) if may_name and is_name else scope)


def as_agent(invocation: Invocation, name: Any) -> Invocation:
    named: Callable[..., Any] = wrap(invocation.function, lambda *_: agent_span(name), "an agent's hook")
    return invocation._replace(function=named)


def plain_field(item: Any, name: str) -> Any:
    """Of an item in a reply, which may be a dict or one of an SDK's models."""
    return _plain(item.get(name) if isinstance(item, dict) else getattr(item, name, None))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.model_dump(exclude_none=True, warnings=False) if hasattr(value, "model_dump") else value


def computer_actions(call: Any) -> Json:
    return {"actions": plain_field(call, "actions") or [plain_field(call, "action")]}


def parsed_arguments(text: str) -> Any:
    """As the model wrote them, which need not be JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text or "{}")
    return text
