"""The adapter for httpx and httpx2: a proxy around whichever transport a client picks.

It sits below auth, redirects and cookies, and above every transport, and a client looks it up on
each attempt, so clients made before recording began are covered too.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.faults import attempt, guarded_hook, report_fault
from context_time_machine.recorder.core.guards import address_of, check_connection
from context_time_machine.recorder.core.origin import passes_call_on
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.scope import NOWHERE
from context_time_machine.recorder.http.handlers import RECORDER, handler_of, running_caller
from context_time_machine.recorder.http.messages import (
    Adapter,
    ByteStream,
    Caller,
    Decode,
    Failure,
    Handler,
    HttpRequest,
    HttpResponse,
)
from context_time_machine.recorder.http.sending import (
    inspect_request,
    inspected_url,
    is_same_path,
    is_sending_to_provider,
    send_watcher,
)

LIBRARIES = ("httpx", "httpx2")

_IN_PROCESS_TRANSPORTS = ("MockTransport", "ASGITransport", "WSGITransport", "_TestClientTransport")
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol")

Pick = Callable[[Any], Any]


class _Transport:
    """Gives each request to a handler. `pick` gives the client's transport for another URL."""

    def __init__(self, transport: Any, handler: Handler, caller: Caller, pick: Pick | None = None) -> None:
        self._transport, self._handler, self._caller, self._pick = transport, handler, caller, pick

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    @passes_call_on
    def handle_request(self, sent: Any) -> Any:
        request, needs_content = self._request(sent)
        if needs_content:
            request.set_content(sent.read())
        return _handle(self._transport.handle_request, (self._handler, request), (sent,), {})

    @passes_call_on
    async def handle_async_request(self, sent: Any) -> Any:
        request, needs_content = self._request(sent)
        if needs_content:
            request.set_content(await sent.aread())
        return await _ahandle(self._transport.handle_async_request, (self._handler, request), (sent,), {})

    def _request(self, sent: Any) -> tuple[HttpRequest, bool]:
        adapter = _HttpxAdapter(sent, self._transport, self._pick)
        url, content, stream = str(sent.url), content_of(sent), _unwrapped(sent.stream)
        request = HttpRequest(sent.method, url, sent.headers.raw, content, self._caller, adapter, stream)
        return request, request.needs_content


class _GuardedTransport(_Transport):
    """For the recorder. Whatever fails, the request is sent once, and the agent gets what came of it."""

    @passes_call_on
    def handle_request(self, sent: Any) -> Any:
        request, needs_content = attempt(self._request, sent) or (None, False)
        if request and needs_content:
            attempt(request.set_content, sent.read())
        send = self._transport.handle_request
        return _guarded_handle(send, (RECORDER, request), (sent,), {}) if request else send(sent)

    @passes_call_on
    async def handle_async_request(self, sent: Any) -> Any:
        request, needs_content = attempt(self._request, sent) or (None, False)
        if request and needs_content:
            attempt(request.set_content, await sent.aread())
        send = self._transport.handle_async_request
        return await (_guarded_ahandle(send, (RECORDER, request), (sent,), {}) if request else send(sent))


def _handle(send: Hook, handling: Any, args: Any, kwargs: Any) -> Any:
    handler, request = handling
    request.adapter.own_send = send
    return request.adapter.for_client(handler.send(request))


async def _ahandle(send: Hook, handling: Any, args: Any, kwargs: Any) -> Any:
    handler, request = handling
    request.adapter.own_send = send
    return request.adapter.for_client(await handler.asend(request))


_guarded_handle, _guarded_ahandle = guarded_hook(_handle), guarded_hook(_ahandle)


