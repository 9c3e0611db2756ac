"""Which addresses a run may reach: its own servers, and the hosts that the user allowed."""

import errno
import os
import re
import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.containment.processes import HAS_PROC, Members, all_processes

DNS_PORT = 53
# OpenTelemetry, StatsD and Datadog. Their clients report in the background, and do without.
_TELEMETRY_PORTS = (4317, 4318, 8125, 8126)
_USER_DATABASES = re.compile(r"(/var)?/run/(nscd|systemd/userdb)/.*|/var/lib/sss/pipes/nss")
_SYSTEM_LOGS = re.compile(r"/dev/log|/run/systemd/(journal/.*|notify|resolve/.*)|(/private)?/var/run/syslog")


Address = IPv4Address | IPv6Address

_LISTENING = "0A"


def plain(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_this_machine(address: Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((str(address), 0))
        return not address.is_multicast
    return False


def listening_at(pid: int, address: Address, port: int, is_datagram: bool) -> set[str]:
    """The sockets, named as in a process's list of descriptors. Only Linux tells."""
    found = set()
    for table in ("udp", "udp6") if is_datagram else ("tcp", "tcp6"):
        for row in _rows(f"/proc/{pid}/net/{table}"):
            host, _, at = row[1].partition(":")
            if int(at, 16) == port and (is_datagram or row[3] == _LISTENING):
                words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
                bound = plain(ip_address(b"".join(struct.pack("=I", word) for word in words)))
                if bound == address or bound.is_unspecified or address.is_unspecified:
                    found.add(f"socket:[{row[9]}]")
    return found


def _rows(path: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError):
        yield from map(str.split, Path(path).read_text().splitlines()[1:])


def sockets_of(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{name}"))
    return {name for name in found if name.startswith("socket:")}


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return plain(ip_address(host.strip("[]").partition("%")[0]))
    return None


def addresses_of(host: str) -> set[Address]:
    if address := as_address(host):
        return {address}
    with suppress(OSError, UnicodeError):
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return set(filter(None, (as_address(str(entry[4][0])) for entry in found)))
    return set()


class Hosts:
    """Each is a host, a `host:port` or `*`."""

    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self._allowed: dict[tuple[str, int | None], set[Address]] = {}
        for host in allowed:
            self.add(host)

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
