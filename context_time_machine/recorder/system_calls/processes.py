"""Subprocesses, from their start until the agent learns how they ended."""

import os
import weakref
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.system_calls.files import absolute
from context_time_machine.recorder.system_calls.listing import Covering, Described, PendingSystemCall, begin

# Where `cwd` comes among the arguments of `Popen`.
_CWD_POSITION = 9

# By the `Popen` of subprocess or of multiprocessing.
_running: weakref.WeakKeyDictionary[Any, PendingSystemCall] = weakref.WeakKeyDictionary()


def command_of(given: Any) -> str | list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        return os.fsdecode(given)
    # Reading an iterator would use it up.
    return [f"<{type(given).__name__}>"] if iter(given) is given else list(map(os.fsdecode, given))


def _popen_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        arguments = {"command": command_of(args[0] if args else kwargs["args"])}
        cwd = args[_CWD_POSITION] if len(args) > _CWD_POSITION else kwargs.get("cwd")
        return "run", arguments if cwd is None else arguments | {"cwd": absolute(cwd)}

    pending = begin(describe)
    with Covering(pending):
        wrapped(*args, **kwargs)
    _follow(process, pending)


def _worker_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        target = getattr(process, "_target", None) or type(process)
        target = getattr(target, "func", target)
        return "process", {"function": getattr(target, "__qualname__", type(target).__name__)}

    pending = begin(describe)
    with Covering(pending):
        result = wrapped(*args, **kwargs)
    _follow(getattr(process, "_popen", None), pending)
    return result


def _system_hook(wrapped: Hook, instance: Any, args: Any, kwargs: Any) -> Any:
    pending = begin(lambda: ("run", {"command": command_of(args[0] if args else kwargs["command"])}))
    with Covering(pending):
        status = wrapped(*args, **kwargs)
    if pending:
        with suppress(ValueError, TypeError, OverflowError):
            pending.ended(exit_code=os.waitstatus_to_exitcode(status) if os.name == "posix" else status)
    return status


def _wait_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    exit_code = wrapped(*args, **kwargs)
    _exited(process, exit_code)
    return exit_code


def _asyncio_exit_hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    _exited(getattr(transport, "_proc", None), args[0] if args else None)
    return wrapped(*args, **kwargs)


def _follow(process: Any, pending: PendingSystemCall | None) -> None:
    if pending:
        with suppress(TypeError):  # A subclass may have no hash.
            _running[process] = pending


def _exited(process: Any, exit_code: int | None) -> None:
    with suppress(TypeError):
        if exit_code is not None and (pending := _running.pop(process, None)):
            pending.ended(exit_code=exit_code)


PATCH_POINTS = (
    PatchPoint("subprocess", "Popen", "__init__", lambda _: _popen_hook),
    PatchPoint("subprocess", "Popen", "wait", lambda _: _wait_hook),
    PatchPoint("subprocess", "Popen", "poll", lambda _: _wait_hook),
    PatchPoint(
        "asyncio.base_subprocess", "BaseSubprocessTransport", "_process_exited", lambda _: _asyncio_exit_hook
    ),
    PatchPoint("os", "", "system", lambda _: _system_hook),
    PatchPoint("multiprocessing.process", "BaseProcess", "start", lambda _: _worker_hook),
    PatchPoint("multiprocessing.popen_fork", "Popen", "poll", lambda _: _wait_hook),
    PatchPoint("multiprocessing.popen_forkserver", "Popen", "poll", lambda _: _wait_hook),
)
