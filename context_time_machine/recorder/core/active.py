"""The recordings and players that are under way, and which of them the running code belongs to."""

import weakref
from typing import cast

from context_time_machine.recorder.core.players import Player
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.scope import Scope, get_scope


class Active:
    """Its collections are changed in place and never replaced, since the audit hooks hold on to them."""

    __slots__ = ("players", "recordings", "remembered_players")

    def __init__(self) -> None:
        self.recordings: list[Recording] = []
        self.players: list[Player] = []
        # A thread or task that outlives a rerun still holds its player, and must still not go live.
        self.remembered_players: weakref.WeakSet[Player] = weakref.WeakSet()


active = Active()


def recording_scope() -> Scope:
    """The current scope, with the recording that its calls go to, if there is one."""
    scope = get_scope()
    if scope.recording is not None and not scope.recording.closed:
        return scope
    for recording in active.recordings.copy():
        if recording.whole_process:
            return Scope(recording, scope.agent, None, scope.tie, None, scope.branch)
    return Scope(None, scope.agent, None, scope.tie)


def playback_scope() -> tuple[Player, Scope] | None:
    """The player that answers the running code. It is not `scope.player` for code outside every block."""
    scope = get_scope()
    own, live = cast("Player | None", scope.player), active.players.copy()
    if own is not None and not own.closed:
        return own, scope
    if own is None and scope.recording is not None and not scope.recording.closed:
        return None
    for player in reversed(live):
        if player.whole_process:
            return player, Scope(None, scope.agent, None, scope.tie, player, scope.branch)
    chosen = own or (live[-1] if live else None)
    return None if chosen is None else (chosen, scope)


def current_recording() -> Recording | None:
    """That of the running code, which under a player is a fork's own once it has gone live."""
    playing = playback_scope() if active.remembered_players else None
    return playing[0].live_recording() if playing else recording_scope().recording


def report_unattributed_call(what: str = "a model call", *, is_model_call: bool = True) -> None:
    # A worker's recordings outlast the jobs that they were made for.
    for bystander in [recording for recording in active.recordings if not recording.is_child]:
        bystander.report_unattributed(what, is_model_call=is_model_call)
