"""`@tm.tool`: record a function's arguments, result, exception and duration."""

import inspect
import time
import weakref
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple, TypeVar, overload

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.active import (
    active,
    playback_scope,
    recording_scope,
    report_unattributed_call,
)
from context_time_machine.recorder.core.callers import caller
from context_time_machine.recorder.core.recording import Recording, outcome_of
from context_time_machine.recorder.core.scope import Kind, Scope, Span, get_scope
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.core.tool_calls import (
    PLAIN,
    Enclosing,
    HeldResults,
    ToolInvocation,
    layers_of,
)
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.values.encoder import (
    encode_arguments,
    encode_error,
    encode_value,
    is_kept_whole,
)

F = TypeVar("F", bound=Callable[..., Any])

OnRerun = Literal["frozen", "live"]


class _Declaration(NamedTuple):
    name: str
    rerun: OnRerun


_wrappers: weakref.WeakKeyDictionary[Any, _Declaration] = weakref.WeakKeyDictionary()


@overload
def tool(function: F, /, *, name: str | None = None, rerun: OnRerun = "frozen") -> F: ...
@overload
def tool(*, name: str | None = None, rerun: OnRerun = "frozen") -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, name: str | None = None, rerun: OnRerun = "frozen"
) -> F | Callable[[F], F]:
    """Record each call of a function, method, coroutine or generator, as `name` if that is given.

    A rerun gives the recorded result without running it, unless `rerun` is "live".
    """
    if rerun not in ("frozen", "live"):
        raise TypeError(f'tool()\'s rerun must be "frozen" or "live", not {rerun!r}')

    def decorate(function: F) -> F:
        recorder = _Tool(function, name, rerun == "live")
        wrapped = wrap(function, recorder.begin, "@tool")
        _wrappers[getattr(wrapped, "__func__", wrapped)] = _Declaration(recorder.name, rerun)
        return wrapped

    return decorate if function is None else decorate(function)


def is_tool(function: Any) -> bool:
    return inspect.isfunction(plain := getattr(function, "__func__", function)) and plain in _wrappers


def is_always_live(function: Any) -> bool:
    """Whether `@tm.tool(rerun="live")` is among its decorators."""
    return any(declaration.rerun == "live" for declaration in _declarations(function))


def recorded_name(function: Any) -> str | None:
    """The name that a `@tm.tool` among its decorators records it under."""
    return next((declaration.name for declaration in _declarations(function)), None)


def _declarations(function: Any) -> list[_Declaration]:
    return [
        _wrappers[layer] for layer in layers_of(function) if inspect.isfunction(layer) and layer in _wrappers
    ]


def begin_run(call: ToolInvocation) -> Span | None:
    outer = get_scope()
    if outer.tool is not None and outer.tool.is_also(call):
        return Span(
            outer._replace(tool=outer.tool._replace(frameworks=outer.tool.frameworks | {call.framework}))
        )
    if active.remembered_players and (playing := playback_scope()):
        span = playing[0].begin_tool(call, playing[1])
        if span and not isinstance(span, RecordedRun):
            span.scope = span.scope._replace(tool=_enclosing(call, outer))
        return span
    scope = outer if outer.recording is not None and not outer.recording.closed else recording_scope()
    if scope.recording is not None:
        return RecordedRun(call, scope.recording, scope)
    if not call.is_protocol:
        report_unattributed_call("a tool call", is_model_call=False)
    return None


def _enclosing(call: ToolInvocation, outer: Scope) -> Enclosing:
    around = outer.tool.holding if outer.tool else None
    holding = HeldResults(around, is_for_real=call.is_always_live or call.is_protocol)
    frameworks = frozenset([call.framework])
    return Enclosing(call.name, call.function, call.is_always_live, call.is_protocol, frameworks, holding)


