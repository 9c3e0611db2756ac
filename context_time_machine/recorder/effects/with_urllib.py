"""The requests of http.client, urllib and urllib3, and so of requests."""

import io
import sys
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import Served
from context_time_machine.recorder.effects.effect import Effect, NotingFailure, begin
from context_time_machine.recorder.effects.replies import (
    EffectReply,
    as_on_the_wire,
    ask_to_send,
    gunzipped,
    list_status,
    listed_request,
)
from context_time_machine.recorder.system_calls.listing import (
    Covering,
    Described,
    begin_listing,
    pending_on,
    set_pending,
)

_USUAL_PORTS = {"http": 80, "https": 443}
_REPLY = "_timemachine_reply"
_URLOPEN_PARAMETERS = ("method", "url", "body", "headers")


def _as_received(served: Served, method: str) -> Any:
    """A response of http.client's own, which reads the recorded one as if from a socket."""
    served.wait()
    socket = SimpleNamespace(makefile=lambda mode: io.BufferedReader(io.BytesIO(as_on_the_wire(served))))
    response = sys.modules["http.client"].HTTPResponse(socket, method=method)
    response.begin()
    return response


def _full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    if target.startswith(("http://", "https://")):
        return target  # As it is given to a proxy.
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return f"{scheme}://{host}{'' if port in (None, _USUAL_PORTS.get(scheme)) else f':{port}'}{target}"


def _urllib_hook(wrapped: Hook, handler: Any, args: Any, kwargs: Any) -> Any:
    request = args[1] if len(args) > 1 else kwargs["req"]
    effect = begin(
        lambda: ask_to_send(request.get_method(), request._full_url, request.header_items(), request.data)
    )
    if isinstance(effect, Served):
        response = _as_received(effect, request.get_method())
        response.url, response.msg = request.get_full_url(), response.reason
        return response
    with NotingFailure(effect):
        response = wrapped(*args, **kwargs)
    if effect:
        reply = EffectReply(effect, response.status, response.reason, response.headers.items(), gunzipped)
        if reply.is_encoded:
            reply.note(was_gzipped=True)  # urllib leaves the unpacking to the agent.
        _follow(response, reply, is_over=response.length == 0)
    return response


def _urllib3_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(_URLOPEN_PARAMETERS, args, strict=False)) | kwargs

    def url() -> str:
        return _full_url(pool.scheme, pool.host, pool.port, given["url"])

    headers = given.get("headers") or {}
    effect = begin(lambda: ask_to_send(given["method"], url(), headers.items(), given.get("body")))
    if isinstance(effect, Served):
        return _served_by_urllib3(effect, given)
    pending = begin_listing(lambda: listed_request(given["method"], url()))
    with NotingFailure(effect), Covering(pending):
        response = list_status(pending, wrapped(*args, **kwargs))
    if effect:
        _watch_urllib3(effect, response, given)
    return response


def _served_by_urllib3(served: Served, given: dict[str, Any]) -> Any:
    received = _as_received(served, given["method"])
    return sys.modules["urllib3.response"].HTTPResponse(
        received,
        headers=dict(received.headers.items()),
        status=received.status,
        version=received.version,
        reason=received.reason,
        preload_content=given.get("preload_content", True),
        decode_content=given.get("decode_content", True),
        original_response=received,
        request_method=given["method"],
        request_url=given["url"],
    )


def _watch_urllib3(effect: Effect, response: Any, given: dict[str, Any]) -> None:
    reply = EffectReply(effect, response.status, response.reason or "", response.headers.items(), None)
    if is_read := given.get("preload_content", True):
        _add(reply, response, response.data, None)
    _follow(response, reply, is_over=is_read or response.length_remaining == 0)


def _follow(response: Any, reply: EffectReply, *, is_over: bool) -> None:
    if is_over:
        reply.end()
    else:
        vars(response)[_REPLY] = reply


def _add(reply: EffectReply, response: Any, data: Any, is_decoded: bool | None) -> None:
    """What urllib3 has left packed can be neither masked nor served."""
    if reply.is_encoded and not (
        getattr(response, "decode_content", True) if is_decoded is None else is_decoded
    ):
        reply.effect.give_up()
    reply.add(data)


