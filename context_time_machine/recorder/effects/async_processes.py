"""The subprocesses of asyncio and uvloop, as `asyncio.create_subprocess_exec` and its like make them."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import Served
from context_time_machine.recorder.effects.effect import (
    LARGEST_RESULT,
    Effect,
    NotingFailure,
    begin,
    described_input,
)
from context_time_machine.recorder.effects.popen import ask_to_run
from context_time_machine.recorder.effects.served_popen import NO_PROCESS
from context_time_machine.recorder.processes import children
from context_time_machine.recorder.system_calls.listing import pending_on

_STREAMS = ("stdin", "stdout", "stderr")


class _Watch:
    """Listens to the protocol, to which the loop hands all that the process writes."""

    def __init__(self, effect: Effect, given: Json) -> None:
        self._effect = effect
        self._steps = effect.recording.steps.count
        self._data = {fd: bytearray() for fd, name in enumerate(_STREAMS) if given[name] == subprocess.PIPE}
        self._open = self._data.keys() - {0}
        self._is_input_over = False
        self._exit_code: int | None = None
        self._transport: Any = None

    def listen(self, target: Any, name: str, note: Callable[..., None]) -> None:
        function = getattr(target, name)

        def tell(*args: Any, **kwargs: Any) -> Any:
            guarded(self._effect.recording, note, *args, *kwargs.values())
            return function(*args, **kwargs)

        setattr(target, name, tell)

    def made(self, protocol: Any) -> None:
        self.listen(protocol, "connection_made", partial(setattr, self, "_transport"))
        self.listen(protocol, "pipe_data_received", self._received)
        self.listen(protocol, "pipe_connection_lost", self._lost)
        self.listen(protocol, "process_exited", self._exited)

    def started(self, protocol: Any) -> None:
        if protocol.stdin is not None:
            self.listen(protocol.stdin, "write", self._written)
            self.listen(protocol.stdin, "writelines", lambda lines: self._effect.give_up())
            for name in ("close", "write_eof"):
                self.listen(protocol.stdin, name, partial(setattr, self, "_is_input_over", True))

    def _written(self, data: bytes) -> None:
        if self._data[0] and any(self._data.get(fd) for fd in (1, 2)):
            self._effect.give_up()  # The agent talks with it.
        self._received(0, data)

    def _received(self, fd: int, data: bytes) -> None:
        if self._effect.is_open:
            self._data[fd] += data
            if len(self._data[fd]) > LARGEST_RESULT or (fd and self._data.get(0) and not self._is_input_over):
                self._effect.give_up()

    def _lost(self, fd: int, error: BaseException | None) -> None:
        self._open.discard(fd)
        self._end_if_over()

    def _exited(self) -> None:
        self._exit_code, self._transport = self._transport.get_returncode(), None
        self._end_if_over()

    def _end_if_over(self) -> None:
        if self._exit_code is None or self._open:
            return
        result: Json = {_STREAMS[fd]: bytes(data) for fd, data in self._data.items() if fd and data}
        if given := described_input(self._data.get(0)):
            result["input"] = given
        if self._exit_code < 0 and self._effect.recording.steps.count != self._steps:
            self._effect.give_up()  # It ran in the background until it was stopped.
        self._effect.ended(result | {"exit_code": self._exit_code})


def _makes_streams(factory: Any) -> bool:
    return getattr(factory, "__module__", None) == "asyncio.subprocess"


async def _hook(wrapped: Hook, loop: Any, args: Any, kwargs: Any, *, is_script: bool) -> Any:
    if len(args) < 2 or not _makes_streams(args[0]):
        return await wrapped(*args, **kwargs)
    given = dict.fromkeys(_STREAMS, subprocess.PIPE) | kwargs
    effect = begin(lambda: ask_to_run(args[1] if is_script else args[1:], given))
    if isinstance(effect, Served):
        children.count_as_started()
        if "failure" in effect.result:
            await effect.wait_async()
        protocol = args[0]()
        return _ServedTransport(effect, loop, protocol, given).start(), protocol
    if effect is None:
        return await wrapped(*args, **kwargs)
    watch, factory = _Watch(effect, given), args[0]

    def make_protocol() -> Any:
        guarded(effect.recording, watch.made, protocol := factory())
        return protocol

    with NotingFailure(effect):
        transport, protocol = await wrapped(make_protocol, *args[1:], **kwargs)
    watch.started(protocol)
    return transport, protocol


class _ServedTransport:
    """The transport of the process, and of each of its pipes."""

    def __init__(self, served: Served, loop: Any, protocol: Any, given: Json) -> None:
        self._served = served
        self._loop = loop
        self._protocol = protocol
        self._pipes = [fd for fd, name in enumerate(_STREAMS) if given[name] == subprocess.PIPE]
        self._input = bytearray()
        self._is_input_over = False
        self._exit_code: int | None = None
        self._has_exited = sys.modules["asyncio"].Event()
        self._task: Any = None

    def start(self) -> "_ServedTransport":
        self._protocol.connection_made(self)
        # One that a signal ended waits for that signal again, as it would for a timeout.
        if "input" not in self._served.result and self._served.result["exit_code"] not in (-9, -15):
            self.send_signal()
        return self

    async def _deliver(self) -> None:
        result = self._served.result
        try:
            await self._served.wait_async()
        finally:
            for fd in self._pipes:
                if fd and (data := result.get(_STREAMS[fd])):
                    self._protocol.pipe_data_received(fd, data)
                self._protocol.pipe_connection_lost(fd, None)
            self._exit_code = result["exit_code"]
            self._protocol.process_exited()
            self._has_exited.set()

    def send_signal(self, number: int = 0) -> None:
        self._task = self._task or self._loop.create_task(self._deliver())

    terminate = kill = send_signal

    async def _wait(self) -> int | None:
        await self._has_exited.wait()
        return self._exit_code

    def get_returncode(self) -> int | None:
        return self._exit_code

    def get_pid(self) -> int:
        return NO_PROCESS

    def get_pipe_transport(self, fd: int) -> "_ServedTransport | None":
        return self if fd in self._pipes else None

    def write(self, data: bytes) -> None:
        self._input += data

    def close(self) -> None:
        """The agent has no more input."""
        if not self._is_input_over and self._exit_code is None:
            self._is_input_over = True
            self._served.check_input(described_input(self._input))
            if self._served.result["exit_code"] not in (-9, -15):
                self.send_signal()

    write_eof = close

    def is_closing(self) -> bool:
        return self._is_input_over

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return default

    def pause_reading(self) -> None:
        pass

    resume_reading = pause_reading


def _exit_hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    if args and args[0] is not None and (pending := pending_on(getattr(transport, "_proc", None))):
        pending.ended(exit_code=args[0])
    return wrapped(*args, **kwargs)


def _hook_for(is_script: bool) -> Callable[[object], Hook]:
    return lambda _: partial(_hook, is_script=is_script)


PATCH_POINTS = (
    PatchPoint("asyncio.base_subprocess", "BaseSubprocessTransport", "_process_exited", lambda _: _exit_hook),
    *(
        PatchPoint(module, loop, method, _hook_for(method == "subprocess_shell"))
        for module, loop in (("asyncio.base_events", "BaseEventLoop"), ("uvloop", "Loop"))
        for method in ("subprocess_exec", "subprocess_shell")
    ),
)
