"""Hooks on the clients whose calls are never recorded: http.client, urllib3, aiohttp, websockets and gRPC.

Each request is looked at before it is sent, first for a model call and then for its host. In the other order,
a rerun would advise allowing the host of a model.
"""

import io
import os
import re
import weakref
from contextlib import suppress
from typing import Any

from context_time_machine.providers.model_calls import GZIP, is_model_procedure, is_model_socket
from context_time_machine.recorder.core.active import playback_scope
from context_time_machine.recorder.core.guards import address_of, check_connection, live_guard
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.sending import (
    inspect_request,
    inspected_url,
    is_same_path,
    meet_unrecordable,
    send_watcher,
    url_being_sent,
)
from context_time_machine.recorder.http.streamed_bodies import (
    PeekedStream,
    StreamedBody,
    WatchedStream,
    in_a_file,
    may_never_end,
)

_CHUNK = re.compile(rb"[0-9a-fA-F]+\r\n(.*)\r\n", re.DOTALL)

# Apart from `inspected_url`, since urllib3 retries from inside a request, and each attempt counts.
_inspected_by_urllib3: Variable[str | None] = Variable("timemachine_inspected_by_urllib3", default=None)


class _Request:
    """One on a connection of http.client, which is given it in several calls."""

    def __init__(self, method: str, target: str) -> None:
        self.method = method
        self.target = target
        # Set while a body is awaited.
        self.body: StreamedBody | None = None
        self.is_past_headers = False


_requests: weakref.WeakKeyDictionary[Any, _Request] = weakref.WeakKeyDictionary()


def _argument(args: Any, kwargs: Any, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _peeked(body: Any) -> bytes | None:
    """None for a stream, which reading would use up."""
    if isinstance(body, io.BytesIO):
        return body.getvalue()
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body or b"") if isinstance(body, bytes | bytearray | memoryview | None) else in_a_file(body)


def _is_dealt_with(url: str) -> bool:
    """Whether it comes from a client with an adapter, where it was recorded or looked at."""
    return is_same_path(url, url_being_sent()) or is_same_path(url, inspected_url.get())


def _needs_no_more_looks(method: str, url: str, body: bytes | None, address: str | None = None) -> bool:
    """Called once for each attempt."""
    if (watcher := send_watcher.get()) and is_same_path(url, url_being_sent()):
        watcher.note_unreadable_send()
    return _is_dealt_with(url) or inspect_request(method, url, body, address) or body is not None


def _urllib3_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    """Below requests and botocore."""
    method, url = str(_argument(args, kwargs, 0, "method")), str(_argument(args, kwargs, 1, "url"))
    address = f"{pool.host}:{pool.port or (443 if pool.scheme == 'https' else 80)}"
    body = _peeked(_argument(args, kwargs, 2, "body"))
    is_settled = _needs_no_more_looks(method, url, body, address if url.startswith("/") else None)
    # For HTTPS it connects before it begins the request.
    if pool.scheme == "https":
        check_connection(address)
    with _inspected_by_urllib3.holding(url if is_settled else None):
        return wrapped(*args, **kwargs)


def _putrequest_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    method, target = _argument(args, kwargs, 0, "method"), _argument(args, kwargs, 1, "url")
    result = wrapped(*args, **kwargs)
    with suppress(TypeError):  # A subclass may have no hash.
        _requests[connection] = _Request(str(method), str(target))
    return result


def _request_on(connection: Any) -> _Request | None:
    with suppress(TypeError):
        return _requests.get(connection)
    return None


def _endheaders_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    """Nothing has been sent yet. With no body here, there may still be one to come."""
    request, given = _request_on(connection) or _Request("", ""), _argument(args, kwargs, 0, "message_body")
    address = _address(connection, request.target)
    try:
        if not (_is_dealt_with(request.target) or is_same_path(request.target, _inspected_by_urllib3.get())):
            body = _peeked(given)
            is_model_call = inspect_request(request.method, request.target, body, address)
            if request.method == "POST" and not (is_model_call or body):
                request.body = StreamedBody(request.method, request.target)
        check_connection(address)
    except BaseException:
        _abandon(connection)
        raise
    return wrapped(*args, **kwargs)