class _HttpxAdapter(Adapter):
    """It must not hold its `HttpRequest`: in a cycle, a stream that the agent let go would stay open."""

    # The transport's own method, or the guard's stand-in for it.
    own_send: Hook

    def __init__(self, sent: Any, transport: Any, pick: Pick | None) -> None:
        self._sent, self._stream, self._pick = sent, sent.stream, pick
        self._library = library = library_of(sent)
        self._is_librarys = type(transport) in (library.HTTPTransport, library.AsyncHTTPTransport)
        self.is_in_process = type(transport).__name__ in _IN_PROCESS_TRANSPORTS
        self.is_custom = not (self._is_librarys or self.is_in_process)
        self._on_sent: Callable[[], None] | None = None
        # What the transport gave, and the same as the handlers were given it.
        self._received: Any = None
        self._response: HttpResponse | None = None

    @passes_call_on
    def send(self, request: HttpRequest) -> HttpResponse:
        try:
            sent, other = self._for_transport(request)
            return self._for_handlers(other.handle_request(sent) if other else self.own_send(sent))
        finally:
            if isinstance(self._sent.stream, _OUR_STREAMS):
                self._sent.stream = self._stream

    @passes_call_on
    async def asend(self, request: HttpRequest) -> HttpResponse:
        try:
            sent, other = self._for_transport(request)
            return self._for_handlers(await (other.handle_async_request if other else self.own_send)(sent))
        finally:
            if isinstance(self._sent.stream, _OUR_STREAMS):
                self._sent.stream = self._stream

    def exception_for(self, failure: Failure) -> BaseException:
        """One of httpx's own is raised as the library in use now would raise it."""
        library = self._library
        kind = vars(library).get(failure.name) if failure.module.startswith(LIBRARIES) else None
        if isinstance(kind, type) and issubclass(kind, BaseException):
            with suppress(TypeError):
                return kind(failure.message)
        error: BaseException = failure.rebuilt or library.TransportError(failure.message)
        return error

    def was_never_sent(self, error: BaseException) -> bool:
        return type(error).__name__ in _NEVER_SENT

    def call_when_sent(self, callback: Callable[[], None]) -> None:
        # The library's own transport reads the body as it sends it.
        if self._is_librarys and type(self._stream) is self._library.ByteStream:
            self._on_sent = callback
        else:
            callback()

    def decoder(self, encoding: bytes) -> Decode:
        """The library's own, so that we can read whatever it offered to accept."""
        response = self._library.Response(200, headers={b"content-encoding": encoding}, stream=())
        decode = response._get_content_decoder().decode

        def decode_chunk(chunk: bytes) -> bytes:
            decoded = decode(chunk)
            return decoded if isinstance(decoded, bytes) else b"".join(decoded)

        return decode_chunk

    def resolve(self, url: str, location: bytes) -> str:
        library = self._library
        return str(library.URL(url).join(library.Headers({b"location": location})["location"]))

    def for_client(self, response: HttpResponse) -> Any:
        library, received = self._library, self._received
        if response is self._response:
            if response.content is None and response.stream is not received.stream:
                received.stream = as_stream(response.stream, library, received.stream)
            return received
        extensions = received.extensions if received else {}
        if response.reason is not None:
            extensions = {"reason_phrase": response.reason.encode()}
        is_read = response.content is not None
        body = {"content": response.content} if is_read else {"stream": as_stream(response.stream, library)}
        return library.Response(response.status, headers=response.raw_headers, extensions=extensions, **body)

    def _for_transport(self, request: HttpRequest) -> tuple[Any, Any]:
        """The request to send, and the transport for it, if the client may have picked another."""
        sent, library = self._sent, self._library
        if self._on_sent:
            sent.stream = _stream_class(_NotifyingBody, library.ByteStream)(self._stream, self._on_sent)
        elif request.content is not None and content_of(sent) is None:
            sent.stream = self._stream = library.ByteStream(request.content)
            sent.read()
        elif request.content is None and request.stream is not _unwrapped(self._stream):
            sent.stream = as_stream(request.stream, library)
        if not request.is_rewritten:
            return sent, None
        body = {"stream": sent.stream} if request.content is None else {"content": request.content}
        sent = library.Request(
            request.method, request.url, headers=request.raw_headers, extensions=sent.extensions, **body
        )
        if "host" not in sent.headers:
            sent.headers["Host"] = sent.url.netloc.decode()
        return sent, self._pick and self._pick(sent.url)

    def _for_handlers(self, received: Any) -> HttpResponse:
        # One that arrives already read, as from a mock transport, never streams.
        body = getattr(received, "_content", received.stream)
        self._received, self._response = (
            received,
            HttpResponse(received.status_code, received.headers.raw, body),
        )
        return self._response


