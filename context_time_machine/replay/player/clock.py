"""Let the agent's own timeouts fire without waiting for them."""

import asyncio
import time
from collections.abc import Callable

# Time for a cancellation that needs no timer, and then for one that comes later than it did.
_PROMPTLY, _GRACE = 0.02, 3.0
_MOST_REAL_WORK = 120.0
_JUMPS = 200
_TURNS_A_JUMP = 8


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


async def pause(seconds: float) -> None:
    if running_loop():
        await asyncio.sleep(seconds)
    else:
        import anyio

        await anyio.sleep(seconds)


class _LoopTime:
    """Replaces an event loop's `time`, for good, since that must never go back."""

    def __init__(self, real: Callable[[], float]) -> None:
        self._real = real
        self.ahead = 0.0

    def __call__(self) -> float:
        return self._real() + self.ahead


class Clock:
    def __init__(self) -> None:
        # False once anything runs for real, since its own timeouts would fire too.
        self.may_skip = True
        self._started = time.monotonic()

    async def await_cancellation(self, duration: float, since_start: float) -> None:
        """Returns if none comes. It came `duration` into the recorded call, `since_start` into the run."""
        # A timeout may cover earlier calls too, which have taken no time now.
        remaining = max(duration, since_start - (time.monotonic() - self._started)) + _PROMPTLY
        await pause(_PROMPTLY)
        loop = running_loop()
        if not self.may_skip or not isinstance(loop, asyncio.BaseEventLoop):
            await pause(remaining + _GRACE)
            return
        clock = vars(loop).get("time")
        if not isinstance(clock, _LoopTime):
            clock = vars(loop)["time"] = _LoopTime(loop.time)
        # The likeliest timeout is the call's own, so the jumps up to that are short.
        own = min(remaining, duration + _PROMPTLY)
        for jump in [own / _JUMPS] * _JUMPS + [(remaining - own) / _JUMPS] * _JUMPS:
            clock.ahead += jump
            self._started -= jump
            for _ in range(_TURNS_A_JUMP):
                await pause(0)
        # What led to it may have been real work, which no clock can hurry.
        await pause(_GRACE + min(duration, _MOST_REAL_WORK))
