"""`subprocess.Popen`, `os.system` and the processes of `multiprocessing`, which are only listed."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.origin import callers, is_in
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.effects import path_names
from context_time_machine.recorder.effects.effect import (
    LARGEST_RESULT,
    Effect,
    NotingFailure,
    begin,
    described_input,
)
from context_time_machine.recorder.effects.pipes import WatchedPipe
from context_time_machine.recorder.effects.served_popen import NO_PROCESS, ServedProcess
from context_time_machine.recorder.processes import children
from context_time_machine.recorder.system_calls.files import absolute
from context_time_machine.recorder.system_calls.listing import (
    Covering,
    Described,
    begin_listing,
    command_of,
    pending_on,
    set_pending,
)

_WATCH = "_timemachine_watch"
_SECONDS_TO_EXIT = 0.05


def ask_to_run(command: Any, given: Json) -> EffectRequest | None:
    """None where it reads or writes another process's pipe, or a file that is already open."""
    ends = (None, subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT, sys.stdin, sys.stdout, sys.stderr)
    streams = {name: given.get(name) for name in ("stdin", "stdout", "stderr")}
    if given.get("pass_fds") or not all(stream in ends or stream in (0, 1, 2) for stream in streams.values()):
        return None
    words = command_of(command)
    arguments: Json = {"command": path_names.in_texts(path_names.steady, words)}
    if given.get("cwd") is not None:
        arguments["cwd"] = path_names.steady(os.path.abspath(os.fsdecode(given["cwd"])))
    if piped := [name for name, stream in streams.items() if stream == subprocess.PIPE]:
        arguments["pipes"] = " ".join(piped)
    if any(given.get(name) for name in ("text", "universal_newlines", "encoding", "errors")):
        arguments["text"] = True
    return EffectRequest("subprocess", arguments)


class _Watch:
    """It ends when the agent has read the process's output and knows of its exit, in either order."""

    def __init__(self, effect: Effect, process: Any) -> None:
        self.effect = effect
        self.is_communicating = False
        self.result: Json = {"exit_code": None}
        self._pid = process.pid
        self._pieces: dict[str, list[Any]] = {}
        self._unfinished: set[str] = set()
        self._closed: set[str] = set()
        self._size = self._reads = 0
        for name in ("stdin", "stdout", "stderr"):
            if (pipe := getattr(process, name)) is not None:
                setattr(process, name, WatchedPipe(pipe, name, self))
                if name != "stdin":
                    self._pieces[name] = []
                    self._unfinished.add(name)
        effect.on_leaving = self._leave

    def read(self, name: str, data: Any, is_at_end: bool) -> None:
        if self.is_communicating or not self.effect.is_open:
            return
        self._add(name, data)
        self._reads += bool(data)
        if is_at_end and name in self._unfinished:
            self._unfinished.discard(name)
            if not self._unfinished and self.result["exit_code"] is None:
                self.result["exit_code"] = _exit_code_soon(self._pid)
            self._end_if_over()

    def closed(self, name: str) -> None:
        self._closed.add(name)
        self._end_if_over()

    def used_otherwise(self) -> None:
        """The agent talks with it, or reads it in a way that is not seen."""
        if not self.is_communicating:
            self.effect.give_up()

    def communicated(self, outputs: tuple[Any, Any]) -> None:
        for name, data in zip(("stdout", "stderr"), outputs, strict=True):
            self._add(name, data)
        self._unfinished.clear()
        self._end_if_over()

    def timed_out(self, error: subprocess.TimeoutExpired) -> None:
        so_far = {"output": error.output, "stderr": error.stderr}
        if sum(len(output or "") for output in so_far.values()) > LARGEST_RESULT:
            self.effect.give_up()
        self.result |= {"timeouts": self.result.get("timeouts", 0) + 1, "so_far": so_far}

    def signalled(self) -> None:
        if "timeouts" not in self.result and self.result["exit_code"] is None:
            self.effect.give_up()

    def exited(self, exit_code: int) -> None:
        self.result.setdefault("reads_before_exit", self._reads)
        self.result["exit_code"] = exit_code
        self._end_if_over()

    def _add(self, name: str, data: Any) -> None:
        if data:
            self._pieces[name].append(data)
            self._size += len(data)
        if self._size > LARGEST_RESULT:
            self.effect.give_up()

    def _end_if_over(self) -> None:
        if self.result["exit_code"] is not None and self._unfinished <= self._closed:
            self._end()

    def _leave(self, is_last: bool) -> None:
        if self.result["exit_code"] is None and len(self._unfinished) == len(self._pieces):
            self.effect.give_up()  # It goes on in the background.
        else:
            self._end()

    def _end(self) -> None:
        if not self.is_communicating:
            outputs = {name: pieces[0][:0].join(pieces) for name, pieces in self._pieces.items() if pieces}
            unread = {"unread": sorted(self._unfinished)} if self._unfinished else {}
            self.effect.ended({"reads_before_exit": self._reads} | self.result | outputs | unread)


