"""Tell whether other threads have stopped to wait.

In the record, a slow call gave every other thread time to act on the previous result and to wait for
the next. A served call takes no time, so it must leave them that time on purpose.
"""

import sys
import time
from collections.abc import Iterator
from types import CodeType, FrameType

_POLL_SECONDS = 0.0005
# A thread that stays at one instruction for this long is blocked there.
_STILL_SECONDS = 0.03
_WAITS = {
    ("threading", "wait"),
    ("threading", "join"),
    ("threading", "_wait_for_tstate_lock"),
    ("selectors", "select"),
    ("concurrent.futures.thread", "_worker"),
}

_Position = tuple[CodeType, int]


class ThreadWatch:
    def __init__(self) -> None:
        self._blocking: set[_Position] = set()
        self._patience = 1.0

    def until_quiet(self, threads: set[int]) -> Iterator[float]:
        """Yields pauses, in seconds, until each of the threads is blocked or gone."""
        started = time.monotonic()
        seen: dict[int, tuple[_Position, float]] = {}
        is_busy = bool(threads)
        while is_busy:
            yield _POLL_SECONDS
            now, is_busy = time.monotonic(), False
            for thread, position in self._running(threads).items():
                if thread not in seen or seen[thread][0] != position:
                    seen[thread] = (position, now)
                if now - seen[thread][1] > _STILL_SECONDS:
                    self._blocking.add(position)
                else:
                    is_busy = True
            if is_busy and now - started > self._patience:
                # Some thread computes all the time, and must not hold up every call.
                self._patience /= 4
                return

    def _running(self, threads: set[int]) -> dict[int, _Position]:
        frames = sys._current_frames()
        return {
            thread: (frame.f_code, frame.f_lasti)
            for thread in threads
            if (frame := frames.get(thread)) and not self._is_blocked(frame)
        }

    def _is_blocked(self, frame: FrameType) -> bool:
        outer = frame.f_back and frame.f_back.f_back
        if outer and (outer.f_globals.get("__name__"), outer.f_code.co_name) == ("threading", "start"):
            return False
        place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
        if place == ("selectors", "select") and frame.f_locals.get("timeout") == 0:
            # An event loop with work to do only glances at its sockets.
            return False
        return place in _WAITS or (frame.f_code, frame.f_lasti) in self._blocking