def _send_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    request = _request_on(connection)
    if request and request.body:
        piece = _peeked(_argument(args, kwargs, 0, "data")) or b""
        piece = chunk[1] if (chunk := _CHUNK.fullmatch(piece)) else piece
        request.is_past_headers |= piece.lstrip().startswith((b"{", GZIP))
        try:
            request.body.add(piece if request.is_past_headers else b"")
        except BaseException:
            _abandon(connection)
            raise
    return wrapped(*args, **kwargs)


def _address(connection: Any, target: str) -> str:
    if target.startswith("http://"):
        return address_of(target)
    if host := getattr(connection, "_tunnel_host", None):
        return f"{host}:{connection._tunnel_port}"
    return f"{connection.host}:{connection.port}"


def _abandon(connection: Any) -> None:
    """The connection stays fit for another request. A fault of ours in a recording must not close it."""
    if playback_scope():
        connection._buffer.clear()
        connection.close()


async def _aiohttp_hook(wrapped: Hook, connector: Any, args: Any, kwargs: Any) -> Any:
    request = _argument(args, kwargs, 0, "req")
    url = str(request.url)
    body = _peeked(getattr(request.body, "_value", request.body))
    if request.headers.get("upgrade", "").lower() == "websocket":
        _inspect_socket(url)
        if guard := live_guard():
            guard.check_method("WebSocket", url, address_of(url), None)
    elif not _needs_no_more_looks(request.method, url, body):
        await _follow_aiohttp_stream(request, url)
    check_connection(address_of(url))
    return await wrapped(*args, **kwargs)


async def _follow_aiohttp_stream(request: Any, url: str) -> None:
    payload = request.body
    if request.method != "POST" or getattr(payload, "_iter", None) is None:
        return
    if playback_scope() and not may_never_end(request.headers.get("content-type", "")):
        ahead = PeekedStream(payload._iter)
        inspect_request(request.method, url, await ahead.aread() or b"")
        payload._iter = aiter(ahead)
    else:
        payload._iter = aiter(WatchedStream(payload._iter, StreamedBody(request.method, url)))


def _websockets_hook(wrapped: Hook, protocol: Any, args: Any, kwargs: Any) -> Any:
    address = getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None)
    _inspect_socket(getattr(address, "path", ""))
    check_connection(f"{getattr(address, 'host', '')}:{getattr(address, 'port', '')}")
    return wrapped(*args, **kwargs)


def _websocket_address_hook(wrapped: Hook, address: Any, args: Any, kwargs: Any) -> Any:
    """A client connects before it makes its handshake, and a rerun would stop it there."""
    wrapped(*args, **kwargs)
    if (playing := playback_scope()) and not playing[0].is_fork:
        _inspect_socket(address.path)


def _inspect_socket(url: str) -> None:
    if is_model_socket(url):
        meet_unrecordable("calls to a model over a WebSocket", "use the HTTP API")


def _grpc_hook(wrapped: Hook, procedure: Any, args: Any, kwargs: Any) -> Any:
    """Its host is not checked: like any other socket's, its other traffic is let through."""
    if is_model_procedure(os.fsdecode(procedure._method)):
        meet_unrecordable("calls to a model over gRPC")
    return wrapped(*args, **kwargs)


_GRPC_CALLS = {
    "grpc._channel": (
        ("_UnaryUnary", "_prepare"),
        *((kind, "__call__") for kind in ("_UnaryStream", "_SingleThreadedUnaryStream", "_StreamStream")),
    ),
    "grpc.aio._channel": tuple((kind, "__call__") for kind in ("UnaryUnary", "UnaryStream", "StreamStream")),
}

PATCH_POINTS = (
    *(
        PatchPoint(module, f"{kind}MultiCallable", method, lambda _: _grpc_hook)
        for module, calls in _GRPC_CALLS.items()
        for kind, method in calls
    ),
    PatchPoint("http.client", "HTTPConnection", "putrequest", lambda _: _putrequest_hook),
    PatchPoint("http.client", "HTTPConnection", "endheaders", lambda _: _endheaders_hook),
    PatchPoint("http.client", "HTTPConnection", "send", lambda _: _send_hook),
    PatchPoint("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", lambda _: _urllib3_hook),
    PatchPoint("aiohttp.connector", "BaseConnector", "connect", lambda _: _aiohttp_hook),
    PatchPoint("websockets.client", "ClientProtocol", "connect", lambda _: _websockets_hook),
    PatchPoint("websockets.uri", "WebSocketURI", "__init__", lambda _: _websocket_address_hook),
)
