"""The guard: a fault of the recorder's own becomes a gap in the record, and never reaches the agent.

It stands wherever the agent's code calls ours. A player's checks are not guarded, since a rerun that went on
after a fault might go live. What is here runs outside the guard, and so does as little as it can.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.origin import hook_entry, passes_call_on
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.notices import notify

T = TypeVar("T")


def report_fault(error: Exception, recording: Recording | None = None) -> None:
    """Mark a gap in `recording`, or the running code's. If that is not known, it may be in any."""
    with suppress(Exception):
        recording = recording or recording_scope().recording
    concerned = [recording] if recording else active.recordings.copy()
    for target in concerned:
        with suppress(Exception):
            target.mark_gap(error)
    if not concerned:
        with suppress(Exception):
            notify(f"the recorder failed ({type(error).__name__}); the agent goes on unrecorded")


def is_playing() -> bool:
    return bool(active.remembered_players) and playback_scope() is not None


def guarded(recording: Recording | None, work: Callable[..., T], *arguments: Any) -> T | None:
    """Do work that only records. It gives None if it fails. `recording` is as for `report_fault`."""
    try:
        return work(*arguments)
    except Exception as error:
        report_fault(error, recording)
        return None


def attempt(work: Callable[..., T], *arguments: Any) -> T | None:
    """Do work that recordings and players share. It gives None if it fails, unless a player is in charge."""
    try:
        return work(*arguments)
    except Exception as error:
        if is_playing():
            raise
        report_fault(error)
        return None


def guarded_hook(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Wherever `hook` fails, the library's function runs once, and the agent gets what that gave."""

    @hook_entry
    def guard(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        original = _Original(wrapped)
        try:
            if active.remembered_players and playback_scope():
                return hook(original.call, instance, args, kwargs)
            try:
                return hook(original.call, instance, args, kwargs)
            except Exception as error:
                if error is original.error:
                    raise
                report_fault(error)
            return original.outcome() if original.was_called else wrapped(*args, **kwargs)
        finally:
            # Its traceback holds this frame.
            original.error = None

    @hook_entry
    async def async_guard(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        original = _Original(wrapped)
        try:
            if active.remembered_players and playback_scope():
                return await hook(original.call_async, instance, args, kwargs)
            try:
                return await hook(original.call_async, instance, args, kwargs)
            except Exception as error:
                if error is original.error:
                    raise
                report_fault(error)
            return original.outcome() if original.was_called else await wrapped(*args, **kwargs)
        finally:
            original.error = None

    return async_guard if inspect.iscoroutinefunction(hook) else guard


class _Original:
    """A library's function, and how its call ended."""

    __slots__ = ("_function", "_result", "error", "was_called")

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._result = None
        self.error: BaseException | None = None
        self.was_called = False

    @passes_call_on
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        self.was_called = True
        try:
            self._result = self._function(*args, **kwargs)
        except BaseException as error:
            self.error = error
            raise
        return self._result

    @passes_call_on
    async def call_async(self, /, *args: Any, **kwargs: Any) -> Any:
        self.was_called = True
        try:
            self._result = await self._function(*args, **kwargs)
        except BaseException as error:
            self.error = error
            raise
        return self._result

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self._result
