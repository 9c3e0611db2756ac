"""Which recording, agent and tool the running code belongs to."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from context_time_machine.recorder.core.branches import Branch
from context_time_machine.recorder.core.variables import Variable

if TYPE_CHECKING:
    from context_time_machine.recorder.core.players import Player
    from context_time_machine.recorder.core.recording import Recording
    from context_time_machine.recorder.tools.decorator import Enclosing


class FrameworkName(str):
    """An agent's name as its framework has it. Unlike one from `tm.agent`, it may cover side calls too."""

    __slots__ = ()


class Scope(NamedTuple):
    recording: Recording | None = None
    agent: str | None = None
    # The call number of the enclosing tool.
    parent: int | None = None
    tie: _Tie | None = None
    player: Player | None = None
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
_tied: dict[FrameType, list[Scope]] = {}

live_recordings: list[Recording] = []
# That of code outside every block, while a whole process is recorded or rerun.
_main_branch = [Branch()]


def restart_main_branch() -> None:
    _main_branch[0] = Branch()


def caller() -> int:
    """The running task, or else the running greenlet or thread."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():
        return id(asyncio.current_task())
    current_greenlet = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return _caller_in(current_greenlet()) if current_greenlet else threading.get_ident()


def _caller_in(greenlet: Any) -> int:
    """The one with no parent is the thread itself. gevent's `get_ident` gives the running one's id."""
    is_patched = getattr(threading.get_ident, "__module__", "_thread") != "_thread"
    return threading.get_ident() if not is_patched and greenlet.parent is None else id(greenlet)


def get_scope() -> Scope:
    scope = _current.get()
    return _with_ties(scope, sys._getframe(), caller()) if _tied or scope.tie else scope


def scope_of_greenlet(greenlet: Any) -> Scope:
    """That of one in this thread that is not running."""
    return _with_ties(
        _current.get_in(greenlet.gr_context) or NOWHERE, greenlet.gr_frame, _caller_in(greenlet)
    )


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


def set_scope(scope: Scope) -> None:
    _current.set(scope)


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


def recording_scope() -> Scope:
    """The current scope, with the recording that its calls go to, if there is one."""
    scope = get_scope()
    if scope.recording is not None and not scope.recording.closed:
        return scope
    for recording in live_recordings.copy():
        if recording.whole_process:
            return Scope(recording, scope.agent, None, scope.tie, None, scope.branch)
    return Scope(None, scope.agent, None, scope.tie)
