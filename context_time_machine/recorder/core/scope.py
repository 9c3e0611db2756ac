"""Which recording, agent and tool the running code belongs to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any, Literal, NamedTuple, Protocol

from context_time_machine.recorder.core.callers import Branch, caller, caller_in
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.tool_calls import Enclosing
from context_time_machine.recorder.core.variables import Variable


class FrameworkName(str):
    """An agent's name as its framework has it. Unlike one from `tm.agent`, it may cover side calls too."""

    __slots__ = ()


class PlayerOfScope(Protocol):
    """All that a scope knows of its player. `active.playback_scope` gives the player itself."""

    closed: bool


class Scope(NamedTuple):
    recording: Recording | None = None
    agent: str | None = None
    # The call number of the enclosing tool.
    parent: int | None = None
    tie: _Tie | None = None
    player: PlayerOfScope | None = None
    branch: Branch | None = None
    tool: Enclosing | None = None

    def labels(self) -> dict[str, str | int]:
        labels: dict[str, str | int] = {"agent": str(self.agent)} if self.agent else {}
        if isinstance(self.agent, FrameworkName):
            labels["agent_from"] = "framework"
        if self.parent:
            labels["parent"] = self.parent
        if self.branch and self.branch.id:
            labels["branch"] = self.branch.id
        return labels

    @property
    def place(self) -> tuple[str | None, int | None, int]:
        return self.agent, self.parent, self.branch.id if self.branch else 0

    def inside_tool(self, call: int, tool: Enclosing | None = None) -> Scope:
        """What a tool starts is counted apart, since a frozen one starts nothing."""
        branch = Branch(self.branch.id if self.branch else 0)
        return Scope(self.recording, self.agent, call, self.tie, self.player, branch, tool)

    def for_child(self, work: Any) -> Scope:
        """The scope of a thread, job or task that is about to be started."""
        return self._replace(branch=(self.branch or _main_branch[0]).child(work))


@dataclass(frozen=True, slots=True, eq=False)
class _Tie:
    """Marks the scope of a `with` block in a generator, which holds only while that generator runs.

    A context variable alone would leak to the consumer at a `yield`, and be lost when the generator
    is resumed in another context, as web servers do.
    """

    outer: Scope
    consumer: int


NOWHERE = Scope()

# Callers restore a scope by setting it again. A token can only be reset in the context that made
# it, and a generator may be resumed in another.
_current = Variable("timemachine_scope", default=NOWHERE)
set_scope = _current.set
_tied: dict[FrameType, list[Scope]] = {}

# That of code outside every block, while a whole process is recorded or rerun.
_main_branch = [Branch()]


def restart_main_branch() -> None:
    _main_branch[0] = Branch()


def get_scope() -> Scope:
    scope = _current.get()
    return _with_ties(scope, sys._getframe(), caller()) if _tied or scope.tie else scope


def scope_of_greenlet(greenlet: Any) -> Scope:
    """That of one in this thread that is not running."""
    return _with_ties(_current.get_in(greenlet.gr_context) or NOWHERE, greenlet.gr_frame, caller_in(greenlet))


def has_scope(context: Context | None) -> bool:
    return _current.get_in(context) is not None


def _with_ties(scope: Scope, frame: FrameType | None, user: int) -> Scope:
    while frame is not None and _tied:
        if scopes := _tied.get(frame):
            return scope if scope.tie is scopes[-1].tie else scopes[-1]
        frame = frame.f_back
    # Tasks and threads that the generator started keep its scope. Its consumer does not.
    while scope.tie is not None and scope.tie.consumer == user:
        scope = scope.tie.outer
    return scope


@contextmanager
def lent_scope(scope: Scope) -> Iterator[None]:
    """For a task to inherit. The caller's own is untouched afterwards."""
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def tie_to_generator(frame: FrameType, scope: Scope) -> None:
    scope = scope._replace(tie=_Tie(get_scope(), caller()))
    _tied.setdefault(frame, []).append(scope)
    _current.set(scope)


def untie(frame: FrameType) -> None:
    tie = _tied[frame].pop().tie
    if not _tied[frame]:
        del _tied[frame]
    if tie is not None and _current.get().tie is tie:
        _current.set(tie.outer)


Kind = Literal["function", "coroutine", "generator", "async generator"]


class Span:
    """One run of a wrapped function. Inside `with span:` its scope is the current one."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def body(self, function: Callable[..., Any], kind: Kind) -> Callable[..., Any]:
        """What to run. On a rerun it is a stand-in of the same kind."""
        return function

    def deferred(self, kind: Kind) -> None:
        """A plain function has returned a coroutine or a generator, which does the work."""

    def yielded(self, value: Any) -> None:
        pass

    def returned(self, value: Any) -> None:
        pass

    def raised(self, error: BaseException) -> None:
        pass

    def __enter__(self) -> None:
        self._outer = get_scope()
        set_scope(self.scope)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A generator keeps whatever scope it was in when it paused. When the collector closes a
        # forgotten coroutine, the current context is somebody else's and must be left alone.
        if not isinstance(error, GeneratorExit) or get_scope() is self.scope:
            self.scope = get_scope()
            set_scope(self._outer)
