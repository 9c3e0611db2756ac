"""`@tm.tool`: record a function's arguments, result, exception and duration."""

import inspect
import time
import weakref
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple, TypeVar, overload

from context_time_machine.recorder.players import playback_scope, remembered_players
from context_time_machine.recorder.recording import Recording, outcome_of, report_unattributed
from context_time_machine.recorder.scope import Scope, caller, live_recordings, recording_scope
from context_time_machine.recorder.spans import Kind, Span, wrap
from context_time_machine.records.jsonio import Json
from context_time_machine.records.value_encoder import encode_arguments, encode_error, encode_value

F = TypeVar("F", bound=Callable[..., Any])

OnRerun = Literal["frozen", "live"]

_wrappers: weakref.WeakSet[Any] = weakref.WeakSet()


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
        wrapped = wrap(function, _Tool(function, name, rerun == "live").begin, "@tool")
        _wrappers.add(getattr(wrapped, "__func__", wrapped))
        return wrapped

    return decorate if function is None else decorate(function)


def is_tool(function: Any) -> bool:
    return inspect.isfunction(plain := getattr(function, "__func__", function)) and plain in _wrappers


class ToolCall(NamedTuple):
    name: str
    arguments: Json
    # The class of a method's object. Two classes may each have a `run`.
    owner: str | None
    function: Callable[..., Any]
    is_always_live: bool


class _Tool:
    def __init__(self, function: Any, name: str | None, is_always_live: bool) -> None:
        plain = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self._name: str = name or getattr(plain, "__name__", type(plain).__name__)
        self._function = plain
        self._is_always_live = is_always_live
        try:
            parameters = list(inspect.signature(plain).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
        self._skipped = 1 if self._positional[:1] in (["self"], ["cls"]) else 0

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        if remembered_players and (playing := playback_scope()):
            return playing[0].begin_tool(self._call(args, kwargs), playing[1])
        if not live_recordings:
            return None
        scope = recording_scope()
        if scope.recording is None:
            report_unattributed("a tool call")
            return None
        return RecordedRun(self._call(args, kwargs), scope.recording, scope)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
        arguments = dict(zip(self._positional[self._skipped :], args[self._skipped :], strict=False))
        if len(args) > len(self._positional):
            arguments[self._rest] = args[len(self._positional) :]
        owner = None
        if self._skipped and args:
            owner = (args[0] if isinstance(args[0], type) else type(args[0])).__name__
        return ToolCall(self._name, arguments | kwargs, owner, self._function, self._is_always_live)


class RecordedRun(Span):
    """Values are encoded at once, before the agent can change them, and no reference is kept."""

    def __init__(self, call: ToolCall, recording: Recording, scope: Scope, number: int | None = None) -> None:
        self._recording = recording
        self._call = number or recording.next_call()
        self._returns: Json = {}
        super().__init__(scope.inside_tool(self._call))
        with recording.guard:
            recording.checkpoint_open_calls()
            fields: Json = {"name": call.name, **scope.labels()}
            if call.owner:
                fields["owner"] = call.owner
            if call.is_always_live:
                fields["live"] = True
            if lane := recording.lane(caller()):
                fields["lane"] = lane
            self._write(
                "tool_start", fields, {"arguments": encode_arguments(call.arguments, recording.redactor)}
            )
        self._started = time.perf_counter()

    def deferred(self, kind: Kind) -> None:
        self._returns = {"returns": kind}

    def yielded(self, value: Any) -> None:
        with self._recording.guard:
            self._write("tool_yield", {}, {"value": encode_value(value, self._recording.redactor)})

    def returned(self, value: Any) -> None:
        ending = self._ending("complete")
        with self._recording.guard:
            self._write("tool_end", ending, {"result": encode_value(value, self._recording.redactor)})

    def raised(self, error: BaseException) -> None:
        outcome = outcome_of(error)
        ending = self._ending(outcome)
        with self._recording.guard:
            content = {} if outcome == "partial" else {"error": encode_error(error, self._recording.redactor)}
            self._write("tool_end", ending, content)

    def _ending(self, outcome: str) -> Json:
        duration = round(time.perf_counter() - self._started, 6)
        return {"outcome": outcome, "duration": duration, **self._returns}

    def _write(self, kind: str, fields: Json, content: Json) -> None:
        self._recording.credentials.notice_new_variables()
        event = {"type": kind, "time": time.time(), "call": self._call, **fields}
        self._recording.write(lambda writer: writer.append(event, writer.pack_values(content)))


def now(tz: tzinfo | None = None) -> datetime:
    """`datetime.now`, recorded, so that a rerun sees the time that the run saw."""
    moment = _clock()
    return moment.replace(tzinfo=None) if tz is None else moment.astimezone(tz)


@tool(name="tm.now")
def _clock() -> datetime:
    return datetime.now().astimezone()
