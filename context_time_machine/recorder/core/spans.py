"""Wrap any kind of function so that its run has its own scope and can be watched.

The wrapper is a plain function of the same kind as the original (sync, async, or either sort of
generator), so that it pickles, and frameworks that inspect it see no difference.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType, TracebackType
from typing import Any, TypeVar, cast

from context_time_machine.recorder.core.faults import guarded, is_playing, report_fault
from context_time_machine.recorder.core.origin import runs_agents_code
from context_time_machine.recorder.core.scope import NOWHERE, Kind, Span

runs_agents_code(__name__)


F = TypeVar("F")


class Unwatched(Span):
    """Where there is nothing to watch, and no scope to give."""

    def __init__(self) -> None:
        self.scope = NOWHERE

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class GuardedSpan(Span):
    """Stands between the agent and a span that only records."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self.scope = span.scope
        self._is_entered = False

    def deferred(self, kind: Kind) -> None:
        guarded(self.scope.recording, self._span.deferred, kind)

    def yielded(self, value: Any) -> None:
        guarded(self.scope.recording, self._span.yielded, value)

    def returned(self, value: Any) -> None:
        guarded(self.scope.recording, self._span.returned, value)

    def raised(self, error: BaseException) -> None:
        guarded(self.scope.recording, self._span.raised, error)

    def __enter__(self) -> None:
        try:
            self._span.__enter__()
            self._is_entered = True
        except Exception as fault:
            self._is_entered = False
            report_fault(fault, self.scope.recording)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._is_entered:
            guarded(self.scope.recording, self._span.__exit__, kind, error, traceback)


# Returns None when there is nothing to watch.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Span | None]


def guarded_span(begin: Callable[..., Span | None], *arguments: Any) -> Span | None:
    """A player's span is left as it is, since it refuses a call by raising."""
    if is_playing():
        return begin(*arguments)
    span = guarded(None, begin, *arguments)
    return span and GuardedSpan(span)


def wrap(target: F, begin: Begin, decorator: str) -> F:
    return wrap_unguarded(target, functools.partial(guarded_span, begin), decorator)


def wrap_unguarded(target: F, begin: Begin, decorator: str) -> F:
    if isinstance(target, staticmethod | classmethod):
        return cast(F, type(target)(wrap_unguarded(target.__func__, begin, decorator)))
    if isinstance(target, type) or not callable(target):
        raise TypeError(f"{decorator} goes directly on a function, not on {type(target).__name__} objects")
    kinds = (target, type(target).__call__)
    if any(map(inspect.iscoroutinefunction, kinds)):
        wrapper = _wrap_coroutine(target, begin)
    elif any(map(inspect.isasyncgenfunction, kinds)):
        wrapper = _wrap_async_generator(target, begin)
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrapper = _wrap_generator(target, begin)
    else:
        wrapper = _wrap_function(target, begin)
    functools.update_wrapper(wrapper, target)
    for name in ("cache_clear", "cache_info", "cache_parameters"):
        if hasattr(target, name):
            setattr(wrapper, name, getattr(target, name))
    return cast(F, wrapper)


def _wrap_function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = begin(args, kwargs)
        if span is None:
            return function(*args, **kwargs)
        try:
            with span:
                result = span.body(function, "function")(*args, **kwargs)
        except BaseException as error:
            span.raised(error)
            raise
        # Another decorator may hide that the function is async or a generator.
        if type(result) is CoroutineType:
            span.deferred("coroutine")
            return _await(span, lambda: result)
        if type(result) is GeneratorType and inspect.getgeneratorstate(result) == inspect.GEN_CREATED:
            span.deferred("generator")
            return _iterate(span, lambda: result)
        if type(result) is AsyncGeneratorType and not _has_started(result):
            span.deferred("async generator")
            return _wrap_async_generator(lambda: result, lambda *_: span, is_made=True)()
        span.returned(result)
        return result

    return wrapper


def _has_started(generator: "AsyncGeneratorType[Any, Any]") -> bool:
    frame = generator.ag_frame
    return frame is None or frame.f_lineno > frame.f_code.co_firstlineno


def _wrap_coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        span = begin(args, kwargs)
        if span is None:
            return await function(*args, **kwargs)
        return await _await(span, lambda: span.body(function, "coroutine")(*args, **kwargs))

    return wrapper


def _wrap_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        span = begin(args, kwargs)
        if span is None:
            return (yield from function(*args, **kwargs))
        return (yield from _iterate(span, lambda: span.body(function, "generator")(*args, **kwargs)))

    return wrapper


# A task that runs this is named after it in records.
async def _await(span: Span, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        with span:
            result = await start()
    except BaseException as error:
        span.raised(error)
        raise
    span.returned(result)
    return result


def _iterate(span: Span, start: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    try:
        generator = start()
        resume: Callable[[Any], Any] = generator.send
        sent = None
        while True:
            with span:
                value = resume(sent)
            span.yielded(value)
            try:
                resume, sent = generator.send, (yield value)
            except GeneratorExit:
                with span:
                    generator.close()
                raise
            except BaseException as thrown:
                resume, sent = generator.throw, thrown
    except StopIteration as stop:
        span.returned(stop.value)
        return stop.value
    except BaseException as error:
        span.raised(error)
        raise


def _wrap_async_generator(
    function: Callable[..., Any], begin: Begin, *, is_made: bool = False
) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        span = begin(args, kwargs) or Unwatched()
        try:
            generator = (function if is_made else span.body(function, "async generator"))(*args, **kwargs)
            step = _first_step(generator)
            while True:
                with span:
                    value = await step
                span.yielded(value)
                try:
                    step = generator.asend((yield value))
                except GeneratorExit:
                    with span:
                        await generator.aclose()
                    raise
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except StopAsyncIteration:
            span.returned(None)
        except BaseException as error:
            span.raised(error)
            raise

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unknown to the event loop, which would close it while its wrapper does too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
