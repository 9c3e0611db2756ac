"""`tm.record` and `tm.agent`: each is a `with` block, an `async with` block and a decorator."""

import inspect
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, Generic, TypeVar, overload

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.callers import Branch, Started, caller
from context_time_machine.recorder.core.faults import attempt, is_playing, report_fault
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.origin import Owner, owner_of
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span, get_scope, tie_to_generator, untie
from context_time_machine.recorder.core.spans import GuardedSpan, Unwatched, wrap_unguarded
from context_time_machine.recorder.host_detection import is_hosted, is_served
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.workspace.snapshots import Workspace, for_children, terms_for
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.masking.redaction import Patterns, compile_patterns
from context_time_machine.records.store.child_records import has_children

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# Modules that run a generator as set-up and tear-down: context managers and fixtures.
_SET_UP_DRIVERS = ("contextlib", "_pytest", "pytest", "anyio.pytest_plugin")
_WITH_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


class BlockCounter:
    """Numbers a process's outermost `tm.record` blocks, so that a rerun can tell which made a record."""

    def __init__(self) -> None:
        self._process = f"{os.getpid()}-{time.time_ns()}"
        self._all = count(1)
        self._by_name: BoundedDict[str, Iterator[int]] = BoundedDict(4096)

    def next(self, name: str | None) -> Json:
        name = name or ""
        ordinals = self._by_name.get(name) or self._by_name.put(name, count(1))
        return {"name": name, "ordinal": next(ordinals), "index": next(self._all), "process": self._process}


_blocks = BlockCounter()


class Block(ABC, Generic[T]):
    _decorator: ClassVar[str]
    _is_guarded: ClassVar[bool] = True

    def __init__(self) -> None:
        self._entered: list[tuple[FrameType | int, Span]] = []

    @abstractmethod
    def _begin(self, default_name: str | None) -> tuple[Span, T]: ...

    def _begin_guarded(self, default_name: str | None) -> tuple[Span, T]:
        if not self._is_guarded or is_playing():
            return self._begin(default_name)
        begun = attempt(self._begin, default_name)
        return (GuardedSpan(begun[0]), begun[1]) if begun else (Unwatched(), self._value_after_a_fault())

    def _value_after_a_fault(self) -> Any:
        return None

    def __call__(self, function: F) -> F:
        name = getattr(function, "__name__", None)
        return wrap_unguarded(function, lambda args, kwargs: self._begin_guarded(name)[0], self._decorator)

    def __enter__(self) -> T:
        span, value = self._begin_guarded(None)
        enter = partial(attempt, _enter) if self._is_guarded else _enter
        user = enter(span, sys._getframe())
        self._entered.append((user or 0, span))
        return value

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> None:
        # One block object may be in use by several generators, threads or tasks at once.
        entered, users = self._entered.copy(), attempt(_possible_users, sys._getframe()) or ()
        entry = next(
            (begun for user in users for begun in reversed(entered) if begun[0] == user), entered[-1]
        )
        self._entered.remove(entry)
        user, span = entry
        if isinstance(user, FrameType):
            attempt(untie, user)
        else:
            span.__exit__(kind, error, traceback)
        if error is None:
            span.returned(None)
        else:
            span.raised(error)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any
    ) -> None:
        self.__exit__(kind, error, traceback)


def _enter(span: Span, frame: FrameType) -> FrameType | int:
    """Gives the generator, thread or task that has entered."""
    generator, user = _generator_frame(frame), caller()
    if generator and not isinstance(span, Unwatched):
        tie_to_generator(generator, span.scope)
        return generator
    span.__enter__()
    return user


def _possible_users(frame: FrameType) -> tuple[FrameType | int, ...]:
    return _calling_frame(frame), caller()


def _calling_frame(frame: FrameType) -> FrameType:
    """The first that is not a method of a block."""
    while (
        frame.f_back
        and frame.f_code.co_name in _WITH_METHODS
        and owner_of(frame.f_globals) is Owner.THIS_PACKAGE
    ):
        frame = frame.f_back
    return frame


def _generator_frame(frame: FrameType) -> FrameType | None:
    """The generator that holds the `with` statement, unless its `yield` is meant to be inside the block."""
    frame = _calling_frame(frame)
    if not frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        return None
    driver = str(frame.f_back.f_globals.get("__name__")) if frame.f_back else ""
    return None if driver.startswith(_SET_UP_DRIVERS) else frame


class AgentBlock(Block[None]):
    _decorator = "@agent"

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def _begin(self, default_name: str | None) -> tuple[Span, None]:
        return Span(get_scope()._replace(agent=self._name)), None


def agent(name: str) -> AgentBlock:
    """Name the line of conversation that the enclosed model and tool calls belong to."""
    if not isinstance(name, str) or not name:
        raise TypeError('agent() needs a name, as in `with tm.agent("planner"):`')
    return AgentBlock(name)


