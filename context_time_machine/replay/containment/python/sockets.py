"""Judge what Python's sockets are about to do. Unlike the sandbox, Python knows the names of hosts."""

import os
import socket
import weakref
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.core.guards import address_of
from context_time_machine.replay.containment.bounds import Bounds
from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.containment.network import (
    Address,
    addresses_of,
    as_address,
    is_this_machine,
    listening_at,
    sockets_of,
)
from context_time_machine.replay.containment.python.events import resolved
from context_time_machine.replay.containment.writable_paths import PathChange

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def _unix_name(address: Any, *, follows: bool = True) -> str:
    name = os.fsdecode(address if isinstance(address, str | os.PathLike) else bytes(address))
    return f"@{name[1:]}" if name[:1] in ("", "\0") else resolved(name, follows=follows)


class Sockets:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._hosts = bounds.network.hosts
        self._bound: weakref.WeakSet[Any] = weakref.WeakSet()
        # Those at which an allowed name was looked up. A large service answers each look-up differently.
        self._ports: set[int] = set()
        self._older: set[str] = set()
        if self._hosts:
            self._allow_proxies()

    def note_older(self) -> None:
        self._older = sockets_of(os.getpid())

    def older_peer(self, sock: Any) -> Any:
        """Where a socket leads, if the program connected it before the block."""
        with suppress(OSError):
            if f"socket:[{os.fstat(sock.fileno()).st_ino}]" in self._older:
                own = self._internet(sock, sock.getsockname())
                # A server may answer its clients.
                return None if own and listening_at(os.getpid(), *own, False) else sock.getpeername()
        return None

    def allow(self, address: str) -> None:
        self._hosts.add(address)
        self._allow_proxies()

    def is_allowed_name(self, host: str, port: Any) -> bool:
        if (is_allowed := self._hosts.has_name(host)) and str(port).isdigit():
            self._ports.add(int(port))
        return is_allowed

    def is_allowed(self, sock: Any, address: Any) -> bool:
        if (found := self._internet(sock, address)) is None:
            return self._hosts.has_name("*")
        return (found[0].is_global and found[1] in self._ports) or self._hosts.has(*found)

    def check_binding(self, sock: Any, address: Any) -> Denial | None:
        if isinstance(address, tuple):
            with suppress(TypeError):
                self._bound.add(sock)
                self._bounds.blocked.note_own_port(address[1])
            return None
        name = _unix_name(address, follows=False) if sock.family == getattr(socket, "AF_UNIX", None) else "@"
        if not name.startswith("@") and os.path.lexists(name):
            return None
        denial = None if name.startswith("@") else self._bounds.paths.check(PathChange("create", name, True))
        if denial is None:
            self._bounds.network.bound_paths.add(name)
        return denial

    def check(self, sock: Any, address: Any) -> Denial | None:
        if sock.family == getattr(socket, "AF_UNIX", None):
            name = _unix_name(address)
            return None if self._is_a_childs(name) else self._bounds.network.check_path(name)
        if found := self._internet(sock, address):
            return self.check_address(*found, sock.type == socket.SOCK_DGRAM)
        return None if sock.family == getattr(socket, "AF_NETLINK", None) else Denial("connect", str(address))

    def check_address(self, address: Address, port: int, is_datagram: bool = False) -> Denial | None:
        for own in list(self._bound):
            with suppress(OSError):
                is_alike = (own.type == socket.SOCK_DGRAM) == is_datagram
                if is_alike and own.getsockname()[1] == port and is_this_machine(address):
                    return None
        return self._bounds.network.check_address(os.getpid(), address, port, is_datagram)

    def _is_a_childs(self, path: str) -> bool:
        with suppress(OSError):
            is_new = os.stat(path).st_ctime >= self._bounds.terms.started
            return is_new and not self._bounds.paths.check(PathChange("write", path))
        return False

    def _internet(self, sock: Any, address: Any) -> tuple[Address, int] | None:
        if sock.family not in (socket.AF_INET, socket.AF_INET6):
            return None
        version, host = 4 if sock.family == socket.AF_INET else 6, os.fsdecode(address[0]) or "0.0.0.0"
        found = sorted(addresses_of(host), key=lambda ip: ip.version != version)
        return (found[0], address[1]) if found else None

    def _allow_proxies(self) -> None:
        """The host of each HTTP request is checked before it is sent to one."""
        for name, url in list(os.environ.items()):
            if url and name.lower() in _PROXIES:
                self._hosts.add(address_of(url if "://" in url else f"http://{url}"))


def is_local_name(host: str) -> bool:
    """Whether looking it up tells nothing of a wish to reach another machine."""
    own = socket.gethostname().lower()
    return (
        not host
        or bool(as_address(host))
        or host.lower().partition(".")[0] in ("localhost", own, own.partition(".")[0])
    )
