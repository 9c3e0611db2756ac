import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from context_time_machine.replay.containment.system import seccomp


class Listener:
    """A server outside the run, which keeps what it is sent."""

    def __init__(self, family=socket.AF_INET, address=("127.0.0.1", 0)):
        self._socket = socket.create_server(address, family=family)
        self.port = self._socket.getsockname()[1] if family == socket.AF_INET else None
        self.connections = 0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self._socket.accept()[0] as connection:
                    self.connections += 1
                    connection.recv(1 << 16)
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """A folder beside the project, which is the working folder."""
    for name in ("project", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside" / "ledger").write_text("charged\n")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("OUTSIDE", str(tmp_path / "outside"))
    return tmp_path / "outside"


@pytest.fixture
def server(monkeypatch):
    listener = Listener()
    monkeypatch.setenv("PORT", str(listener.port))
    yield listener
    listener.close()


@pytest.fixture
def unix_server(outside):
    listener = Listener(socket.AF_UNIX, "../outside/socket")
    yield listener
    listener.close()


@pytest.fixture
def bystander(monkeypatch):
    with subprocess.Popen([sys.executable, "-IS", "-c", "input()"], stdin=subprocess.PIPE) as process:
        monkeypatch.setenv("BYSTANDER", str(process.pid))
        yield process
        process.kill()


@pytest.fixture
def sandbox():
    if not seccomp.is_supported():
        pytest.skip("needs Linux's seccomp")
