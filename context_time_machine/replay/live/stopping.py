"""How the agent's code is ended when its fork has met a limit."""

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from itertools import pairwise
from types import CodeType
from typing import Any

from context_time_machine.replay.callbacks import polling
from context_time_machine.replay.metering.account import Account, Stop
from context_time_machine.replay.metering.meter import Share
from context_time_machine.replay.metering.reservation import has_calls_in_other_tasks
from context_time_machine.replay.refusals import Stopped, refusal

_PAUSE_SECONDS, _GRACE_SECONDS = 0.2, 3
_MOST_REFUSALS = 25
# A stream ends only when the agent reads on, which it may never do.
_SECONDS_FOR_CALLS = 20

_latest_job = threading.local()


class _StoppedAtALimit(Stopped):
    async def let_calls_end(self) -> None:
        """They are paid for, and only their replies say how much."""
        deadline = time.monotonic() + _SECONDS_FOR_CALLS
        while has_calls_in_other_tasks() and time.monotonic() < deadline:
            await import_module("anyio").sleep(_PAUSE_SECONDS / 10)


def describe_stop(stop: Stop) -> str:
    return f"The fork stopped {stop.text}."


def exception_for(reason: str, exit_status: int | None = None) -> BaseException:
    """A pool's worker that exited would take its job with it, and the pool would wait for that for ever."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    job = next((inner for inner, outer in pairwise(frames) if outer.f_code is _pools_worker()), None)
    refusals = _latest_job.refusals + 1 if getattr(_latest_job, "frame", None) is job is not None else 1
    _latest_job.frame, _latest_job.refusals = job, refusals
    # A job that tries again on any error would never end.
    return refusal(reason) if job and refusals <= _MOST_REFUSALS else _StoppedAtALimit(exit_status)


def _pools_worker() -> CodeType | None:
    pool = sys.modules.get("multiprocessing.pool")
    return pool.worker.__code__ if pool else None


def hide_errors_after_a_stop(share: Share) -> None:
    """For a whole program, which may fail for want of the result of a child or a worker that was stopped."""
    usual_hook = sys.excepthook

    def hook(*error: Any) -> None:
        stop = Account(share.folder).stop_of(share.fork)
        if stop is None or stop.cause == "ended":
            usual_hook(*error)

    sys.excepthook = hook


def announce_process(account: Account, fork: str, pid: int | None) -> None:
    """Which process to interrupt, if any."""
    account.learn(f"process of {fork}", pid)


def ending_a_stranded_parent(account: Account, fork: str) -> AbstractContextManager[None]:
    """An agent may wait for ever on a child that was stopped, as on its queue, and is then interrupted."""
    signals, since = [signal.SIGINT, signal.SIGTERM], time.monotonic()

    def is_stranded() -> bool:
        stop = account.read().stop_of(fork)
        is_busy = any(call["fork"] == fork and call["step"] != "child" for call in account.snapshot()[0])
        return bool(stop and stop.is_in_a_child and not is_busy and not account.awaits_own_step(fork))

    def watch() -> None:
        nonlocal signals, since
        pid = account.read().facts.get(f"process of {fork}")
        if not is_stranded() or pid is None:
            since = time.monotonic()
        elif signals and time.monotonic() > since + _GRACE_SECONDS:
            with suppress(OSError):
                os.kill(pid, signals.pop(0))
            signals, since = ([] if pid == os.getpid() else signals), time.monotonic()

    return polling(watch, _PAUSE_SECONDS)
