"""What the hooks call while a rerun or a fork is under way. `replay.playback` implements it."""

from __future__ import annotations

import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from context_time_machine.recorder.core.scope import Scope, get_scope

if TYPE_CHECKING:
    from context_time_machine.common.jsonio import Json
    from context_time_machine.recorder.blocks import Run
    from context_time_machine.recorder.core.recording import Recording
    from context_time_machine.recorder.core.spans import Span
    from context_time_machine.recorder.effects.effect import Ask, Served
    from context_time_machine.recorder.tools.decorator import ToolInvocation


class Player(ABC):
    """Every method is given the scope of the code that made the call."""

    closed = False
    is_fork = False
    # Whether it takes all calls in the process, or only those of its own block.
    whole_process = False
    # Gives the link for a process that its code is about to start.
    link: Callable[[Scope], Json] | None = None

    def live_recording(self) -> Recording | None:
        """A fork's own, once it has gone live."""
        return None

    def serve_effect(self, ask: Ask, scope: Scope) -> Served | None:
        """The recorded result of a subprocess or a request. With none, it is made, if it is allowed."""
        return None

    @abstractmethod
    def transport(self, pick: Callable[[Any], Any], library: ModuleType, scope: Scope) -> Any:
        """The transport for one request. `pick` gives the client's own for a URL."""

    @abstractmethod
    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None: ...

    @abstractmethod
    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        """A `tm.record` block, which must not open a record of its own."""

    @abstractmethod
    def check_connection(self, address: str, scope: Scope) -> None:
        """A request to host:port by a library whose calls are never recorded. Raises to refuse it."""

    @abstractmethod
    def check_unrecordable_call(self, calls: str, fix: str, scope: Scope) -> Recording:
        """A model call that cannot be recorded. Raises to refuse it, or gives where to note the miss."""

    @abstractmethod
    def cannot_intercept(self, problem: str) -> None:
        """Some model calls would get past the hooks."""


live_players: list[Player] = []
# A thread or task that outlives a rerun still holds its player, and must still be kept from going live.
remembered_players: weakref.WeakSet[Player] = weakref.WeakSet()


def playback_scope() -> tuple[Player, Scope] | None:
    """The player that answers the running code. It is not `scope.player` for code outside every block."""
    scope = get_scope()
    own, live = scope.player, live_players.copy()
    if own is not None and not own.closed:
        return own, scope
    if own is None and scope.recording is not None and not scope.recording.closed:
        return None
    for player in reversed(live):
        if player.whole_process:
            return player, Scope(None, scope.agent, None, scope.tie, player, scope.branch)
    chosen = own or (live[-1] if live else None)
    return None if chosen is None else (chosen, scope)
