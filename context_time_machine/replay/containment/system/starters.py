"""Start processes inside the sandbox.

A filter holds for one thread and for all that it starts. So a thread is set aside to start processes, and
another answers their calls. Both are bare threads, which the recorder does not take for the agent's.
"""

import _thread
import contextvars
import errno
import json
import os
import queue
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType
from typing import Any, TypeVar

from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE
from context_time_machine.replay.containment.bounds import Bounds
from context_time_machine.replay.containment.system import seccomp
from context_time_machine.replay.containment.system.supervisor import Supervisor

SWITCH = "TIMEMACHINE_SANDBOX"
_KEEPER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "keeper.py")

T = TypeVar("T")

# `is_ours` is set in both kinds of thread, whose doings need no guard.
this_thread = threading.local()


def may_have_a_sandbox() -> bool:
    # Under gevent a new thread is the same one, and a filter would hold its own listener.
    has_threads = isinstance(_thread.start_new_thread, BuiltinFunctionType)
    return os.environ.get(SWITCH) != "0" and has_threads and seccomp.is_supported()


class Starters:
    def __init__(self, bounds: Bounds) -> None:
        self.supervisor = Supervisor(bounds)
        self._bounds = bounds
        self._all: list[_Starter] = []
        self._idle: list[_Starter] = []
        self._pid = os.getpid()

    def is_available(self) -> bool:
        if starter := self._take():
            self._idle.append(starter)
        return starter is not None

    def run(self, wrapped: Callable[..., T], args: Any, kwargs: Any) -> T:
        """`wrapped` starts a process. With no sandbox it is just called."""
        if (starter := self._take()) is None:
            return wrapped(*args, **kwargs)
        result: Future[T] = Future()
        starter.jobs.put((partial(contextvars.copy_context().run, wrapped, *args, **kwargs), result))
        result.exception()
        self._idle.append(starter)
        return result.result()

    def close(self) -> None:
        """Processes that are still running stay contained, unless an unguarded fork went live."""
        is_free = self._bounds.is_lifted and not self._bounds.terms.stays_guarded
        while self._all and os.getpid() == self._pid:
            self._all.pop().close(is_free)
        self._idle.clear()

    def _take(self) -> "_Starter | None":
        # A forked process has none of its parent's threads.
        if os.getpid() != self._pid:
            self._pid, self._all, self._idle = os.getpid(), [], []
        with suppress(IndexError):
            return self._idle.pop()
        if not may_have_a_sandbox():
            return None
        try:
            self._all.append(starter := _Starter(self.supervisor))
        except OSError:
            return None
        return starter


class _Starter:
    def __init__(self, supervisor: Supervisor) -> None:
        self.jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._supervisor = supervisor
        self._has_ended = threading.Event()
        self._lock = threading.Lock()
        self._is_handed_over = False
        filtered: Future[tuple[int, int]] = Future()
        _thread.start_new_thread(self._work, (filtered,))
        self._listener, self._thread = filtered.result()
        _thread.start_new_thread(self._listen, ())

    def close(self, is_lifted: bool) -> None:
        self.jobs.put(None)
        if not is_lifted or self._has_ended.wait(0.2):
            return
        with self._lock, suppress(OSError):
            if not self._has_ended.is_set():
                self._is_handed_over = True
                _hand_over(self._listener)

    def _work(self, filtered: "Future[tuple[int, int]]") -> None:
        """It lasts as long as the run, since a child may have asked to end with the thread that made it."""
        this_thread.is_ours = True
        try:
            filtered.set_result((seccomp.filter_this_thread(), _thread.get_native_id()))
        except BaseException as error:
            filtered.set_exception(error)
            return
        while job := self.jobs.get():
            try:
                job[1].set_result(job[0]())
            except BaseException as error:
                job[1].set_exception(error)
            del job

    def _listen(self) -> None:
        this_thread.is_ours = True
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        try:
            while waiting.poll()[0][1] == select.POLLIN:
                with self._lock, suppress(OSError):
                    if self._is_handed_over:
                        return
                    request = seccomp.receive(self._listener)
                    error: int | None = errno.EACCES
                    try:
                        error = (
                            None
                            if request.thread == self._thread
                            else self._supervisor.decide(request, self._listener)
                        )
                    finally:
                        seccomp.answer(self._listener, request, error)
        finally:
            with self._lock:
                self._has_ended.set()
                os.close(self._listener)


def _hand_over(listener: int) -> None:
    subprocess.call(
        [sys.executable, "-BS", _KEEPER, str(listener)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener],
        cwd="/",
        # Our hooks leave a launch of our own alone.
        env=os.environ | {LAUNCH_VARIABLE: json.dumps({"pid": os.getpid()})},
        start_new_session=True,
    )
