"""Standby: a thread that waits on a socket. Nothing is hooked, and the recorder is not loaded."""

import _thread
import atexit
import os
import re
import signal
import socket
import sys

# Before 3.13, whichever thread imports this first is taken for the main one, and exit waits for it.
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.attach import channel
from context_time_machine.recorder.attach.channel import Channel
from context_time_machine.recorder.attach.switch import Switch
from context_time_machine.recorder.notices import notify

STANDBY_ENTRY = f"{__name__}:stand_by_with_defaults"
REQUEST_ENTRY = f"{__name__}:take_request"

_PAUSE_AFTER_FAILURE = 1.0


class _Listener:
    def __init__(self) -> None:
        self._bind()
        # The thread inherits the mask. A signal that the agent waits for must never be handed to it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            # Unlike a `threading` thread, nothing lists it and nothing waits for it.
            _thread.start_new_thread(self._serve, ())
        except RuntimeError:
            self.close()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def close(self) -> None:
        if self._is_ours():
            self._socket.close()
        else:
            self._socket.detach()

    def remove_file(self) -> None:
        if not channel.HAS_ABSTRACT_NAMES:
            with suppress(OSError):
                os.unlink(self._address)

    def _bind(self) -> None:
        self._address = channel.address_of(os.getpid())
        self.remove_file()
        fresh = socket.socket(socket.AF_UNIX)
        try:
            fresh.settimeout(None)
            fresh.bind(self._address)
            fresh.listen()
        except OSError:
            fresh.close()
            raise
        self._socket, self._identity = fresh, os.fstat(fresh.fileno())

    def _is_ours(self) -> bool:
        """A daemon closes every descriptor, and may then get our number for a socket of its own."""
        try:
            return os.path.samestat(os.fstat(self._socket.fileno()), self._identity)
        except OSError:
            return False

    def _serve(self) -> None:
        """One client at a time, so that a crowd of them cannot use up the agent's descriptors."""
        while True:
            try:
                if not self._is_ours():
                    self._socket.detach()
                    self._bind()
                connection = self._socket.accept()[0]
            except Exception:
                time.sleep(_PAUSE_AFTER_FAILURE)
                continue
            with suppress(Exception), Channel(connection) as client:
                _switch.serve(client)


_switch = Switch()
_listener: _Listener | None = None
_starting = _thread.allocate_lock()


def standby() -> None:
    """Let `timemachine record PID` attach to this process. Until it does, nothing is recorded or hooked."""
    if sys.platform == "win32":
        notify(channel.NOT_ON_WINDOWS)
        return
    try:
        _listen()
    except (OSError, RuntimeError) as error:
        notify(f"cannot stand by ({error}); the agent goes on, but cannot be attached")


def stand_by_with_defaults(launch: dict[str, Any]) -> None:
    """Called before the first line of each Python process under `timemachine record --standby`."""
    _switch.defaults = launch["defaults"]
    standby()


def take_request(launch: dict[str, Any]) -> None:
    """Called by the script that `sys.remote_exec` ran, perhaps long after its sender has gone."""
    with _switch.turn:
        # In this order, a `--stop` finds either the request or the socket.
        _listen()
        _switch.start_from_file(launch["request"])


def _listen() -> None:
    global _listener
    with _starting:
        _listener = _listener or _Listener()


_PYTHON_WARNS = sys.version_info >= (3, 12)
_MESSAGE = re.compile(r"This process \(pid=\d+\) is multi-threaded, use of fork")
_FILTER = ("ignore", _MESSAGE, DeprecationWarning, None, 0)


def _mute_fork_warning() -> None:
    """From 3.12, Python warns of a fork in a process with threads. Only the agent's own should cause that."""
    if not _PYTHON_WARNS:
        return
    # Not `filterwarnings`, after which every warning that has been shown once would be shown again.
    filters: Any = warnings.filters
    with suppress(ValueError):
        filters.remove(_FILTER)
    if _thread_count() <= 2:
        filters.insert(0, _FILTER)


def _thread_count() -> int:
    try:
        return len(os.listdir("/proc/self/task"))
    except OSError:
        return threading.active_count() + 1


def _before_fork() -> None:
    if _listener is not None:
        _switch.before_fork()
        _mute_fork_warning()


def _after_fork() -> None:
    global _listener, _starting
    _starting = _thread.allocate_lock()
    _switch.after_fork()
    inherited, _listener = _listener, None
    if inherited is not None:
        with suppress(OSError, RuntimeError):
            inherited.close()
            _listen()


@atexit.register
def _at_exit() -> None:
    # Registered early, so that it runs after the agent's own handlers, which may call a model.
    _switch.end_with_process()
    if _listener is not None:
        _listener.remove_file()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
