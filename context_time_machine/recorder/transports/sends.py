"""What goes out beneath a client's own transport, which may send one request many times."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol

from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.variables import Variable


class SendWatcher(Protocol):
    def transport_for(self, request: Any, transport: Any) -> Any:
        """What to send a request through, in place of httpx's own `transport`."""

    def note_unreadable_send(self) -> None:
        """The request is about to go through another library. Raises to refuse it."""


# Set while a live call of a fork is with its transport.
send_watcher: Variable[SendWatcher | None] = Variable("timemachine_send_watcher", default=None)


def _hook_for(method: str) -> Callable[[object], Hook]:
    def hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
        watcher = send_watcher.get()
        if watcher is None:
            return wrapped(*args, **kwargs)
        request = args[0] if args else kwargs["request"]
        return getattr(watcher.transport_for(request, SimpleNamespace(**{method: wrapped})), method)(request)

    return lambda _: hook


PATCH_POINTS = tuple(
    PatchPoint(library, owner, method, _hook_for(method))
    for library in ("httpx", "httpx2")
    for owner, method in (("HTTPTransport", "handle_request"), ("AsyncHTTPTransport", "handle_async_request"))
)