class _Stream:
    """One of ours, where the library checks for its own classes. `own` is the one that it replaces."""

    def __init__(self, inner: ByteStream, own: Any) -> None:
        self.inner, self._own = inner, own

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.inner)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self.inner)

    def close(self) -> None:
        self.inner.close()

    async def aclose(self) -> None:
        await self.inner.aclose()


class _NotifyingBody:
    """A request's in-memory body that says when the transport has taken all of it."""

    def __init__(self, body: Any, on_sent: Callable[[], None]) -> None:
        self._body, self._on_sent = body, on_sent

    def __iter__(self) -> Iterator[bytes]:
        yield from self._body
        self._on_sent()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


# They stand in a client's request only while it is being sent.
_OUR_STREAMS = (_NotifyingBody, _Stream)


@cache
def _stream_class(*bases: type) -> type:
    return type("RecordedStream", bases, {})


def as_stream(stream: Any, library: ModuleType, own: Any = None) -> Any:
    return _stream_class(_Stream, library.SyncByteStream, library.AsyncByteStream)(stream, own)


def _unwrapped(stream: Any) -> Any:
    return stream.inner if isinstance(stream, _Stream) else stream


def library_of(sent: Any) -> ModuleType:
    return sys.modules[type(sent).__mro__[-2].__module__.partition(".")[0]]


def content_of(sent: Any) -> bytes | None:
    """None for a stream, which reading would use up. A redirect's is in memory, though unread."""
    content: bytes | None = getattr(sent, "_content", None)
    if content is None and isinstance(sent.stream, library_of(sent).ByteStream):
        return b"".join(sent.stream)
    return content


def send_through(client: Any, handler: Handler) -> None:
    """Give `handler` every request of one client of our own, ahead of any recorder or player."""
    pick = client._transport_for_url
    client._transport_for_url = lambda url: _Transport(pick(url), handler, running_caller(NOWHERE))


def inspect_bare_request(sent: Any) -> None:
    """For one that reaches the library's own transport. Only one that came through a client was looked at."""
    url, outer_url = str(sent.url), inspected_url.get()
    if not is_sending_to_provider() and not is_same_path(url, outer_url):
        inspect_request(sent.method, url, content_of(sent))
        if outer_url is None:
            check_connection(address_of(url))


def _client_hook(pick: Hook, client: Any, args: Any, kwargs: Any) -> Any:
    transport = pick(*args, **kwargs)
    if active.remembered_players and (playing := playback_scope()):
        return _Transport(transport, *handler_of(*playing), pick)
    try:
        if active.recordings:
            return _GuardedTransport(transport, RECORDER, running_caller(recording_scope()))
    except Exception as error:
        report_fault(error)
    return transport


def _send_hook(method: str, send: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    watcher = send_watcher.get()
    if watcher is None:
        return send(*args, **kwargs)
    watched = _Transport(SimpleNamespace(**{method: send}), watcher, running_caller(NOWHERE))
    return getattr(watched, method)(args[0] if args else kwargs["request"])


def _send_hook_for(method: str) -> Callable[[object], Hook]:
    return lambda _: partial(_send_hook, method)


PATCH_POINTS = tuple(
    PatchPoint(library, client, "_transport_for_url", lambda _: _client_hook, "its calls", guards_itself=True)
    for library in LIBRARIES
    for client in ("Client", "AsyncClient")
)
PLAYBACK_PATCH_POINTS = tuple(
    PatchPoint(library, owner, method, _send_hook_for(method))
    for library in LIBRARIES
    for owner, method in (("HTTPTransport", "handle_request"), ("AsyncHTTPTransport", "handle_async_request"))
)
