"""Do what Python 3.11 cannot survive if it collects garbage half way through.

It collects in the middle of C code, and a finalizer may then let other threads run. Later versions wait.
"""

import gc
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any, TypeVar, cast

T = TypeVar("T")

COLLECTS_INSIDE_CALLS = sys.version_info < (3, 12)


def without_collecting(function: Callable[..., T], *arguments: Any) -> T:
    if not (COLLECTS_INSIDE_CALLS and gc.isenabled()):
        return function(*arguments)
    steps: tuple[Callable[[], Any], ...] = gc.disable, partial(function, *arguments), gc.enable
    try:
        # No bytecode runs between these, so no other thread or signal handler finds the collector off.
        _, result, _ = map(operator.call, steps)
    except BaseException:
        gc.enable()
        raise
    return cast(T, result)


def current_frames() -> dict[int, FrameType]:
    """Each thread's innermost frame. Python holds a lock meanwhile, which any new thread needs."""
    return without_collecting(sys._current_frames)


def frames_outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """Safe for another thread's stack, which is freed as that thread returns."""
    while frame is not None:
        yield frame
        frame = without_collecting(getattr, frame, "f_back")


def locals_of(frame: FrameType) -> dict[str, Any]:
    return dict(without_collecting(getattr, frame, "f_locals"))
