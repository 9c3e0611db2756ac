"""What a player calls, so that its code is contained from its start until its fork goes live."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from context_time_machine.common.paths import is_in_folder
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.guards import expose_sends, guards, live_guards
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.records.masking.redaction import spell_pattern
from context_time_machine.replay.containment.bounds import ContainedPlayer
from context_time_machine.replay.containment.denials import NOT_CONTAINED
from context_time_machine.replay.containment.network import sockets_of
from context_time_machine.replay.containment.processes import newest_process
from context_time_machine.replay.containment.python import audit
from context_time_machine.replay.containment.python.live_guard import LiveGuard
from context_time_machine.replay.containment.python.python_guard import PythonGuard
from context_time_machine.replay.settings import Terms


def contain(player: ContainedPlayer) -> None:
    """Called when a player starts."""
    if player.settings.allow_effects:
        player.findings.notes.add(NOT_CONTAINED)
        return
    # The player's children are given its settings.
    if not player.settings.containment:
        player.settings = replace(player.settings, containment=terms_of_a_block(player).to_dict())
    with audit.unguarded():
        terms = Terms(**player.settings.containment)
        guards[player] = guard = PythonGuard(player, terms)
        if terms.stays_guarded and not live_guards:
            live_guards.append(LiveGuard(player, terms))
        if terms.owner == os.getpid() and not guard.is_off():
            guard.watch_what_is_open()
            expose_sends()
            hooks.install()
    audit.listen()


def lift(player: ContainedPlayer) -> None:
    """Called when a fork goes live, before the first thing that runs for real."""
    if guard := _guard_of(player):
        with audit.unguarded():
            guard.bounds.blocked.settle()
            guard.bounds.lift()


def release(player: ContainedPlayer) -> None:
    """Called when a player closes."""
    if guard := _guard_of(player):
        with audit.unguarded():
            guard.close()


def check_request(player: ContainedPlayer, address: str, scope: Scope, is_telemetry: bool) -> None:
    """An HTTP request by a fork's code, which is refused until the fork has gone live."""
    if player.is_fork and scope.player is player and not player.closed and (guard := _guard_of(player)):
        guard.check_request(address, is_telemetry)


def terms_of_a_block(player: ContainedPlayer, writable: Sequence[str] = ()) -> Terms:
    settings, record, known_secrets = (
        player.settings,
        getattr(player, "record", None),
        getattr(player, "known_secrets", None),
    )
    here = os.getcwd()
    writable = [
        os.path.realpath(folder) for folder in (*writable, settings.workspace.get("folder")) if folder
    ]
    # A fork's block is already in its private copy.
    folders = (here, settings.workspace.get("real"), record and not settings.in_place and record.metadata.cwd)
    own = dict.fromkeys(os.path.realpath(folder) for folder in folders if folder and os.path.isabs(folder))
    return Terms(
        writable=[*writable, here] if settings.in_place else writable,
        protected=[path for path in own if not any(is_in_folder(path, folder) for folder in writable)],
        redact=list(map(spell_pattern, known_secrets.patterns)) if known_secrets else [],
        is_fork=player.is_fork,
        owner=os.getpid(),
        newest_process=newest_process(),
        older_sockets=sorted(sockets_of(os.getpid())),
    )


def _guard_of(player: Any) -> PythonGuard | None:
    guard = guards.get(player) if player else None
    return guard if isinstance(guard, PythonGuard) else None


class WithTheNetwork(Span):
    """The run may use the network while it is inside this, native code and children included."""

    # Whether it is a tool that the user asked to run for real.
    _is_live_tool = False

    def __enter__(self) -> None:
        super().__enter__()
        self._window = ExitStack()
        if guard := _guard_of(self.scope.player):
            if self._is_live_tool:
                guard.live_tools.add(self.scope.parent)
            self._window.enter_context(guard.window("tool"))

    def __exit__(self, *ending: Any) -> None:
        self._window.close()
        super().__exit__(*ending)
