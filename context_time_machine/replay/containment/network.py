"""Which addresses a run may reach: its own servers, and the hosts that the user allowed."""

import errno
import os
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import ip_address

from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.containment.listeners import (
    Address,
    is_this_machine,
    listening_at,
    plain,
    sockets_of,
)
from context_time_machine.replay.containment.processes import HAS_PROC, Members, all_processes

DNS_PORT = 53
# OpenTelemetry, StatsD and Datadog. Their clients report in the background, and do without.
_TELEMETRY_PORTS = (4317, 4318, 8125, 8126)
_USER_DATABASES = re.compile(r"(/var)?/run/(nscd|systemd/userdb)/.*|/var/lib/sss/pipes/nss")
_SYSTEM_LOGS = re.compile(r"/dev/log|/run/systemd/(journal/.*|notify|resolve/.*)|(/private)?/var/run/syslog")


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return plain(ip_address(host.strip("[]").partition("%")[0]))
    return None


def addresses_of(host: str) -> set[Address]:
    if address := as_address(host):
        return {address}
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return set(filter(None, (as_address(str(each[4][0])) for each in found)))
    return set()


class Hosts:
    """Each is a host, a `host:port` or `*`."""

    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self._allowed: dict[tuple[str, int | None], set[Address]] = {}
        for each in allowed:
            self.add(each)

    def __bool__(self) -> bool:
        return bool(self._allowed)

    def add(self, allowed: str) -> None:
        host, _, port = allowed.lower().rpartition(":")
        if host and port.isdigit():
            self._allowed.setdefault((host.strip("[]"), int(port)), set())
        # An IPv6 address reads both ways.
        if not (host and port.isdigit()) or as_address(allowed):
            self._allowed.setdefault((allowed.lower().strip("[]"), None), set())

    @property
    def has_names(self) -> bool:
        return any(name != "localhost" and not as_address(name) for name, _ in list(self._allowed))

    def has_name(self, host: str) -> bool:
        return any(name in ("*", host.lower()) for name, _ in list(self._allowed))

    def has(self, address: Address, port: int) -> bool:
        fitting = {name: known for (name, at), known in list(self._allowed.items()) if at in (None, port)}
        if "*" in fitting or any(address in known for known in fitting.values()):
            return True
        for name, known in fitting.items():
            known |= addresses_of(name)
        return any(address in known for known in fitting.values())


class Network:
    def __init__(
        self, hosts: Hosts, members: Members, older: Iterable[str], on_own_port: Callable[[int], None]
    ) -> None:
        self.hosts = hosts
        self._members = members
        self._on_own_port = on_own_port
        self._older = set(older)
        self.bound_paths: set[str] = set()

    def check_address(self, pid: int, address: Address, port: int, is_datagram: bool) -> Denial | None:
        if self.hosts.has(address, port):
            return None
        target = f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
        denial = Denial("connect", target)
        if HAS_PROC and is_this_machine(address):
            listening = listening_at(pid, address, port, is_datagram)
            if listening and self._are_own(listening):
                self._on_own_port(port)
                return None
            # The C library connects a datagram socket just to rank the addresses of a name.
            if not listening and port != DNS_PORT:
                denial = Denial() if is_datagram else Denial("connect", target, errno.ECONNREFUSED, port)
        if port == DNS_PORT:
            return None if self.hosts.has_names else Denial("lookup", "a host name")
        return Denial(code=denial.code) if not port or port in _TELEMETRY_PORTS else denial

    def check_path(self, path: str, root: str = "") -> Denial | None:
        """That of a Unix socket. An abstract one's begins with `@`."""
        if path in self.bound_paths or _USER_DATABASES.fullmatch(path):
            return None
        if not path.startswith("@") and not os.path.lexists(root + path):
            return Denial(code=errno.ENOENT)
        return Denial() if _SYSTEM_LOGS.fullmatch(path) else Denial("connect", path)

    def _are_own(self, sockets: set[str]) -> bool:
        own = (
            name
            for process in all_processes()
            if self._members.has(process)
            for name in sockets_of(process.pid)
        )
        return sockets.isdisjoint(self._older) and sockets.issubset(own)
