"""Stop the effects of one player's Python code before they happen.

Inside the sandbox, which sees everything, it only tells that what the sandbox cannot know.
"""

import errno
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from types import FrameType
from typing import Any, Literal, TypeVar

from context_time_machine.recorder.core.guards import OWN_SERVICE, SEND_EVENT, guard_in_charge, is_fetching
from context_time_machine.recorder.core.scope import get_scope
from context_time_machine.replay.containment.bounds import Bounds, ContainedPlayer
from context_time_machine.replay.containment.denials import LIVE_CHILD, Blocked, Denial
from context_time_machine.replay.containment.network import addresses_of
from context_time_machine.replay.containment.python import audit, databases, events
from context_time_machine.replay.containment.python.events import CHANGES
from context_time_machine.replay.containment.python.housekeeping import (
    is_fetching_credentials,
    is_housekeeping,
    is_network_housekeeping,
    is_starting_a_tool_server,
)
from context_time_machine.replay.containment.python.open_files import OpenFiles, holders_of, open_for_writing
from context_time_machine.replay.containment.python.sockets import Sockets, is_local_name
from context_time_machine.replay.containment.system.starters import Starters, this_thread
from context_time_machine.replay.containment.system.supervisor import Message, tell
from context_time_machine.replay.containment.writable_paths import PathChange
from context_time_machine.replay.refusals import Stopped, refusal
from context_time_machine.replay.settings import Terms

T = TypeVar("T")

AGENT = "the agent"


