"""What only a rerun or a fork needs: to check a host, and to skip the SDKs' waits to retry or poll."""

import inspect
from typing import Any
from urllib.parse import urlsplit

from context_time_machine.recorder.players import playback_scope
from context_time_machine.recorder.seams import Hook
from context_time_machine.recorder.variables import Variable

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Stands for wherever a library gets things for itself, such as access tokens. A rerun refuses it quietly.
OWN_SERVICE = "own-service:443"

# Whether the running code's latest answer came from a record, so that there is no server to spare.
was_served = Variable("timemachine_was_served", default=False)


def address_of(url: object) -> str:
    try:
        parts = urlsplit(str(url))
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme in ('https', 'wss') else 80)}"
    except ValueError:
        return str(url)  # Masked in the record, and so equal to no real address.


def check_connection(address: str) -> None:
    if playing := playback_scope():
        playing[0].check_connection(address, playing[1])


def wait_hook(wrapped: Hook, client: Any, args: Any, kwargs: Any) -> Any:
    if not (was_served.get() and playback_scope()):
        return wrapped(*args, **kwargs)
    return _at_once() if inspect.iscoroutinefunction(wrapped) else None


async def _at_once() -> None:
    pass
