"""Let concurrent calls finish in the order in which they did, for as long as the agent allows that."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any

from context_time_machine.replay.player.clock import pause, running_loop
from context_time_machine.replay.player.idle_threads import ThreadWatch
from context_time_machine.replay.player.recorded_calls import RecordedCall

_POLL_SECONDS = 0.05
_FIRST_GRACE, _LEAST_GRACE, _MOST_PATIENCE = 1.0, 0.02, 120.0
# Turns of the event loop in which the previous result reaches whoever awaits it, through any wrappers.
_LOOP_TURNS = 12


class CompletionOrder:
    """A call waits for those that ended before it. One that does not come in time is given up on."""

    def __init__(self, recorded_calls: list[RecordedCall]) -> None:
        ordered = sorted(
            (call for call in recorded_calls if not call.was_abandoned),
            key=lambda call: call.end_at,
        )
        # The next to end comes last.
        self._pending = ordered[::-1]
        self._over: set[RecordedCall] = set()
        self._raced = {call for pair in pairwise(ordered) if _raced(*pair) for call in pair}
        self._waiting: dict[RecordedCall, Callable[[], object]] = {}
        self._lock = threading.RLock()
        self._progressed = time.monotonic()
        self._grace = _FIRST_GRACE
        # Such as trio's or gevent's, whose tasks we cannot count.
        self._is_in_another_loop = False
        self._watch = ThreadWatch()
        self._last_thread = threading.get_ident()
        # The threads that are likely to hand out work, and to collect it.
        self._starters = {self._last_thread, threading.main_thread().ident or 0}

    def started(self) -> None:
        self._progressed = time.monotonic()

    def finished(self, *recorded_calls: RecordedCall) -> None:
        with self._lock:
            if not self._over.issuperset(recorded_calls):
                self._progressed, self._last_thread = time.monotonic(), threading.get_ident()
                self._over.update(recorded_calls)
                if self._waiting:
                    self._wake_next()

    def abandon(self) -> None:
        """The run has left the record, or ended, so nothing is worth waiting for."""
        with self._lock:
            self._pending = []
            for wake in list(self._waiting.values()):
                wake()

    def wait(self, recorded_call: RecordedCall) -> None:
        blocks_a_loop = running_loop() is not None
        gevent = _gevent_in_this_thread()
        self._is_in_another_loop |= gevent is not None
        if self._must_wait(recorded_call, blocks_a_loop):
            woken = threading.Event()
            try:
                self._waiting[recorded_call] = woken.set
                while self._must_wait(recorded_call, blocks_a_loop):
                    # Unless it is patched, a thread's event would stop every greenlet of that thread.
                    if gevent:
                        gevent.sleep(0.002)
                    else:
                        woken.wait(_POLL_SECONDS)
                    woken.clear()
            finally:
                del self._waiting[recorded_call]
        for seconds in self._settling(recorded_call):
            time.sleep(seconds)
        for _ in range(_LOOP_TURNS if gevent and recorded_call in self._raced else 0):
            gevent.sleep(0)

    async def wait_async(self, recorded_call: RecordedCall) -> None:
        loop = running_loop()
        self._is_in_another_loop |= loop is None
        try:
            while loop and self._must_wait(recorded_call, blocks_a_loop=False):
                await self._until_woken(recorded_call, loop)
            while self._must_wait(recorded_call, blocks_a_loop=False):
                await pause(0.002)
        finally:
            self._waiting.pop(recorded_call, None)
        for seconds in self._settling(recorded_call):
            await pause(seconds)
        for _ in range(_LOOP_TURNS if recorded_call in self._raced else 1):
            await pause(0)

    async def _until_woken(self, recorded_call: RecordedCall, loop: asyncio.AbstractEventLoop) -> None:
        woken = asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(woken.set)

        self._waiting[recorded_call] = wake
        timer = loop.call_later(_POLL_SECONDS, woken.set)
        try:
            if self._must_wait(recorded_call, blocks_a_loop=False):
                await woken.wait()
        finally:
            timer.cancel()

    def _settling(self, recorded_call: RecordedCall) -> Iterable[float]:
        if recorded_call not in self._raced or not self._pending:
            return ()
        return self._watch.until_quiet({*self._starters, self._last_thread} - {threading.get_ident()})

    def _must_wait(self, recorded_call: RecordedCall, blocks_a_loop: bool) -> bool:
        with self._lock:
            while self._pending and self._pending[-1] in self._over:
                self._pending.pop()
            for earlier in reversed(self._pending):
                if earlier.end_at >= recorded_call.end_at:
                    break
                overlapped = earlier.end_at > recorded_call.start_at
                # A call that blocks an event loop can only have raced the calls of other threads.
                if earlier in self._over or (blocks_a_loop and not overlapped):
                    continue
                if (overlapped or earlier.lane != recorded_call.lane) and self._may_come(earlier):
                    return True
                self._over.add(earlier)
            return False

    def _may_come(self, recorded_call: RecordedCall) -> bool:
        if recorded_call in self._waiting:
            return True
        if threading.active_count() == 1 and not self._is_in_another_loop and _is_only_task():
            return False
        end = recorded_call.call.end
        recorded = (end.duration if end else 0) if recorded_call.is_claimed else recorded_call.lead_time
        if time.monotonic() - self._progressed < min(self._grace + 2 * recorded, _MOST_PATIENCE):
            return True
        # The code no longer runs things side by side as it did, and the next wait may be in vain too.
        self._grace = max(_LEAST_GRACE, self._grace / 2)
        return False

    def _wake_next(self) -> None:
        waiting = {call: wake for call, wake in self._waiting.copy().items() if call not in self._over}
        if waiting:
            waiting[min(waiting, key=lambda call: call.end_at)]()


def _raced(earlier: RecordedCall, later: RecordedCall) -> bool:
    return earlier.lane != later.lane or (
        earlier.end_at > later.start_at and earlier.place[1] == later.place[1]
    )


def _gevent_in_this_thread() -> Any:
    """The package, if this thread has a hub, and so may have greenlets that wait for their turn."""
    get_hub = getattr(sys.modules.get("gevent._hub_local"), "get_hub_if_exists", None)
    return sys.modules["gevent"] if get_hub and get_hub() is not None else None


def _is_only_task() -> bool:
    loop = running_loop()
    return loop is None or len(asyncio.all_tasks(loop)) == 1
