"""Watch the functions that replies name, and begin a tool run when one of them answers a call."""

import inspect
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.core.tool_calls import (
    PLAIN,
    AnsweredRequest,
    ReplyWithCalls,
    RequestedCall,
    Source,
    ToolInvocation,
)
from context_time_machine.recorder.tools.decorator import RecordedRun, begin_run
from context_time_machine.recorder.tools.plain import lookup, trampolines
from context_time_machine.recorder.tools.plain.memory import Memory
from context_time_machine.recorder.tools.plain.pending import (
    PendingToolRequests,
    calls_in,
    calls_in_stream,
    pending_of,
)
from context_time_machine.recorder.tools.scratch import Scratch

# Finds every tool's name in a reply, whole or streamed, and some other names too.
names_in = re.compile(rb'"name"\s*:\s*"([^"]+)"').findall
_MOST_NAMES = 4096

_names_of: weakref.WeakKeyDictionary[FunctionType, set[str]] = weakref.WeakKeyDictionary()
_lock = threading.RLock()


def note_reply(owner: object, scope: Scope, number: int, api: str, reply: Json) -> None:
    """`owner` is the recording or the player. `scope` and `number` are those of the request."""
    if calls := calls_in(api, reply):
        expect(owner, scope, number, [call.name for call in calls], lambda: calls)


def note_stream(owner: object, scope: Scope, number: int, api: str, events: bytes) -> None:
    """It is parsed only if it has a new name, which may be a part of one."""
    if names := [name.decode(errors="replace") for name in names_in(events)]:
        pending, read = pending_of.get(owner), partial(calls_in_stream, api, events)
        if pending is None or not all(name in pending.looked_up for name in names):
            names += [call.name for call in read()]
        expect(owner, scope, number, names, read)


def expect(
    owner: object,
    scope: Scope,
    number: int,
    names: Iterable[str],
    read: Callable[[], list[RequestedCall]],
    source: Source | None = None,
) -> None:
    pending = pending_of.get(owner) or pending_of.setdefault(owner, PendingToolRequests())
    pending.replies.put(scope.place, ReplyWithCalls(number, scope.parent, read, source))
    for name in names:
        if pending.looked_up.get(name, 0) not in (None, len(sys.modules)):
            _look_up(pending, name)
        elif name in pending.local_names:
            found = lookup.functions_named(name, lookup.on_this_stack())
            _watch(
                name,
                found
                if any(map(_is_local, found))
                else lookup.functions_named(name, lookup.on_other_stacks()),
            )


def _is_local(function: FunctionType) -> bool:
    return "<locals>" in function.__qualname__


def _look_up(pending: PendingToolRequests, name: str) -> None:
    if len(pending.looked_up) >= _MOST_NAMES:
        return
    found = lookup.functions_named(
        name, chain(lookup.on_this_stack(), lookup.in_modules(), lookup.on_other_stacks())
    )
    _watch(name, found)
    if any(map(_is_local, found)):
        pending.local_names.add(name)
    # The agent may yet import it.
    pending.looked_up[name] = None if found else len(sys.modules)


def _watch(name: str, functions: list[FunctionType]) -> None:
    with _lock:
        for function in functions:
            if not trampolines.is_diverted(function):
                names = _names_of[function] = set()
                trampolines.divert(function, partial(_wrapper, weakref.ref(function), names))
            _names_of[function].add(name)


def stop_watching() -> None:
    """Does nothing while a recording or a player goes on."""
    with _lock:
        if not active.recordings and not active.players:
            trampolines.restore_all()


def _wrapper(original: weakref.ref[FunctionType], names: set[str], twin: FunctionType) -> Callable[..., Any]:
    return wrap(twin, _PlainTool(original, names, twin).begin, "a plain tool")


class _PlainTool:
    def __init__(self, original: weakref.ref[FunctionType], names: set[str], twin: FunctionType) -> None:
        self._original = original
        self._names = names
        self._twin = twin
        code = twin.__code__
        self._positional = code.co_varnames[: code.co_argcount]
        has_rest = code.co_flags & inspect.CO_VARARGS
        self._rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if has_rest else ""

    def begin(self, args: tuple[Any, ...], kwargs: Json) -> Span | None:
        playing = playback_scope() if active.remembered_players else None
        scope = playing[1] if playing else recording_scope()
        if scope.tool is not None and not scope.tool.holding.has_steps and playing is None:
            return None
        owner = playing[0] if playing else scope.recording
        pending = pending_of.get(owner) if owner else None
        if pending is None:
            return None
        arguments = dict(zip(self._positional, args, strict=False)) | kwargs
        if rest := args[len(self._positional) :]:
            arguments[self._rest] = rest
        if self._positional[:1] in (("self",), ("cls",)):
            del arguments[self._positional[0]]
        recording = playing[0].live_recording() if playing else scope.recording
        declared = recording.steps.declared_tools if recording else ()
        is_declared = all(name.encode(errors="replace") in declared for name in self._names)
        answer = pending.answer(self, self._names, arguments, scope, is_declared)
        if answer is None:
            return None
        # No owner, so that a rerun still matches when a function has become a method.
        span = begin_run(
            ToolInvocation(answer.name, answer.arguments, None, self._twin, False, PLAIN, answer=answer)
        )
        if span is None:
            return None
        memory = None
        if isinstance(span, RecordedRun):
            function = self._original() or self._twin
            memory = Memory(function, (*args, *kwargs.values()), Scratch(span.scope.recording))
        return _PlainRun(span, memory, partial(self._reopen, answer))

    def _reopen(self, answer: AnsweredRequest) -> None:
        """The agent may try again."""
        answer.reply.answered.discard((answer.place, self))


class _PlainRun(Span):
    def __init__(self, run: Span, memory: Memory | None, on_error: Callable[[], None]) -> None:
        super().__init__(run.scope)
        self._run = run
        self._memory = memory
        self._on_error = on_error
        vars(self).update(body=run.body, deferred=run.deferred, yielded=run.yielded)

    def returned(self, value: Any) -> None:
        self._note_changes(value)
        self._run.returned(value)

    def raised(self, error: BaseException) -> None:
        self._on_error()
        self._note_changes(None)
        self._run.raised(error)

    def _note_changes(self, result: Any) -> None:
        memory, self._memory = self._memory, None
        if memory and isinstance(self._run, RecordedRun) and (memory.has_changed() or memory.holds(result)):
            self._run.note({"enter": "memory"})
