"""The exceptions that the agent sees when a call is refused."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from context_time_machine.common.errors import BadInput, DamagedRecord, RerunMismatch, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.replay.findings import Findings, Mismatch, MismatchKind, problem

_REFUSALS_BEFORE_STOPPING = 25


class Stopped(SystemExit):
    """Ends the agent, whatever it catches, and ends a program or a thread without a traceback."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        asyncio = sys.modules.get("asyncio")
        loop = asyncio._get_running_loop() if asyncio else None
        if loop and not isinstance(handler := loop.get_exception_handler(), _HandlerPastAStop):
            loop.set_exception_handler(_HandlerPastAStop(handler))

    async def let_calls_end(self) -> None:
        """Awaited before it is raised in a task, where it would end all the others at once."""


class _HandlerPastAStop:
    """asyncio logs each task that was stopped and that nobody then awaited."""

    def __init__(self, handler: Callable[..., object] | None) -> None:
        self._handler = handler

    def __call__(self, loop: Any, context: Json) -> None:
        error = context.get("exception")
        if isinstance(error, Stopped) or (isinstance(error, BaseExceptionGroup) and error.subgroup(Stopped)):
            return
        if self._handler:
            self._handler(loop, context)
        else:
            loop.default_exception_handler(context)


class Refusals:
    """Call it with a problem, to note that and get the exception to raise. The note outlives any `except`."""

    def __init__(self, findings: Findings, on_refusal: Callable[[], None] = lambda: None) -> None:
        self._findings = findings
        self._on_refusal = on_refusal
        self._count = 0

    def __call__(self, mismatch: Mismatch) -> BaseException:
        self._findings.mismatches.add(mismatch)
        self._on_refusal()
        self._count += 1
        # An agent that tries again on any error would never end.
        return Stopped(1) if self._count > _REFUSALS_BEFORE_STOPPING else refusal(mismatch["message"])

    def of_error(
        self, error: TimeMachineError, kind: MismatchKind = "refused", step: int | None = None
    ) -> BaseException:
        if isinstance(error, BadInput) and error.hint:
            self._findings.hints.add(error.hint)
        return self(problem(kind, error.worded("flag"), step))

    def on_damage(self) -> "_DamageRefused":
        return _DamageRefused(self)


class _DamageRefused:
    """A record that cannot be read is refused like any other call, or an SDK would just try again."""

    def __init__(self, refuse: Refusals) -> None:
        self._refuse = refuse

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DamagedRecord):
            raise self._refuse(problem("value", str(error))) from None


def refusal(message: str) -> RerunMismatch:
    """An SDK retries a stranger's exception and calls it a connection error, but lets its own through."""
    errors = filter(None, (vendor.sdk_error for vendor in FAMILIES.vendors))
    bases = (getattr(sys.modules.get(sdk), name, None) for sdk, name in errors)
    return _mismatch_class(tuple(filter(None, bases)))(message)


@cache
def _mismatch_class(sdk_errors: tuple[type, ...]) -> type[RerunMismatch]:
    attributes = {
        "__module__": RerunMismatch.__module__,
        "__reduce__": lambda self: (RerunMismatch, self.args),
    }
    return type(RerunMismatch.__name__, (RerunMismatch, *sdk_errors), attributes)
