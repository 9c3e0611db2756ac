"""The audit hook, which sees files, sockets, and the processes that no other hook does."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from context_time_machine import records
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.faults import report_fault
from context_time_machine.recorder.system_calls import files
from context_time_machine.recorder.system_calls.listing import Described, command_of, is_covered, list_call

# It opens a file at every step, and so is let go before any other work.
_RECORD_WRITING = records.__name__


def _socket(operation: str, socket: Any, address: Any) -> Described:
    if isinstance(address, tuple):
        host = os.fsdecode(address[0])
        return operation, {"address": f"[{host}]:{address[1]}" if ":" in host else f"{host}:{address[1]}"}
    return operation, {"address": os.fsdecode(address)}


# A listed request or subprocess causes these too.
_LOWER_EVENTS: dict[str, Callable[..., Described]] = {
    "socket.connect": partial(_socket, "connect"),
    "socket.sendto": partial(_socket, "send"),
    "socket.bind": partial(_socket, "bind"),
    "os.system": lambda command: ("run", {"command": command_of(command)}),
    "os.posix_spawn": lambda path, words, environment: ("run", {"command": command_of(words)}),
    "os.exec": lambda path, words, environment: ("exec", {"command": command_of(words)}),
    "os.fork": lambda: ("fork", {}),
    "os.forkpty": lambda: ("fork", {}),
}
_EVENTS: dict[str, Callable[..., Described]] = {
    **files.EVENTS,
    **_LOWER_EVENTS,
    "os.kill": lambda pid, signal: ("kill", {"pid": pid, "signal": signal}) if signal else None,
    "os.killpg": lambda group, signal: ("kill", {"pid": -group, "signal": signal}) if signal else None,
}


def listen() -> None:
    """Called whenever a recording or a player has started."""
    if any(recording.options.system_calls for recording in active.recordings.copy()):
        _add_hook()


@cache
def _add_hook() -> None:
    """It can never be removed, and is called for every `id()`, so it does as little as it can."""
    # A closure, because a module's names are cleared while the interpreter still raises events.
    events, recordings, report = _EVENTS, active.recordings, report_fault

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events and recordings:
            try:
                _hear(event, arguments)
            except Exception as error:
                report(error)

    sys.addaudithook(hook)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LOWER_EVENTS and is_covered():
        return
    frame = sys._getframe(1).f_back
    # With no frame, it is the interpreter that opens the program.
    if frame is None or str(frame.f_globals.get("__package__")).startswith(_RECORD_WRITING):
        return
    if event.startswith("shutil."):
        frame = frame.f_back
    list_call(lambda: _EVENTS[event](*arguments), frame)
