"""`@tm.tool`: record a function's arguments, result, exception and duration."""

import inspect
import time
from collections.abc import Callable
from typing import Any, TypeVar, overload

from context_time_machine.recorder.recording import Recording, outcome_of
from context_time_machine.recorder.scope import Scope, live_recordings, recording_scope
from context_time_machine.recorder.spans import Span, wrap
from context_time_machine.records.jsonio import Json
from context_time_machine.records.value_encoder import encode_arguments, encode_error, encode_value

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Record each call of a function, method, coroutine or generator, as `name` if that is given."""

    def decorate(function: F) -> F:
        return wrap(function, _Tool(function, name).begin, "@tool")

    return decorate if function is None else decorate(function)


class _Tool:
    def __init__(self, function: Any, name: str | None) -> None:
        plain = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.name: str = name or getattr(plain, "__name__", type(plain).__name__)
        try:
            parameters = list(inspect.signature(plain).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
        self._skipped = 1 if self._positional[:1] in (["self"], ["cls"]) else 0

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        if not live_recordings:
            return None
        scope = recording_scope()
        if scope.recording is None:
            return None
        arguments = dict(zip(self._positional[self._skipped :], args[self._skipped :], strict=False))
        if len(args) > len(self._positional):
            arguments[self._rest] = args[len(self._positional) :]
        return _ToolRun(self, arguments | kwargs, scope.recording, scope)


class _ToolRun(Span):
    """Values are encoded at once, before the agent can change them, and no reference is kept."""

    def __init__(self, tool: _Tool, arguments: Json, recording: Recording, scope: Scope) -> None:
        self._recording = recording
        self._call = recording.next_call()
        super().__init__(Scope(recording, scope.agent, self._call, scope.tie))
        with recording.guard:
            recording.checkpoint_open_calls()
            encoded = encode_arguments(arguments, recording.redactor)
            self._write("tool_start", {"name": tool.name, **scope.labels()}, {"arguments": encoded})
        self._started = time.perf_counter()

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
        return {"outcome": outcome, "duration": round(time.perf_counter() - self._started, 6)}

    def _write(self, kind: str, fields: Json, content: Json) -> None:
        self._recording.credentials.notice_new_variables()
        event = {"type": kind, "time": time.time(), "call": self._call, **fields}
        self._recording.write(lambda writer: writer.append(event, writer.pack_values(content)))