class _Tool:
    def __init__(self, function: Any, name: str | None, is_always_live: bool) -> None:
        plain = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.name: str = name or getattr(plain, "__name__", type(plain).__name__)
        self._function = plain
        self._is_always_live = is_always_live
        try:
            parameters = list(inspect.signature(plain).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [
            parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        self._rest = next(
            (parameter.name for parameter in parameters if parameter.kind == parameter.VAR_POSITIONAL), "args"
        )
        self._skipped = 1 if self._positional[:1] in (["self"], ["cls"]) else 0

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        if not (active.recordings or active.remembered_players):
            return None
        arguments = kwargs.copy()
        if args:
            named = dict(zip(self._positional[self._skipped :], args[self._skipped :], strict=False))
            if len(args) > len(self._positional):
                named[self._rest] = args[len(self._positional) :]
            arguments = named | kwargs
        owner = None
        if self._skipped and args:
            owner = (args[0] if isinstance(args[0], type) else type(args[0])).__name__
        return begin_run(ToolInvocation(self.name, arguments, owner, self._function, self._is_always_live))


class RecordedRun(Span):
    """Values are encoded at once, before the agent can change them, and no reference is kept."""

    def __init__(
        self, call: ToolInvocation, recording: Recording, scope: Scope, number: int | None = None
    ) -> None:
        self._recording = recording
        self._call = number or recording.next_call()
        self._notes: Json = {}
        self._kept = call.kept
        self._is_plain = call.answer is not None
        enclosing = _enclosing(call, scope)
        self._holding = enclosing.holding
        self.scope = scope.inside_tool(self._call, enclosing)
        # Not `recording.guard`, here or below: a plain `try` costs nothing.
        try:
            if recording.open_calls:
                recording.checkpoint_open_calls(caller())
            event = {"type": "tool_start", "time": time.time(), "call": self._call, "name": call.name}
            event |= scope.labels()
            if call.owner:
                event["owner"] = call.owner
            if call.is_always_live:
                event["live"] = True
                if scope.tool and PLAIN in scope.tool.frameworks:
                    scope.tool.holding.release()
            if call.answer:
                event |= {"answers": call.answer.reply.number, "index": call.answer.place}
            else:
                recording.steps.declared_tools.add(call.name.encode(errors="replace"))
                if call.framework:
                    event["framework"] = call.framework
            if call.is_protocol:
                event["protocol"] = True
            if lane := recording.lane(caller()):
                event["lane"] = lane
            self._write(event, {"arguments": encode_arguments(call.arguments, recording.redactor)})
        except Exception as error:
            recording.mark_gap(error)
        self._started = time.perf_counter()

    def deferred(self, kind: Kind) -> None:
        self._notes["returns"] = kind

    def note(self, fields: Json) -> None:
        """For its `tool_end`."""
        self._notes |= fields
        if "enter" in fields:
            self._holding.release()

    def yielded(self, value: Any) -> None:
        event = {"type": "tool_yield", "time": time.time(), "call": self._call}
        try:
            self._write(event, {"value": encode_value(value, self._recording.redactor)})
        except Exception as error:
            self._recording.mark_gap(error)

    def returned(self, value: Any) -> None:
        try:
            if not self._holding.is_empty:
                self._settle(may_be_entered=self._is_plain and not is_kept_whole(value))
            ending = self._ending("complete")
            self._write(ending, {"result": encode_value(self._kept(value), self._recording.redactor)})
        except Exception as error:
            self._recording.mark_gap(error)

    def raised(self, error: BaseException) -> None:
        try:
            self._settle(may_be_entered=self._is_plain)
            outcome = outcome_of(error)
            ending = self._ending(outcome)
            content = {} if outcome == "partial" else {"error": encode_error(error, self._recording.redactor)}
            self._write(ending, content)
        except Exception as failure:
            self._recording.mark_gap(failure)

    def _settle(self, *, may_be_entered: bool) -> None:
        if may_be_entered or (self._holding.store and self._holding.store.has_changed()):
            self._holding.release()

    def _ending(self, outcome: str) -> Json:
        duration = round(time.perf_counter() - self._started, 6)
        event = {"type": "tool_end", "time": time.time(), "call": self._call}
        return event | {"outcome": outcome, "duration": duration, **self._notes}

    def _write(self, event: Json, content: Json) -> None:
        self._recording.credentials.notice_new_variables()
        self._recording.write(RecordWriter.append_values, event, content)


def now(tz: tzinfo | None = None) -> datetime:
    """`datetime.now`, recorded, so that a rerun sees the time that the run saw."""
    moment = _clock()
    return moment.replace(tzinfo=None) if tz is None else moment.astimezone(tz)


@tool(name="tm.now")
def _clock() -> datetime:
    return datetime.now().astimezone()
