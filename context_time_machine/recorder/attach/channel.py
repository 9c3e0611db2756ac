"""The Unix socket of a process on standby: its address, who is at the other end, and lines of JSON."""

import json
import os
import socket
import struct
import sys
import time
from contextlib import suppress
from typing import Any

PROTOCOL = 1
NOT_ON_WINDOWS = "a running process cannot be attached on Windows; use `timemachine record -- CMD`"

# An abstract name needs no file, and goes when its process does.
HAS_ABSTRACT_NAMES = sys.platform == "linux"
# Not TMPDIR, which may differ between the two processes.
SHARED_FOLDER = "/tmp"

_MAX_MESSAGE_BYTES = 1 << 20
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2


def address_of(pid: int) -> str:
    if HAS_ABSTRACT_NAMES:
        # Containers that share a network may each have a process with this id.
        namespace = 0
        with suppress(OSError):
            namespace = os.stat("/proc/self/ns/pid").st_ino
        return f"\0timemachine-{namespace}-{pid}"
    from pathlib import Path

    from context_time_machine.common.user_files import private_folder

    return str(private_folder(Path(SHARED_FOLDER, f"timemachine-{os.geteuid()}")) / str(pid))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = b""

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()

    def peer(self) -> tuple[int | None, int]:
        """The other end's process id, where the kernel gives it, and its user."""
        ask = self._connection.getsockopt
        if sys.platform == "linux":
            pid, user, _ = struct.unpack("iII", ask(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        else:
            _, user = struct.unpack_from("II", ask(_SOL_LOCAL, _LOCAL_PEERCRED, 256))
            pid = ask(_SOL_LOCAL, _LOCAL_PEERPID) if sys.platform == "darwin" else None
        return pid, user

    def send(self, **message: object) -> None:
        self._connection.settimeout(5)
        # The agent may have given SIGPIPE back its power to kill.
        self._connection.sendall(json.dumps(message).encode() + b"\n", getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self, seconds: float) -> dict[str, Any]:
        """Raises TimeoutError, another OSError if the peer has gone, or ValueError for what is no message."""
        deadline = time.monotonic() + seconds
        while b"\n" not in self._unread:
            if len(self._unread) > _MAX_MESSAGE_BYTES:
                raise ValueError("the message is too long")
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._connection.settimeout(left)
            if not (piece := self._connection.recv(1 << 16)):
                raise ConnectionResetError
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        message = json.loads(line)
        if not isinstance(message, dict):
            raise ValueError("the message is not an object")
        return message
