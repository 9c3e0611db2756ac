"""Put a command on standby, and ask such a process to start or stop recording. No signal is ever sent."""

import json
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.attach import target
from context_time_machine.recorder.attach.channel import NOT_ON_WINDOWS, PROTOCOL, Channel, address_of
from context_time_machine.recorder.attach.listener import STANDBY_ENTRY
from context_time_machine.recorder.attach.remote import AttachRequest
from context_time_machine.recorder.attach.switch import MAX_SECONDS_FOR_CALLS, not_attached
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.processes.launch import runnable
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE, hooked
from context_time_machine.records.format.layout import store_root

_SECONDS_FOR_AN_ANSWER = 30
_SECONDS_FOR_START_UP = 5
_SECONDS_FOR_THE_MAIN_THREAD = 3


class AttachOptions(NamedTuple):
    """What the person who attaches asks of the record."""

    name: str | None = None
    intent: str | None = None
    redact: Sequence[str] = ()
    system_calls: bool = True
    # The store, as an absolute path.
    root: str | None = None
    # The folder to take snapshots of, or True for the process's own, or False for none.
    workspace: str | bool = True

    def over(self, defaults: "AttachOptions") -> "AttachOptions":
        """Whatever either of the two keeps out of the record stays out."""
        return AttachOptions(
            self.name or defaults.name,
            self.intent or defaults.intent,
            [*defaults.redact, *self.redact],
            self.system_calls and defaults.system_calls,
            self.root or defaults.root,
            defaults.workspace and (defaults.workspace if self.workspace is True else self.workspace),
        )


class Attached(NamedTuple):
    record: Path
    # The records of `tm.record` blocks that were under way.
    blocks: list[str]


class Detached(NamedTuple):
    """A forked child that made no call has no folder. `why_empty` holds if the record has no step."""

    record: Path
    why_empty: str


def exec_on_standby(command: list[str], defaults: AttachOptions) -> NoReturn:
    """The command keeps this process's id, so a shell's `$!` is the one to attach to."""
    if sys.platform == "win32":
        raise BadInput(NOT_ON_WINDOWS)
    if json.loads(os.environ.get(LAUNCH_VARIABLE, "{}")).get("is_offline"):
        raise BadInput("this is inside a rerun, where nothing may go live; leave out `record --standby`")
    command = runnable(command)
    if not shutil.which(command[0]):
        raise BadInput(f"cannot run {command[0]!r}: no such program; give one such as `-- python agent.py`")
    environment = hooked(os.environ, {"entry": STANDBY_ENTRY, "defaults": defaults._asdict()})
    notify(f"process {os.getpid()} is on standby; record it with: timemachine record {os.getpid()}")
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)


def attach(pid: int, attach_options: AttachOptions) -> Attached | None:
    """None if the request has to wait for the process's main thread."""
    _check(pid)
    token = os.urandom(8).hex()

    def request(defaults: Json) -> Json:
        whole = attach_options.over(AttachOptions(**defaults)).over(AttachOptions(root=str(store_root())))
        return {"do": "start", "token": token, "options": whole._asdict()}

    channel = _connect_once_started(pid) or _connect_by_remote_exec(pid, request({}))
    if channel is None:
        return None
    with _talking(pid, channel) as defaults:
        channel.send(**request(defaults))
        answer = _answer(channel)
    return Attached(Path(answer["record"]), answer["blocks"])


def detach(pid: int, on_wait: Callable[[int], None]) -> Detached | None:
    """None if a waiting request was cancelled. `on_wait` is told of calls that are still in flight."""
    _check(pid)
    was_waiting = AttachRequest(pid).cancel()
    try:
        if (channel := _connect(pid)) is None:
            raise not_attached(pid)
        with _talking(pid, channel):
            channel.send(do="stop")
            answer = _answer(channel)
            return Detached(Path(answer["record"]), _await_end(channel, answer["in_flight"], on_wait))
    except BadInput as error:
        if was_waiting and error.args == not_attached(pid).args:
            return None
        raise


def _await_end(channel: Channel, in_flight: int, on_wait: Callable[[int], None]) -> str:
    with suppress(ConnectionError):
        try:
            if in_flight:
                on_wait(in_flight)
            ending = channel.receive(MAX_SECONDS_FOR_CALLS + _SECONDS_FOR_AN_ANSWER)
        except KeyboardInterrupt:
            channel.send(do="stop now")
            ending = _answer(channel)
        return str(ending["why_empty"])
    return "the process ended"


def _check(pid: int) -> None:
    if sys.platform == "win32":
        raise BadInput(NOT_ON_WINDOWS)
    target.check(pid)


def _connect(pid: int) -> Channel | None:
    address = address_of(pid)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_SECONDS_FOR_AN_ANSWER)
    try:
        connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, ConnectionRefusedError | FileNotFoundError):
            return None
        raise _no_answer(pid) from None
    return Channel(connection)


def _connect_once_started(pid: int) -> Channel | None:
    """A script may attach to `$!` before `record --standby` has got as far as the program's first line."""
    for waited in _polling(pid):
        if channel := _connect(pid):
            return channel
        words = target.arguments(pid)
        # A process has no arguments while it is being replaced.
        is_launcher = {b"record", b"--standby"} <= set(words) or (target.HAS_PROC and not any(words))
        if waited > _SECONDS_FOR_START_UP or not (is_launcher or target.launch_entry(pid) == STANDBY_ENTRY):
            break
    return None


def _connect_by_remote_exec(pid: int, request: Json) -> Channel | None:
    sent = AttachRequest(pid)
    try:
        sent.send(request)
        for waited in _polling(pid):
            if channel := _connect(pid):
                return channel
            sent.raise_if_failed()
            if not sent.has_arrived() and waited > _SECONDS_FOR_THE_MAIN_THREAD:
                break
            if waited > _SECONDS_FOR_AN_ANSWER:
                sent.cancel()
                raise _no_answer(pid)
    except KeyboardInterrupt:
        sent.cancel()
        raise
    return None


def _polling(pid: int) -> Iterator[float]:
    """The seconds so far, again and again, for as long as the process is there."""
    started = time.monotonic()
    while True:
        yield time.monotonic() - started
        time.sleep(0.02)
        target.check(pid)


@contextmanager
def _talking(pid: int, channel: Channel) -> Iterator[Json]:
    """Gives the defaults that the process was started with."""
    with channel:
        peer, user = channel.peer()
        # The kernel gives the user that began to listen, and a server's worker gives up root after that.
        if peer not in (pid, None) or user not in (os.geteuid(), 0):
            raise BadInput(f"process {peer} (uid {user}) holds the socket of process {pid}; end it first")
        try:
            greeting = _answer(channel)
            if greeting.get("protocol") != PROTOCOL:
                raise BadInput(
                    f"process {pid} has another version of context-time-machine; use its own `timemachine`"
                )
            yield greeting["defaults"]
        except (OSError, json.JSONDecodeError):
            target.check(pid)
            raise _no_answer(pid) from None


def _answer(channel: Channel) -> Json:
    answer = channel.receive(_SECONDS_FOR_AN_ANSWER)
    if "error" in answer:
        raise BadInput(answer["error"])
    return answer


def _no_answer(pid: int) -> BadInput:
    return BadInput(f"process {pid} does not answer, perhaps as it is busy outside Python; try again later")
