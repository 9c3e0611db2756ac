"""Who listens at a port of this machine. Only Linux tells."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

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
    """The sockets, named as in a process's list of descriptors."""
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
