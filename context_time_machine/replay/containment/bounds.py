"""All that one run may touch. The sandbox and the guard ask the same questions of it."""

import os
from collections.abc import Iterable
from functools import cached_property

from context_time_machine.recorder.core.players import Player
from context_time_machine.replay.containment.denials import Blocked
from context_time_machine.replay.containment.network import Hosts, Network
from context_time_machine.replay.containment.processes import Members
from context_time_machine.replay.containment.writable_paths import WritablePaths
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.refusals import Refusals
from context_time_machine.replay.settings import PlayerSettings, Terms


class ContainedPlayer(Player):
    """What containment needs of a player."""

    # Whether its process is the child of a tool that is really running.
    was_started_for_real = False

    def __init__(self, settings: PlayerSettings, findings: Findings) -> None:
        super().__init__()
        self.settings = settings
        self.findings = findings
        self.refuse = Refusals(findings)
        # The addresses of the servers of tools that it has reached for real.
        self.tool_servers: set[str] = set()

    def has_gone_live(self) -> bool:
        """Whether it is in a child of a fork that has."""
        return False


class Bounds:
    def __init__(self, terms: Terms, allow_hosts: Iterable[str], blocked: Blocked) -> None:
        self.terms = terms
        self.blocked = blocked
        self.members = Members(terms)
        self.network = Network(Hosts(allow_hosts), self.members, terms.older_sockets, blocked.note_own_port)
        self._is_lifted = False

    @cached_property
    def paths(self) -> WritablePaths:
        return WritablePaths(self.terms)

    def lift(self) -> None:
        self._is_lifted = True
        if self.terms.live_file:
            os.close(os.open(self.terms.live_file, os.O_CREAT | os.O_WRONLY, 0o600))

    @property
    def is_lifted(self) -> bool:
        """Whether the run is a fork that has gone live."""
        if not self._is_lifted and self.terms.is_fork and self.terms.live_file:
            self._is_lifted = os.path.exists(self.terms.live_file)
        return self._is_lifted
