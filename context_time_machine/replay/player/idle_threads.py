"""Tell whether other threads have stopped to wait.

In the record, a slow call gave every other thread time to act on the previous result and to wait for
the next. A served call takes no time, so it must leave them that time on purpose.

The system is asked, and not the clock: a thread that a busy machine keeps from running is not asleep.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

from context_time_machine.common.collector import current_frames, frames_outwards

_POLL_SECONDS = 0.0005
# A shorter sleep may be a part of the thread's work.
_LONG_SLEEP_SECONDS = 0.03
_WAITS = {
    ("threading", "wait"),
    ("threading", "join"),
    ("threading", "_wait_for_tstate_lock"),
    ("selectors", "select"),
    ("concurrent.futures.thread", "_worker"),
}
_SWITCHES = re.compile(rb"ctxt_switches:\s*(\d+)")

_Line = tuple[CodeType, int]


class _Sleep(NamedTuple):
    line: _Line
    is_a_known_wait: bool
    # It changes whenever the thread runs, as one does that is only waiting for the interpreter's lock.
    progress: object


class ThreadWatch:
    def __init__(self) -> None:
        # Where a thread has been seen to sleep for long.
        self._waits: set[_Line] = set()
        self._patience = 1.0

    def until_quiet(self, threads: set[int]) -> Iterator[float]:
        """Yields pauses, in seconds, until each of the threads is waiting or gone."""
        started = time.monotonic()
        asleep_since = dict.fromkeys(threads, started)
        before = _look_at(threads)
        while before:
            yield _POLL_SECONDS
            latest, now = _look_at(threads), time.monotonic()
            for thread, sleep in latest.items():
                if not sleep or not (earlier := before.get(thread)) or earlier.line != sleep.line:
                    asleep_since[thread] = now
                elif now - asleep_since[thread] > _LONG_SLEEP_SECONDS:
                    self._waits.add(sleep.line)
            if all(
                sleep == before.get(thread) and self._is_a_wait(sleep) for thread, sleep in latest.items()
            ):
                return
            if now - started > self._patience:
                # Some thread computes all the time, and must not hold up every call.
                self._patience /= 4
                return
            before = latest

    def _is_a_wait(self, sleep: _Sleep | None) -> bool:
        return sleep is not None and (sleep.is_a_known_wait or sleep.line in self._waits)


def _look_at(threads: set[int]) -> dict[int, _Sleep | None]:
    """Those that still exist, with None for one that has work to do."""
    frames = current_frames()
    native_ids = {thread.ident: thread.native_id for thread in threading.enumerate()}
    return {thread: _sleep_of(frames[thread], native_ids.get(thread)) for thread in threads & frames.keys()}


def _sleep_of(frame: FrameType, native_id: int | None) -> _Sleep | None:
    outer = next(islice(frames_outwards(frame), 2, None), None)
    # It waits only for the thread that it has just started.
    if outer and _function_of(outer) == ("threading", "start"):
        return None
    line, is_a_known_wait = (frame.f_code, frame.f_lineno), _function_of(frame) in _WAITS
    with suppress(OSError), open(f"/proc/self/task/{native_id}/status", "rb", buffering=0) as file:
        status = file.read()
        return _Sleep(line, is_a_known_wait, _SWITCHES.findall(status)) if b"\nState:\tS" in status else None
    # Only Linux tells. Elsewhere the processor time of all the other threads has to do.
    return _Sleep(line, is_a_known_wait, round(time.process_time() - time.thread_time(), 4))


def _function_of(frame: FrameType) -> tuple[object, str]:
    return frame.f_globals.get("__name__"), frame.f_code.co_name
