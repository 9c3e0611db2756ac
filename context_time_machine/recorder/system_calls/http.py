"""HTTP requests that are not calls to a provider, each until its response's headers arrive."""

import weakref
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.effects.with_httpx import Sending
from context_time_machine.recorder.http.sending import is_sending_to_provider
from context_time_machine.recorder.system_calls.listing import Covering, Described, PendingSystemCall, begin
from context_time_machine.recorder.transports.httpx_adapter import inspect_bare_request

_USUAL_PORTS = {"http": 80, "https": 443}

# By the connection of http.client, which makes a request in several calls.
_unanswered: weakref.WeakKeyDictionary[Any, PendingSystemCall] = weakref.WeakKeyDictionary()


def _request(method: Any, url: Any) -> Described:
    return "http", {"method": str(method).upper(), "url": str(url).partition("#")[0]}


def full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    if target.startswith(("http://", "https://")):
        return target  # As it is given to a proxy.
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return f"{scheme}://{host}{'' if port in (None, _USUAL_PORTS.get(scheme)) else f':{port}'}{target}"


def _method_and_target(args: Any, kwargs: Any, name: str = "url") -> tuple[Any, Any]:
    return args[0] if args else kwargs["method"], args[1] if len(args) > 1 else kwargs[name]


def _answered(pending: PendingSystemCall | None, response: Any, attribute: str = "status") -> Any:
    if pending:
        pending.ended(status=getattr(response, attribute, None))
    return response


def _httpx_hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    if is_sending_to_provider():
        return wrapped(*args, **kwargs)
    inspect_bare_request(request := args[0] if args else kwargs["request"])
    pending = begin(lambda: _request(request.method, request.url))
    with Sending(request) as sending, Covering(pending):
        response = wrapped(*args, **kwargs)
    sending.watch(response, is_async=False)
    return _answered(pending, response, "status_code")


async def _async_httpx_hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    if is_sending_to_provider():
        return await wrapped(*args, **kwargs)
    inspect_bare_request(request := args[0] if args else kwargs["request"])
    pending = begin(lambda: _request(request.method, request.url))
    with Sending(request) as sending, Covering(pending):
        response = await wrapped(*args, **kwargs)
    sending.watch(response, is_async=True)
    return _answered(pending, response, "status_code")


def _urllib3_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        method, target = _method_and_target(args, kwargs)
        return _request(method, full_url(pool.scheme, pool.host, pool.port, target))

    pending = begin(describe)
    with Covering(pending):
        return _answered(pending, wrapped(*args, **kwargs))


async def _aiohttp_hook(wrapped: Hook, session: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        method, target = _method_and_target(args, kwargs, "str_or_url")
        url = session._build_url(target)
        if parameters := kwargs.get("params"):
            url = url.with_query([*url.query.items(), *url.with_query(parameters).query.items()])
        return _request(method, url)

    pending = begin(describe)
    with Covering(pending):
        return _answered(pending, await wrapped(*args, **kwargs))


def _putrequest_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        method, target = _method_and_target(args, kwargs)
        scheme = "https" if connection.default_port == _USUAL_PORTS["https"] else "http"
        if connection._tunnel_host:
            return _request(
                method, full_url(scheme, connection._tunnel_host, connection._tunnel_port, target)
            )
        return _request(method, full_url(scheme, connection.host, connection.port, target))

    pending = begin(describe)
    with suppress(TypeError):  # A subclass may have no hash.
        _unanswered.pop(connection, None)
        if pending:
            _unanswered[connection] = pending
    with Covering(pending):
        return wrapped(*args, **kwargs)


def _pending_on(connection: Any) -> PendingSystemCall | None:
    with suppress(TypeError):
        return _unanswered.get(connection)
    return None


def _send_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    with Covering(_pending_on(connection)):
        return wrapped(*args, **kwargs)


def _getresponse_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    pending = _pending_on(connection)
    with Covering(pending):
        return _answered(pending, wrapped(*args, **kwargs))


PATCH_POINTS = (
    *(
        patch_point
        for library in ("httpx", "httpx2")
        for patch_point in (
            PatchPoint(library, "HTTPTransport", "handle_request", lambda _: _httpx_hook),
            PatchPoint(library, "AsyncHTTPTransport", "handle_async_request", lambda _: _async_httpx_hook),
        )
    ),
    PatchPoint("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", lambda _: _urllib3_hook),
    PatchPoint("aiohttp.client", "ClientSession", "_request", lambda _: _aiohttp_hook),
    PatchPoint("http.client", "HTTPConnection", "putrequest", lambda _: _putrequest_hook),
    PatchPoint("http.client", "HTTPConnection", "send", lambda _: _send_hook),
    PatchPoint("http.client", "HTTPConnection", "getresponse", lambda _: _getresponse_hook),
)
