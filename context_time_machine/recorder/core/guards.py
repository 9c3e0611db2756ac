"""What only a rerun or a fork needs: to check a host, contain effects, and skip the SDKs' waits to retry."""

import inspect
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any, Literal, Protocol
from urllib.parse import urlsplit

from context_time_machine.providers.endpoints import is_telemetry
from context_time_machine.recorder.core.active import active, playback_scope
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import Player
from context_time_machine.recorder.core.variables import Variable

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Stands for wherever a library gets things for itself, such as access tokens. A rerun refuses it quietly.
OWN_SERVICE = "own-service:443"
# An audit event of ours, since Python has none for sending on a connected socket.
SEND_EVENT = "timemachine.send"
READING_METHODS = ("GET", "HEAD", "OPTIONS")
_LANGSMITH_VARIABLES = ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT")
_OPEN_TELEMETRY = re.compile(r"/v1/(traces|metrics|logs)$")

# Whether the running code's latest answer came from a record, so that there is no server to spare.
was_served = Variable("timemachine_was_served", default=False)
# Whether it is getting a credential, which a fork needs before it can send its first request.
is_fetching = Variable("timemachine_is_fetching", default=False)


class EffectGuard(Protocol):
    """It contains the effects of one player's code. `replay.containment` implements it."""

    def is_off(self) -> bool: ...

    def hear(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None: ...

    def start_child(self, wrapped: Hook, args: Any, kwargs: Any) -> Any: ...

    def connect_database(self, wrapped: Hook, args: Any, kwargs: Any) -> Any: ...

    def window(self, subject: Literal["tool", "fetch"]) -> AbstractContextManager[None]: ...


class LiveEffectGuard(EffectGuard, Protocol):
    """It takes over the whole process when one of a search's forks goes live."""

    def check_method(self, method: str, url: str, address: str, body: bytes | None) -> None:
        """A request that is no model call. Raises to refuse it."""

    def allow_native(self, address: str) -> None:
        """Native code may connect to host:port."""


guards: weakref.WeakKeyDictionary[Player, EffectGuard] = weakref.WeakKeyDictionary()
# One at most.
live_guards: list[LiveEffectGuard] = []


def live_guard() -> LiveEffectGuard | None:
    return live_guards[0] if live_guards and not live_guards[0].is_off() else None


def guard_in_charge() -> EffectGuard | None:
    """None for code outside every block, such as the program's other threads."""
    if live := live_guard():
        return live
    playing = playback_scope() if active.remembered_players else None
    if playing is None or playing[1].player is not playing[0] or playing[0].closed:
        return None
    return guards.get(playing[0])


def is_contained() -> bool:
    guard = guard_in_charge()
    return guard is not None and not guard.is_off()


def start_child(wrapped: Hook, args: Any, kwargs: Any) -> Any:
    guard = guard_in_charge()
    return guard.start_child(wrapped, args, kwargs) if guard else wrapped(*args, **kwargs)


def _database_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    guard = guard_in_charge()
    return guard.connect_database(wrapped, args, kwargs) if guard else wrapped(*args, **kwargs)


def as_a_fetch(function: Callable[..., Any]) -> Callable[..., Any]:
    @contextmanager
    def fetching() -> Iterator[None]:
        guard = guard_in_charge()
        with is_fetching.holding(True), guard.window("fetch") if guard else nullcontext():
            yield

    async def fetch(*args: Any, **kwargs: Any) -> Any:
        with fetching():
            return await function(*args, **kwargs)

    return fetch if inspect.iscoroutinefunction(function) else fetching()(function)


def address_of(url: object) -> str:
    try:
        parts = urlsplit(str(url))
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme in ('https', 'wss') else 80)}"
    except ValueError:
        return str(url)  # Masked in the record, and so equal to no real address.


def is_langsmith(address: str) -> bool:
    endpoints = filter(None, map(os.environ.get, _LANGSMITH_VARIABLES))
    return address.endswith(".smith.langchain.com:443") or address in map(address_of, endpoints)


def is_tracing(url: str, address: str) -> bool:
    """Whether a library reports on the run with this request, and does without it."""
    return is_telemetry(url) or is_langsmith(address) or bool(_OPEN_TELEMETRY.search(url))


def check_connection(address: str) -> None:
    if playing := playback_scope():
        playing[0].check_connection(address, playing[1])


def _wait_hook(wrapped: Hook, client: Any, args: Any, kwargs: Any) -> Any:
    if not (was_served.get() and playback_scope()):
        return wrapped(*args, **kwargs)
    return _at_once() if inspect.iscoroutinefunction(wrapped) else None


async def _at_once() -> None:
    pass


def _send_hook(wrapped: Hook, sock: Any, args: Any, kwargs: Any) -> Any:
    sys.audit(SEND_EVENT, sock)
    return wrapped(*args, **kwargs)


def expose_sends() -> None:
    """A patched method must be in its own class, and these are inherited from a compiled, fixed one."""
    import socket

    for method in _SENDS:
        if method not in vars(socket.socket):
            setattr(socket.socket, method, getattr(socket.socket, method))


_SENDS = ("send", "sendall")

_SDK_WAITS = (("_base_client", "APIClient", "_sleep_for_retry"), ("_resource", "APIResource", "_sleep"))

PATCH_POINTS = (
    *(
        PatchPoint(f"{sdk}.{module}", f"{kind}{owner}", method, lambda _: _wait_hook, guards_itself=True)
        for sdk in ("openai", "anthropic")
        for kind in ("Sync", "Async")
        for module, owner, method in _SDK_WAITS
    ),
    *(
        PatchPoint(module, owner, method, lambda _: _send_hook)
        for module, owner in (("socket", "socket"), ("ssl", "SSLSocket"))
        for method in _SENDS
    ),
    *(
        PatchPoint(module, "", "connect", lambda _: _database_hook)
        for module in ("sqlite3", "sqlite3.dbapi2")
    ),
)