class RecordBlock(Block[Run]):
    _decorator = "@record"

    def __init__(
        self,
        name: str | None,
        intent: str | None,
        directory: Directory,
        redact: Patterns,
        command: list[str] | None = None,
        system_calls: bool = True,
        workspace: Workspace = True,
    ) -> None:
        """`command` is a program that makes this block's calls and no others."""
        super().__init__()
        self._command = command
        self._system_calls = system_calls
        self._workspace = workspace
        self._name = name
        self._intent = intent
        self._directory = directory
        self._patterns = compile_patterns(redact)

    def _begin(self, default_name: str | None) -> tuple[Span, Run]:
        name = self._name or default_name
        playing = playback_scope()
        if playing and playing[0] is playing[1].player and not playing[0].closed:
            return playing[0].begin_block(name, self._patterns, playing[1])
        scope = recording_scope()
        if scope.recording is not None and not _keeps_blocks_apart(scope.recording):
            recording, span = scope.recording, Span(scope)
            recording.join(name, self._intent, self._patterns, self._system_calls)
        else:
            recording = Recording(self._options(name, scope.recording), active.recordings)
            try:
                recording.reports = scope.recording.reports if scope.recording else None
                recording.open()
                hooks.install()
                span = _RecordSpan(recording, scope)
            except Exception as fault:
                report_fault(fault, recording)
                _end(recording, None)
                span = Unwatched()
        return span, Run(recording.path.name, recording.path)

    def _value_after_a_fault(self) -> Run:
        """That of a record which does not exist."""
        return Run("unrecorded", Path(os.devnull, "unrecorded"))

    def _options(self, name: str | None, outer: Recording | None) -> RecordingOptions:
        options = RecordingOptions(
            root=store_root(self._directory),
            name=name,
            intent=self._intent,
            redact=self._patterns,
            system_calls=self._system_calls,
            workspace=terms_for(self._workspace),
            made_by="host" if is_hosted() else "block",
            block=_blocks.next(name),
        )
        if self._command is not None:
            options = replace(options, command=self._command, made_by="command", block=None)
        # Being watched must not change where a program's own records go.
        if outer is None or outer.options.is_attached:
            return options
        around = outer.options
        if around.cwd == "":
            options = replace(options, command=[], cwd="")
        return replace(
            options,
            root=options.root if self._directory else around.root,
            name=name or around.name,
            intent=self._intent or around.intent,
            redact=[*outer.redactor.patterns, *self._patterns],
            system_calls=self._system_calls and around.system_calls,
            workspace=for_children(around.workspace) if self._workspace is True else options.workspace,
            spawned_by=outer.nearest_id,
            branch=get_scope().for_child(Started.RECORD_BLOCK).place[2] if outer.is_child else 0,
        )


def _keeps_blocks_apart(recording: Recording) -> bool:
    """In a server or a worker, each block is a run of its own, not a label for the whole process."""
    if recording.is_child or recording.options.is_attached:
        return True
    return recording.whole_process and is_served()


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)


class _RecordSpan(Span):
    def __init__(self, recording: Recording, outer: Scope) -> None:
        super().__init__(
            outer._replace(
                recording=recording, parent=None, player=None, branch=Branch(recording.options.branch)
            )
        )
        self._recording = recording

    def returned(self, value: Any) -> None:
        _end(self._recording, None)

    def raised(self, error: BaseException) -> None:
        _end(self._recording, None if is_clean_exit(error) else error)


def _end(recording: Recording, error: BaseException | None) -> None:
    with recording.guard:
        if recording.is_open and not recording.steps.count and not has_children(recording.path):
            reason = recording.explain_empty(failed=error is not None)
            notify(f"{recording.path.name} captured no model call: {reason}")
    try:
        recording.close(error)
    finally:
        hooks.uninstall()


@overload
def record(name: F, /) -> F: ...
@overload
def record(
    name: str | None = None,
    *,
    intent: str | None = None,
    dir: Directory = None,
    redact: Patterns = (),
    system_calls: bool = True,
    workspace: Workspace = True,
) -> RecordBlock: ...
def record(
    name: F | str | None = None,
    *,
    intent: str | None = None,
    dir: Directory = None,
    redact: Patterns = (),
    system_calls: bool = True,
    workspace: Workspace = True,
) -> F | RecordBlock:
    """Record every model and tool call made inside a block or a decorated function.

    `intent` says what the run was for. `dir` replaces `.timemachine`. `redact` adds regular
    expressions whose matches are masked. `system_calls=False` leaves out files, subprocesses and other
    network requests. `workspace` is the folder to take snapshots of, if not the current one, or False for
    none. Inside another recording, the block joins that one.
    """
    if intent is not None and not isinstance(intent, str):
        raise TypeError(f"record()'s intent must be a string, not {type(intent).__name__}")
    if not isinstance(dir, str | os.PathLike | None):
        raise TypeError(f"record()'s dir must be a path, not {type(dir).__name__}")
    if not isinstance(workspace, str | os.PathLike | bool):
        raise TypeError(f"record()'s workspace must be a path or False, not {type(workspace).__name__}")
    if name is None or isinstance(name, str):
        return RecordBlock(name, intent, dir, redact, system_calls=system_calls, workspace=workspace)
    if not callable(name):
        raise TypeError(f"record()'s name must be a string, not {type(name).__name__}")
    return RecordBlock(None, intent, dir, redact, system_calls=system_calls, workspace=workspace)(name)
