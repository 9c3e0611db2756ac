"""Context variables that are safe to set in the middle of somebody else's program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, Token
from functools import partial
from typing import Generic, TypeVar

from context_time_machine.common.collector import COLLECTS_INSIDE_CALLS, without_collecting

T = TypeVar("T")


class Variable(Generic[T]):
    """Python 3.11 can collect garbage while it sets a ContextVar, and crashes if a finalizer sets one too."""

    def __init__(self, name: str, *, default: T) -> None:
        self._variable = ContextVar(name, default=default)
        self.get: Callable[[], T] = self._variable.get
        self.set: Callable[[T], Token[T]] = self._variable.set
        self.reset: Callable[[Token[T]], None] = self._variable.reset
        if COLLECTS_INSIDE_CALLS:
            self.set = partial(without_collecting, self.set)
            self.reset = partial(without_collecting, self.reset)

    def get_in(self, context: Context | None) -> T | None:
        """None if it was never set there."""
        return None if context is None else context.get(self._variable)

    @contextmanager
    def holding(self, value: T) -> Iterator[None]:
        outer = self.get()
        self.set(value)
        try:
            yield
        finally:
            self.set(outer)
