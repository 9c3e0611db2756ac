"""All that one run may touch. The sandbox and the guard ask the same questions of it."""

import os
from collections.abc import Iterable
from functools import cached_property

from context_time_machine.replay.containment.denials import Blocked
from context_time_machine.replay.containment.network import Hosts, Network
from context_time_machine.replay.containment.places import Places
from context_time_machine.replay.containment.processes import Members
from context_time_machine.replay.containment.terms import Terms


class Bounds:
    def __init__(self, terms: Terms, allow_hosts: Iterable[str], blocked: Blocked) -> None:
        self.terms = terms
        self.blocked = blocked
        self.members = Members(terms)
        self.network = Network(Hosts(allow_hosts), self.members, terms.older_sockets, blocked.note_own_port)
        self._is_lifted = False

    @cached_property
    def places(self) -> Places:
        return Places(self.terms)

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