def _exit_code_soon(pid: int) -> int | None:
    """Of one that has closed its output. It is left for the agent to wait for."""
    deadline = time.monotonic() + _SECONDS_TO_EXIT
    with suppress(AttributeError, OSError):
        while time.monotonic() < deadline:
            if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
                return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
            time.sleep(0.001)
    return None


def _start_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(children.POPEN_PARAMETERS, args, strict=False)) | kwargs
    effect = begin(lambda: None if _is_asyncios() else ask_to_run(given["args"], given))
    if isinstance(effect, Served):
        children.count_as_started()
        ServedProcess(effect, process, given)
        return
    pending = begin_listing(lambda: _listed_run(given["args"], given.get("cwd")))
    with NotingFailure(effect), Covering(pending):
        wrapped(*args, **kwargs)
    set_pending(process, pending)
    if effect:
        vars(process)[_WATCH] = _Watch(effect, process)


def _listed_run(command: Any, cwd: Any = None) -> Described:
    return "run", {"command": command_of(command)} | ({} if cwd is None else {"cwd": absolute(cwd)})


def _is_asyncios() -> bool:
    """Its own hook has seen it."""
    return any(is_in(module, "asyncio") for _, module, _ in callers(sys._getframe(), in_a_hook=True)[:1])


def _watch_of(process: Any) -> _Watch | None:
    watch: _Watch | None = vars(process).get(_WATCH)
    return watch if watch and watch.effect.is_open else None


def _communicate_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    if (watch := _watch_of(process)) is None:
        return wrapped(*args, **kwargs)
    if given := described_input(args[0] if args else kwargs.get("input")):
        watch.result["input"] = given
    watch.is_communicating = True
    try:
        outputs = wrapped(*args, **kwargs)
    except subprocess.TimeoutExpired as error:
        watch.timed_out(error)
        raise
    except BaseException:
        watch.effect.give_up()
        raise
    finally:
        watch.is_communicating = False
    watch.communicated(outputs)
    return outputs


def _wait_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    watch = _watch_of(process)
    try:
        exit_code = wrapped(*args, **kwargs)
    except subprocess.TimeoutExpired as error:
        if watch and not watch.is_communicating:
            watch.timed_out(error)
        raise
    if exit_code is not None:
        if pending := pending_on(process):
            pending.ended(exit_code=exit_code)
        if watch:
            watch.exited(exit_code)
    return exit_code


def _signal_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    if watch := _watch_of(process):
        watch.signalled()
    return wrapped(*args, **kwargs)


def _system_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    command = args[0] if args else kwargs.get("command")
    effect = begin(lambda: ask_to_run(command, {}))
    if isinstance(effect, Served):
        children.count_as_started()
        effect.wait()
        code = effect.result["exit_code"] or 0
        return code if os.name != "posix" else -code if code < 0 else code << 8
    pending = begin_listing(lambda: _listed_run(command))
    with NotingFailure(effect), Covering(pending):
        status = wrapped(*args, **kwargs)
    if type(status) is int and status != -1:
        exit_code = os.waitstatus_to_exitcode(status) if os.name == "posix" else status
        if pending:
            pending.ended(exit_code=exit_code)
        if effect:
            effect.ended({"exit_code": exit_code})
    return status


def _worker_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        target = getattr(process, "_target", None) or type(process)
        target = getattr(target, "func", target)
        return "process", {"function": getattr(target, "__qualname__", type(target).__name__)}

    pending = begin_listing(describe)
    with Covering(pending):
        result = wrapped(*args, **kwargs)
    set_pending(getattr(process, "_popen", None), pending)
    return result


def _no_process_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """An agent that has timed a command out may signal its whole group."""
    if args and args[0] in (NO_PROCESS, -NO_PROCESS):
        return NO_PROCESS if len(args) == 1 else None
    return wrapped(*args, **kwargs)


PATCH_POINTS = (
    PatchPoint("subprocess", "Popen", "__init__", lambda _: _start_hook),
    PatchPoint("subprocess", "Popen", "communicate", lambda _: _communicate_hook),
    PatchPoint("subprocess", "Popen", "wait", lambda _: _wait_hook),
    PatchPoint("subprocess", "Popen", "poll", lambda _: _wait_hook),
    PatchPoint("subprocess", "Popen", "send_signal", lambda _: _signal_hook),
    PatchPoint("os", "", "system", lambda _: _system_hook),
    PatchPoint("multiprocessing.process", "BaseProcess", "start", lambda _: _worker_hook),
    PatchPoint("multiprocessing.popen_fork", "Popen", "poll", lambda _: _wait_hook),
    PatchPoint("multiprocessing.popen_forkserver", "Popen", "poll", lambda _: _wait_hook),
)
PLAYBACK_PATCH_POINTS = tuple(
    PatchPoint("os", "", name, lambda _: _no_process_hook) for name in ("kill", "killpg", "getpgid")
)
