"""The audit hook, which shows each effect of Python code to the guard of the player in charge."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.guards import SEND_EVENT, guard_in_charge
from context_time_machine.replay.containment.python.events import CHANGES, COMMANDS
from context_time_machine.replay.containment.python.open_files import forget_holders, known_holders
from context_time_machine.replay.containment.system.seccomp import CHANGING
from context_time_machine.replay.containment.system.starters import this_thread

SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_OTHERS = ("socket.bind", "os.kill", "os.killpg", "sqlite3.connect", SEND_EVENT)
_EVENTS = frozenset({*CHANGES, *COMMANDS, *SENDS, *LOOKUPS, *_OTHERS})


@contextmanager
def unguarded() -> Iterator[None]:
    """For the guard's own work."""
    before, this_thread.is_ours = getattr(this_thread, "is_ours", False), True
    try:
        yield
    finally:
        this_thread.is_ours = before


@cache
def listen() -> None:
    """The hook can never be removed, and is called for every `id()`, so it does as little as it can."""
    # A closure, because a module's names are cleared while the interpreter still raises events.
    events, players, changing = _EVENTS, active.players, CHANGING
    holders, forget = known_holders, forget_holders

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events and (event != "open" or arguments[2] & changing):
            if holders and event == "open":
                forget(arguments[0])
            if players:
                hear(event, arguments)

    sys.addaudithook(hook)


def hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not getattr(this_thread, "is_ours", False) and (guard := guard_in_charge()):
        with unguarded():
            guard.hear(event, arguments, sys._getframe(1).f_back)
