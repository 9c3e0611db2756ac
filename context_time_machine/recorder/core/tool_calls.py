"""A call of a tool as recordings and players see it, and the tool that the running code is in."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json

# In place of a framework's name, for a function that has no decorator.
PLAIN = "plain"

_MOST_DECORATORS = 32
_MOST_HELD = 32 << 20


# Gives the player that served a reply from its record.
Source = Callable[[], Any]


class RequestedCall(NamedTuple):
    name: str
    # As the reply has them: an object, its JSON, or free text.
    arguments: Any


class ReplyWithCalls:
    """Its calls are read only if one of the agent's functions may be answering them."""

    __slots__ = ("_calls", "_read", "answered", "number", "parent", "source")

    def __init__(
        self, number: int, parent: int | None, read: Callable[[], list[RequestedCall]], source: Source | None
    ) -> None:
        self.number = number
        self.source = source
        self.parent = parent
        self._read = read
        self._calls: list[RequestedCall] | None = None
        # Each call's place in the reply, with the function that has answered it.
        self.answered: set[tuple[int, object]] = set()

    @property
    def calls(self) -> list[RequestedCall]:
        if self._calls is None:
            self._calls = [RequestedCall(name, _parsed(arguments)) for name, arguments in self._read()]
        return self._calls


class AnsweredRequest(NamedTuple):
    reply: ReplyWithCalls
    place: int
    name: str
    # Those of the function's arguments that carry the model's.
    arguments: Json


def _parsed(arguments: Any) -> Any:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            return jsonio.loads(arguments.encode(errors="surrogatepass") or b"{}")
    return arguments


class HeldResults:
    """The results of a running tool's subprocesses and requests, kept back until a rerun needs them.

    A frozen tool makes none, so they are written only for a tool that will be entered.
    """

    __slots__ = ("_held", "_is_released", "_outer", "_size", "has_steps", "is_for_real", "store")

    def __init__(self, outer: "HeldResults | None" = None, *, is_for_real: bool = False) -> None:
        self._outer = outer
        # Whether a rerun makes its calls for real, and so needs none of their results.
        self.is_for_real: bool = is_for_real
        self.has_steps = self._is_released = False
        self._held: list[Callable[[], None]] = []
        self._size = 0
        # As it was before the tool's first subprocess.
        self.store: StoreWatch | None = None

    def add(self, write: Callable[[], None], size: int = 0) -> None:
        if self._is_released:
            write()
        elif self._size <= _MOST_HELD:
            self._size += size
            self._held.append(write)

    @property
    def is_empty(self) -> bool:
        return not self._held

    def note_step(self) -> None:
        self.has_steps = True
        self.release()

    def release(self) -> None:
        """A tool is entered only through those around it."""
        if self._outer is not None:
            self._outer.release()
        held, self._held, self._is_released = self._held, [], True
        for write in held:
            write()


class StoreWatch:
    """A folder of records. A child process that begins one changes it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._before = self._changed_at()

    def has_changed(self) -> bool:
        return self._changed_at() != self._before

    def _changed_at(self) -> int:
        try:
            return os.stat(self._folder).st_mtime_ns
        except OSError:
            return 0


def layers_of(function: Any) -> list[Any]:
    """A function, and all that it wraps."""
    layers: list[Any] = []
    while function is not None and len(layers) < _MOST_DECORATORS:
        layers.append(function := getattr(function, "__func__", function))
        function = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
    return layers


def unchanged(value: Any) -> Any:
    return value


class Storage(NamedTuple):
    """Marks a protocol call to a store of conversations, which a player may run: it only reaches a copy."""

    # If the copy lacks what is asked for: makes the answer from the parent's, who saw the store as it was.
    from_parents: Callable[[Any], Any] | None


class ToolInvocation(NamedTuple):
    name: str
    arguments: Json
    # The class of a method's object. Two classes may each have a `run`.
    owner: str | None
    function: Callable[..., Any]
    is_always_live: bool
    framework: str | None = None
    # What the record keeps of the result, and what a rerun makes of that.
    kept: Callable[[Any], Any] = unchanged
    restored: Callable[[Any], Any] = unchanged
    # A client's own talk with a server of tools, such as listing them.
    is_protocol: bool = False
    storage: Storage | None = None
    # For a plain tool: the model's call that it answers.
    answer: AnsweredRequest | None = None


class Enclosing(NamedTuple):
    """The tool that the running code is in. One that crosses several hooks is recorded at the first."""

    name: str
    function: Callable[..., Any]
    is_always_live: bool
    is_protocol: bool
    # The frameworks that it has come through, with None for `@tm.tool`.
    frameworks: frozenset[str | None]
    holding: HeldResults

    def is_also(self, call: ToolInvocation) -> bool:
        if call.framework in self.frameworks or call.is_protocol or call.answer:
            return False
        if call.is_always_live and PLAIN in self.frameworks:
            return False
        if layers_of(call.function)[-1] is layers_of(self.function)[-1]:
            return True
        # What a live tool calls must stay in the record, to be frozen. A server's tool may get a prefix.
        is_prefixed = call.framework is not None and self.name.endswith((f"_{call.name}", f"-{call.name}"))
        return not self.is_always_live and (self.name == call.name or is_prefixed)
