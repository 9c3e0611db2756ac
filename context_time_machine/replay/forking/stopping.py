"""How the agent's code is ended when its fork has met a limit."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from context_time_machine.replay.live.account import Account, Stop
from context_time_machine.replay.playback.refusals import Stopped, refusal

_PAUSE_SECONDS, _GRACE_SECONDS = 0.2, 3


def describe_stop(stop: Stop) -> str:
    return f"The fork stopped {stop.text}."


def exception_for(reason: str, exit_status: int | None = None) -> BaseException:
    """A pool's worker that exited would take its job with it, and the pool would wait for that for ever."""
    frames = traceback.walk_stack(sys._getframe())
    is_in_a_pool = any(frame.f_globals.get("__name__") == "multiprocessing.pool" for frame, _ in frames)
    return refusal(reason) if is_in_a_pool else Stopped(exit_status)


def announce_process(account: Account, fork: str) -> None:
    account.learn(f"process of {fork}", os.getpid())


@contextmanager
def ending_a_stranded_parent(account: Account, fork: str) -> Iterator[None]:
    """An agent may wait for ever on a child that was stopped, as on its queue, and is then interrupted."""
    has_ended = threading.Event()

    def is_stranded() -> bool:
        stop = account.read().stop_of(fork)
        is_busy = any(call["fork"] == fork and call["step"] != "child" for call in account.snapshot()[0])
        return bool(stop and stop.is_in_a_child and not is_busy and not account.awaits_own_step(fork))

    def watch() -> None:
        signals, since = [signal.SIGINT, signal.SIGTERM], time.monotonic()
        while signals and not has_ended.wait(_PAUSE_SECONDS):
            pid = account.facts.get(f"process of {fork}")
            if not is_stranded() or pid is None:
                since = time.monotonic()
            elif time.monotonic() > since + _GRACE_SECONDS:
                with suppress(OSError):
                    os.kill(pid, signals.pop(0))
                signals, since = ([] if pid == os.getpid() else signals), time.monotonic()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()
