"""Which recording, agent and tool the running code belongs to."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from context_time_machine.recorder.recording import Recording


class Scope(NamedTuple):
    recording: Recording | None = None
    agent: str | None = None
    # The call number of the enclosing tool.
    parent: int | None = None

    def labels(self) -> dict[str, str | int]:
        labels: dict[str, str | int] = {"agent": self.agent} if self.agent else {}
        if self.parent:
            labels["parent"] = self.parent
        return labels


NOWHERE = Scope()

# Callers restore a scope by setting it again. A token can only be reset in the context that made
# it, and a generator may be resumed in another.
_current = ContextVar("timemachine_scope", default=NOWHERE)

live_recordings: list[Recording] = []


def get_scope() -> Scope:
    return _current.get()


def set_scope(scope: Scope) -> None:
    _current.set(scope)


def recording_scope() -> Scope:
    """The current scope, with the recording that its calls go to, if there is one."""
    scope = _current.get()
    if scope.recording is not None and not scope.recording.closed:
        return scope
    for recording in live_recordings.copy():
        if recording.whole_process:
            return Scope(recording, scope.agent)
    return Scope(None, scope.agent)