def _outermost_reply(response: Any) -> EffectReply | None:
    reply: EffectReply | None = vars(response).get(_REPLY)
    return reply if reply and not reply.depth and reply.effect.is_open else None


def _decoding(args: Any, kwargs: Any) -> bool | None:
    return args[1] if len(args) > 1 else kwargs.get("decode_content")  # type: ignore[no-any-return]


def _read_hook(wrapped: Hook, response: Any, args: Any, kwargs: Any, *, name: str) -> Any:
    if (reply := _outermost_reply(response)) is None:
        return wrapped(*args, **kwargs)
    reply.depth += 1
    try:
        data = wrapped(*args, **kwargs)
    except BaseException as error:
        reply.effect.failed(error)
        raise
    finally:
        reply.depth -= 1
    _add(reply, response, memoryview(args[0])[:data] if name == "readinto" else data, _decoding(args, kwargs))
    size = args[0] if args else kwargs.get("amt")
    is_all = name == "read" and (size is None or size < 0)
    if is_all or (not data and size != 0) or getattr(response, "length", None) == 0:
        reply.end()
    return data


def _stream_hook(wrapped: Hook, response: Any, args: Any, kwargs: Any) -> Any:
    reply, chunks = _outermost_reply(response), wrapped(*args, **kwargs)
    return _teed(chunks, reply, response, _decoding(args, kwargs)) if reply else chunks


def _teed(
    chunks: Iterator[bytes], reply: EffectReply, response: Any, is_decoded: bool | None
) -> Iterator[bytes]:
    tell = partial(guarded, reply.effect.recording)
    while True:
        reply.depth += 1
        try:
            chunk = next(chunks, None)
        except BaseException as error:
            tell(reply.effect.failed, error)
            raise
        finally:
            reply.depth -= 1
        if chunk is None:
            tell(reply.end)
            return
        tell(_add, reply, response, chunk, is_decoded)
        yield chunk


def _close_hook(wrapped: Hook, response: Any, args: Any, kwargs: Any) -> Any:
    if reply := _outermost_reply(response):
        reply.end(is_whole=False)
    return wrapped(*args, **kwargs)


def _putrequest_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    """A connection of http.client makes a request in several calls, and that is only listed."""

    def describe() -> Described:
        given = dict(zip(("method", "url"), args, strict=False)) | kwargs
        scheme = "https" if connection.default_port == _USUAL_PORTS["https"] else "http"
        tunnel = connection._tunnel_host and (connection._tunnel_host, connection._tunnel_port)
        host, port = tunnel or (connection.host, connection.port)
        return listed_request(given["method"], _full_url(scheme, host, port, given["url"]))

    set_pending(connection, pending := begin_listing(describe))
    with Covering(pending):
        return wrapped(*args, **kwargs)


def _send_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    with Covering(pending_on(connection)):
        return wrapped(*args, **kwargs)


def _getresponse_hook(wrapped: Hook, connection: Any, args: Any, kwargs: Any) -> Any:
    with Covering(pending := pending_on(connection)):
        return list_status(pending, wrapped(*args, **kwargs))


def _reading(module: str, name: str) -> PatchPoint:
    return PatchPoint(module, "HTTPResponse", name, lambda _: partial(_read_hook, name=name))


PATCH_POINTS = (
    PatchPoint("http.client", "HTTPConnection", "putrequest", lambda _: _putrequest_hook),
    PatchPoint("http.client", "HTTPConnection", "send", lambda _: _send_hook),
    PatchPoint("http.client", "HTTPConnection", "getresponse", lambda _: _getresponse_hook),
    PatchPoint("urllib.request", "AbstractHTTPHandler", "do_open", lambda _: _urllib_hook),
    PatchPoint("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", lambda _: _urllib3_hook),
    *(_reading("http.client", name) for name in ("read", "read1", "readline", "readinto")),
    *(_reading("urllib3.response", name) for name in ("read", "read1")),
    *(
        PatchPoint("urllib3.response", "HTTPResponse", name, lambda _: _stream_hook)
        for name in ("stream", "read_chunked")
    ),
    *(
        PatchPoint(module, "HTTPResponse", "close", lambda _: _close_hook)
        for module in ("http.client", "urllib3.response")
    ),
)