class PythonGuard:
    def __init__(self, player: ContainedPlayer, terms: Terms) -> None:
        # Weakly, so that the hooks go as soon as nothing else holds the player.
        self._player: ContainedPlayer = weakref.proxy(player)
        self._terms = terms
        known_secrets = getattr(player, "known_secrets", None)
        blocked = Blocked(terms, player.findings, known_secrets and known_secrets.mask)
        self.bounds = Bounds(terms, player.settings.allow_hosts, blocked)
        self.is_in_the_sandbox = tell(terms.id, "hello")
        self._starters = Starters(self.bounds)
        # The numbers of the tools that the user asked to run for real.
        self.live_tools: set[int | None] = set()
        self._windows = 0
        self._open_files: OpenFiles | None = None

    def watch_what_is_open(self) -> None:
        descriptors = open_for_writing()
        holders = holders_of([opened for opened in descriptors or () if self._is_shut(opened.path)])
        self._open_files = OpenFiles(holders, _check_write)
        # This walks the heap too. SQLite opens a file to read as well, and with no file object.
        if descriptors is None or any(
            descriptor.is_readable and not holders.get(descriptor) for descriptor in descriptors
        ):
            databases.watch_open_ones(is_database_shut)
        self._sockets.note_older()

    def close(self) -> None:
        if self._open_files:
            self._open_files.close()
        self.bounds.blocked.settle()
        self._starters.close()

    @cached_property
    def _sockets(self) -> Sockets:
        return Sockets(self.bounds)

    @contextmanager
    def window(self, subject: Literal["tool", "fetch"]) -> Iterator[None]:
        """Native code and children may use the network meanwhile, since they may be doing its work."""
        self._windows += 1
        self._tell("tool-begins" if subject == "tool" else "fetch-begins")
        try:
            yield
        finally:
            self._windows -= 1
            self._tell("tool-ends" if subject == "tool" else "fetch-ends")

    def start_child(self, wrapped: Callable[..., T], args: Any, kwargs: Any) -> T:
        is_free = self.is_in_the_sandbox or getattr(this_thread, "is_ours", False) or self.is_off()
        if is_free or self._may_write() or is_housekeeping(sys._getframe(), in_a_hook=True):
            return wrapped(*args, **kwargs)
        return self._starters.run(wrapped, args, kwargs)

    def connect_database(self, wrapped: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        file = databases.file_of(args[0] if args else kwargs.get("database", ""))
        if not file or (not os.path.exists(file) and self._is_shut(file)):
            return wrapped(*args, **kwargs)
        # In the sandbox, SQLite falls back on opening the file to read.
        self._tell("quiet-begins")
        try:
            with audit.unguarded():
                connection = wrapped(*args, **kwargs)
        finally:
            self._tell("quiet-ends")
        databases.watch(connection, [file], is_database_shut)
        return connection

    def check_request(self, address: str, is_telemetry: bool) -> None:
        """An HTTP request before a fork's step. It may be on a connection that is older than the block."""
        if self.is_off() or address == OWN_SERVICE:
            return
        with audit.unguarded():
            if self._is_with_a_tool_server() or is_fetching_credentials():
                self._sockets.allow(address)
            host, _, port = address.rpartition(":")
            if self._may_connect() or self._sockets.is_allowed_name(host, port) or not port.isdigit():
                return
            found = addresses_of(host) if is_local_name(host) else ()
            if not found or (
                not self.is_in_the_sandbox and all(self._sockets.check_address(ip, int(port)) for ip in found)
            ):
                self._refuse(Denial() if is_telemetry else Denial("connect", address))

    def hear(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        if event == "socket.bind" and not self.is_in_the_sandbox:
            denial = self._sockets.check_binding(*arguments)
            if denial and not self.is_off() and not self._may_write():
                self._refuse(denial)
        elif self.is_off():
            return
        elif event in audit.LOOKUPS:
            self._on_lookup(event, arguments, frame)
        elif event == SEND_EVENT:
            if peer := self._sockets.older_peer(arguments[0]):
                self._on_send(arguments[0], peer, frame)
        elif event in audit.SENDS:
            if arguments[1] is not None:
                self._on_send(arguments[0], arguments[1], frame)
        elif not self.is_in_the_sandbox and not self._may_write():
            denial = self._judge(event, arguments, frame)
            # What would fail anyway is left to fail as it would.
            if denial and denial.code not in (errno.EEXIST, errno.ENOENT) and not is_housekeeping(frame):
                self._refuse(denial)

    def is_database_shut(self, file: str, is_reported: bool, frame: FrameType | None) -> bool:
        with audit.unguarded():
            is_shut = self._is_shut(file) and not is_housekeeping(frame)
            if is_shut and is_reported:
                self._report(Denial("database", file))
        return is_shut

    def _is_shut(self, file: str) -> bool:
        is_free = self.is_off() or self._may_write()
        return not is_free and bool(self.bounds.paths.check(PathChange("write", file, True)))

    def _judge(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> Denial | None:
        if event in CHANGES:
            changes = (change for change in CHANGES[event](*arguments) if change.path)
            return next(filter(None, map(self.bounds.paths.check, changes)), None)
        if event == "sqlite3.connect":
            file = databases.file_of(arguments[0])
            return Denial("database", file) if file and self._is_shut(file) else None
        if event in ("os.kill", "os.killpg"):
            pid = arguments[0] if event == "os.kill" else -arguments[0]
            return self.bounds.members.check_signal(os.getpid(), pid) if arguments[1] else None
        words = events.COMMANDS[event](*arguments)
        if events.is_hooked_python(words) or is_housekeeping(frame):
            return None
        needs_servers = self._terms.is_fork or self._player.settings.live_tools
        if self._may_connect() or (needs_servers and is_starting_a_tool_server()):
            self._player.findings.notes.add(LIVE_CHILD)
            return None
        return Denial("run", events.shown(words))

    def _on_lookup(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        is_by_name = event in audit.LOOKUPS[:2]
        host = os.fsdecode(arguments[0] or "") if is_by_name else ""
        self._learn_hosts()
        if self._may_connect() or self._sockets.is_allowed_name(host, arguments[1:] and arguments[1]):
            self._tell("allow-lookups")
        elif is_local_name(host) or is_network_housekeeping(frame):
            self._tell("drop-lookups")
        else:
            self._refuse(Denial("lookup", host))

    def _on_send(self, sock: Any, address: Any, frame: FrameType | None) -> None:
        self._learn_hosts()
        if self._may_connect() or self._sockets.is_allowed(sock, address):
            self._tell("allow")
        elif self.is_in_the_sandbox:
            if self._windows:
                self._tell("judge")
        elif (denial := self._sockets.check(sock, address)) and not is_network_housekeeping(frame):
            self._refuse(denial)

    def _learn_hosts(self) -> None:
        for address in list(self._player.tool_servers):
            self._sockets.allow(address)

    def _report(self, denial: Denial) -> None:
        self.bounds.blocked.add(denial, AGENT)

    def _refuse(self, denial: Denial) -> None:
        blocked = self.bounds.blocked
        self._report(denial)
        if not denial.effect or denial.awaited_port:
            raise OSError(denial.code, os.strerror(denial.code))
        # Before a fork's step the agent may go on, and so gets the error that the sandbox would give.
        if blocked.mismatch is None:
            raise PermissionError(errno.EACCES, blocked.explain(denial, AGENT))
        error = self._player.refuse(blocked.mismatch)
        raise error if isinstance(error, Stopped) else refusal(blocked.explain(denial, AGENT))

    def _tell(self, message: Message) -> None:
        if self.is_in_the_sandbox:
            with audit.unguarded():
                tell(self._terms.id, message)
        elif message.startswith(("tool", "fetch")):
            self._starters.supervisor.hear(os.getpid(), message)

    def is_off(self) -> bool:
        player = self._player
        is_suspended = player.settings.containment.get("is_suspended")
        return bool(is_suspended or self.bounds.is_lifted or (self._terms.is_fork and player.has_gone_live()))

    def _is_with_a_tool_server(self) -> bool:
        tool = get_scope().tool
        return self._terms.is_fork and tool is not None and tool.is_protocol and "mcp" in tool.frameworks

    def _is_in_a_live_tool(self) -> bool:
        if get_scope().parent in self.live_tools:
            return True
        # A child may be doing the work of one in another process.
        if self.is_in_the_sandbox:
            with audit.unguarded():
                return not self._windows and tell(self._terms.id, "is-a-tool-running")
        return self._player.was_started_for_real

    def _may_connect(self) -> bool:
        return is_fetching.get() or self._is_in_a_live_tool() or self._is_with_a_tool_server()

    def _may_write(self) -> bool:
        return is_fetching.get() or (self._terms.has_no_copy and self._is_in_a_live_tool())


def _check_write(path: str) -> None:
    audit.hear("open", (path, "a", os.O_WRONLY))


def is_database_shut(file: str, is_reported: bool) -> bool:
    """A connection outlasts a player, and so asks whichever is in charge."""
    guard = guard_in_charge()
    if not isinstance(guard, PythonGuard) or getattr(this_thread, "is_ours", False):
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals is vars(databases):
        frame = frame.f_back
    return guard.is_database_shut(file, is_reported, frame)
