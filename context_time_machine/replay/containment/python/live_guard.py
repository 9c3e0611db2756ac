"""Guard a search's fork once it is live: model calls and reads go through, and no other use of the network.

It covers the whole process. A socket must belong to a request that was let through, since nothing else can be
told from a read. Native code says nothing, so the sandbox refuses it.
"""

import sys
from types import FrameType
from typing import Any

from context_time_machine.recorder.core.guards import READING_METHODS, is_fetching, is_tracing
from context_time_machine.recorder.core.origin import is_called_from
from context_time_machine.recorder.system_calls.listing import is_covered
from context_time_machine.replay.containment.bounds import ContainedPlayer
from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.containment.network import addresses_of
from context_time_machine.replay.containment.python import audit
from context_time_machine.replay.containment.python.housekeeping import (
    is_fetching_credentials,
    is_network_housekeeping,
)
from context_time_machine.replay.containment.python.python_guard import AGENT, PythonGuard
from context_time_machine.replay.containment.python.sockets import is_local_name
from context_time_machine.replay.containment.system.supervisor import tell
from context_time_machine.replay.settings import Terms

# They may connect before they are given a request, and each request is checked when it comes.
_CHECKED_CLIENTS = ("http.client", "urllib3")


class LiveGuard(PythonGuard):
    def __init__(self, player: ContainedPlayer, terms: Terms) -> None:
        super().__init__(player, terms)
        # It outlasts a block's player.
        self._player = player
        self._native_hosts: set[str] = set()

    def is_off(self) -> bool:
        return not self.bounds.is_lifted

    def check_method(self, method: str, url: str, address: str, body: bytes | None) -> None:
        with audit.unguarded():
            if not self._may_send(method, address, body):
                path = url.partition("?")[0]
                target = f"{method} {address}{path}" if path.startswith("/") else f"{method} {path}"
                self._refuse(Denial() if is_tracing(url, address) else Denial("send", target))
        # This event loop connects in native code.
        if "uvloop" in sys.modules:
            self.allow_native(address)

    def allow_native(self, address: str) -> None:
        if self.is_in_the_sandbox and address not in self._native_hosts:
            with audit.unguarded():
                tell(self._terms.id, "allow-host", address)
            self._native_hosts.add(address)

    def _may_send(self, method: str, address: str, body: bytes | None) -> bool:
        if method.upper() in READING_METHODS or self._may_connect():
            return True
        # A session with a server of tools is opened and closed with other methods.
        if body is not None and b"tools/call" not in body and is_called_from("mcp.client"):
            return True
        host, _, port = address.rpartition(":")
        found = addresses_of(host) if port.isdigit() and is_local_name(host) else ()
        # Only a server that the run itself started is not denied.
        return any(self._sockets.check_address(ip, int(port)) is None for ip in found)

    def _on_lookup(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        """A lookup changes nothing."""

    def _on_send(self, sock: Any, address: Any, frame: FrameType | None) -> None:
        if is_covered() or self._may_connect() or is_called_from(*_CHECKED_CLIENTS):
            self._tell("allow")
        elif self.is_in_the_sandbox:
            self._tell("judge")
        elif (denial := self._sockets.check(sock, address)) and not is_network_housekeeping(frame):
            self._refuse(denial)

    def _may_connect(self) -> bool:
        return is_fetching.get() or is_fetching_credentials()

    def _may_write(self) -> bool:
        return is_fetching.get()

    def _report(self, denial: Denial) -> None:
        self.bounds.blocked.add_while_live(denial, AGENT)

    def _refuse(self, denial: Denial) -> None:
        self._report(denial)
        raise OSError(denial.code, "Blocked in this fork, since --allow-effects was not given")
