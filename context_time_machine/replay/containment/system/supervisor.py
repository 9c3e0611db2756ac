"""Answer the system calls that the sandbox's filter holds."""

import errno
import os
import sys
from collections import Counter
from contextlib import suppress
from typing import Literal

from context_time_machine.replay.containment.bounds import Bounds
from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.containment.network import DNS_PORT, Address, Hosts
from context_time_machine.replay.containment.processes import leader_of, name_of, process_of, runs_python
from context_time_machine.replay.containment.system.callers import (
    ON_FILES,
    ON_SOCKETS,
    SIGNALS,
    CallingProcess,
    WouldFail,
)
from context_time_machine.replay.containment.system.seccomp import SystemCallNotice, is_waiting
from context_time_machine.replay.containment.writable_paths import PathChange

Message = Literal[
    # Questions.
    "hello",
    "is-a-tool-running",
    # For the whole run, from the one until the other.
    "tool-begins",
    "tool-ends",
    "fetch-begins",
    "fetch-ends",
    # For this thread's next address: allow it, or judge it as if no live tool were running.
    "allow",
    "judge",
    # For this thread's questions to a name server.
    "allow-lookups",
    "drop-lookups",
    # For the native code of a live fork's Python processes. Its subject is host:port.
    "allow-host",
    # While this thread opens a database, which it may do without the right to write.
    "quiet-begins",
    "quiet-ends",
]

_MESSAGES = "/dev/null/"


def tell(run: str, message: Message, subject: str = "") -> bool:
    """Tell the sandbox what only Python knows. True if this run's heard it, and for a question, says yes.

    It asks to make a folder where none can be. The sandbox sees that call at once, and knows the thread.
    """
    if sys.platform != "linux":
        return False
    try:
        os.mkdir(f"{_MESSAGES}{run}/{message}/{subject}")
    except OSError:
        return False
    return True


_HEARD = Denial(code=0)


class Supervisor:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        # How many live tools, and how many fetches of a credential, each process has under way.
        self._under_way: dict[str, Counter[int]] = {"tool": Counter(), "fetch": Counter()}
        self._next_address: dict[int, str] = {}
        self._lookups: dict[int, Denial | None] = {}
        self._quiet: set[int] = set()
        self._seen: set[int] = set()
        self._native_hosts = Hosts(())

    def hear(self, thread: int, message: str) -> None:
        subject, _, moment = message.partition("-")
        if subject in self._under_way:
            self._under_way[subject][leader_of(thread)] += 1 if moment == "begins" else -1
        elif subject == "quiet":
            (self._quiet.add if moment == "begins" else self._quiet.discard)(thread)
        elif moment == "lookups":
            self._lookups[thread] = None if subject == "allow" else Denial()
        elif subject in ("allow", "judge"):
            self._next_address[thread] = subject

    def decide(self, request: SystemCallNotice, listener: int) -> int | None:
        """The error that the call ends in, or None to let it go on."""
        is_live, blocked = self._bounds.is_lifted, self._bounds.blocked
        if is_live and not self._bounds.terms.stays_guarded:
            return None
        try:
            denial = self._judge(request, CallingProcess(request))
        except WouldFail as error:
            return error.errno
        except Exception as error:
            denial = Denial("unknown", f"{request.name}: {type(error).__name__}")
        if denial and denial.effect and request.thread not in self._quiet and is_waiting(listener, request):
            with suppress(Exception):
                (blocked.add_while_live if is_live else blocked.add)(denial, name_of(request.thread))
        return denial.code if denial else None

    def _judge(self, request: SystemCallNotice, caller: CallingProcess) -> Denial | None:
        bounds, name, thread = self._bounds, request.name, request.thread
        if thread not in self._seen:
            self._seen.add(thread)
            bounds.members.add(leader_of(thread))
        if name in ("mkdir", "mkdirat") and (path := caller.text(name != "mkdir")).startswith(_MESSAGES):
            run, message, subject = [*path.removeprefix(_MESSAGES).split("/", 2), "", ""][:3]
            if run != bounds.terms.id or (message == "is-a-tool-running" and not self._is_network_open()):
                return Denial(code=errno.ENOTDIR)
            if message == "allow-host":
                self._native_hosts.add(subject)
            else:
                self.hear(thread, message)
            return _HEARD
        if name in ON_SOCKETS:
            return self._on_a_socket(request, caller)
        if name not in ON_FILES and name not in SIGNALS:
            return Denial(code=errno.ENOSYS) if name else Denial("unknown", "a 32-bit program", errno.ENOSYS)
        if self._may_do_anything():
            return None
        if name in ON_FILES:
            return self._on_files(caller.changes(), caller)
        if not caller.number(SIGNALS[name]):
            return None
        denial = bounds.members.check_signal(thread, caller.signalled())
        return denial and denial._replace(code=errno.EPERM)

    def _on_files(self, changes: list[PathChange], caller: CallingProcess) -> Denial | None:
        return next(filter(None, (self._bounds.paths.check(change, caller.root) for change in changes)), None)

    def _on_a_socket(self, request: SystemCallNotice, caller: CallingProcess) -> Denial | None:
        network, thread = self._bounds.network, request.thread
        told = self._next_address.pop(thread, None)
        is_allowed = told == "allow" or (told is None and self._is_network_open())
        # Python code in a live fork says what it is doing, so this is its native code.
        is_native = told is None and self._bounds.is_lifted and runs_python(thread)
        for address in caller.addresses():
            if request.name == "bind":
                denial = self._on_binding(address if isinstance(address, str) else address[1], caller)
            elif is_allowed:
                denial = None
            elif isinstance(address, str):
                denial = network.check_path(address, caller.root)
            elif is_native and self._is_open_to_native_code(*address):
                denial = None
            elif is_native and request.name == "connect" and caller.is_datagram():
                # The C library does this to rank the addresses of a name.
                denial = Denial()
            elif address[1] == DNS_PORT and thread in self._lookups:
                denial = self._lookups[thread]
            else:
                denial = network.check_address(thread, *address, caller.is_datagram())
            if denial:
                return denial
        return None

    def _is_open_to_native_code(self, address: Address, port: int) -> bool:
        return port == DNS_PORT or self._native_hosts.has(address, port)

    def _on_binding(self, place: str | int, caller: CallingProcess) -> Denial | None:
        if isinstance(place, int):
            self._bounds.blocked.note_own_port(place)
            return None
        if not place.startswith("@"):
            if os.path.lexists(caller.root + place):
                return Denial(code=errno.EADDRINUSE)
            if not self._may_do_anything() and (
                denial := self._on_files([PathChange("create", place, True)], caller)
            ):
                return denial
        self._bounds.network.bound_paths.add(place)
        return None

    def _is_network_open(self) -> bool:
        return any(map(self._is_under_way, self._under_way))

    def _may_do_anything(self) -> bool:
        return self._is_under_way("fetch") or (self._bounds.terms.has_no_copy and self._is_under_way("tool"))

    def _is_under_way(self, subject: str) -> bool:
        return any(count > 0 and process_of(pid) for pid, count in list(self._under_way[subject].items()))
