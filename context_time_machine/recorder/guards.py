"""Hooks that only a rerun or a fork needs: other HTTP libraries, and the SDKs' waits to retry or poll."""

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


def http_client_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    """Below urllib, requests, urllib3 and botocore."""
    target = str(args[1] if len(args) > 1 else kwargs.get("url"))
    if target.startswith("http://"):
        check_connection(address_of(target))
    elif host := getattr(connection, "_tunnel_host", None):
        check_connection(f"{host}:{connection._tunnel_port}")
    else:
        check_connection(f"{connection.host}:{connection.port}")
    return wrapped(*args, **kwargs)


def urllib3_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    """urllib3 connects for HTTPS before it begins the request."""
    if pool.scheme == "https":
        check_connection(f"{pool.host}:{pool.port or 443}")
    return wrapped(*args, **kwargs)


def aiohttp_hook(wrapped: Hook, connector: Any, args: Any, kwargs: Any) -> Any:
    check_connection(address_of((args[0] if args else kwargs["req"]).url))
    return wrapped(*args, **kwargs)


def wait_hook(wrapped: Hook, client: Any, args: Any, kwargs: Any) -> Any:
    if not (was_served.get() and playback_scope()):
        return wrapped(*args, **kwargs)
    return _at_once() if inspect.iscoroutinefunction(wrapped) else None


async def _at_once() -> None:
    pass
