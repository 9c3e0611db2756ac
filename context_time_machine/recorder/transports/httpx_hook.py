"""The HTTP hook: a proxy around whichever transport an httpx or httpx2 client picks.

It sits below auth, redirects and cookies, and above every transport, and a client looks it up on
each attempt, so clients made before recording began are covered too.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from context_time_machine.providers.endpoints import Endpoint, is_same_operation
from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.callers import caller
from context_time_machine.recorder.core.credentials import lower_case
from context_time_machine.recorder.core.faults import guarded, report_fault
from context_time_machine.recorder.core.missed_calls import inspect_request, inspected_url, is_same_path
from context_time_machine.recorder.core.origin import passes_call_on
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.capture import (
    LikelyProviderCall,
    confirmed,
    consider,
    decompressed,
    start_exchange,
)
from context_time_machine.recorder.http.exchange import UNFORKED, Exchange, Forked
from context_time_machine.recorder.transports.streamed_bodies import WatchedStream, watched_by_httpx
from context_time_machine.recorder.transports.tee import NotifyingBody, stream_class, tee_class

# Transports that answer from inside the process.
_OFFLINE_TRANSPORTS = ("MockTransport", "ASGITransport", "WSGITransport", "_TestClientTransport")

# The recorded request that is with its transport, which may forward it through another client. With it is
# the thread or task that sends it, if that transport is the user's and so may also rewrite it.
_in_transport: Variable[tuple[Any, int | None] | None] = Variable("timemachine_in_transport", default=None)


def transport_hook(library: ModuleType) -> Callable[..., Any]:
    def hook(wrapped: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
        if active.remembered_players and (playing := playback_scope()):
            return playing[0].transport(wrapped, library, playing[1])
        transport = wrapped(*args, **kwargs)
        try:
            return RecordingTransport(transport, library) if active.recordings else transport
        except Exception as error:
            report_fault(error)
            return transport

    return hook


class RecordingTransport:
    """Only the client's own work is outside a `try`: reading the request, and sending it."""

    def __init__(
        self, transport: Any, library: ModuleType, scope: Scope | None = None, forked: Forked = UNFORKED
    ) -> None:
        self._transport = transport
        self._library = library
        self._scope = scope or recording_scope()
        self._forked = forked

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    @passes_call_on
    def handle_request(self, request: Any) -> Any:
        recording = self._scope.recording
        candidate, must_be_read = guarded(recording, self._consider, request) or (None, False)
        if must_be_read:
            request.read()
        before = request.stream, _in_transport.get(), inspected_url.get()
        exchange = guarded(recording, self._start, candidate, request, self._library.HTTPTransport)
        try:
            response = self._transport.handle_request(request)
        except BaseException as error:
            if exchange:
                guarded(recording, exchange.failed, error)
            raise
        finally:
            guarded(recording, _put_back, request, *before)
        if exchange:
            guarded(recording, self._observe, exchange, request, response, self._library.SyncByteStream)
        return response

    @passes_call_on
    async def handle_async_request(self, request: Any) -> Any:
        recording = self._scope.recording
        candidate, must_be_read = guarded(recording, self._consider, request) or (None, False)
        if must_be_read:
            await request.aread()
        before = request.stream, _in_transport.get(), inspected_url.get()
        exchange = guarded(recording, self._start, candidate, request, self._library.AsyncHTTPTransport)
        try:
            response = await self._transport.handle_async_request(request)
        except BaseException as error:
            if exchange:
                guarded(recording, exchange.failed, error)
            raise
        finally:
            guarded(recording, _put_back, request, *before)
        if exchange:
            guarded(recording, self._observe, exchange, request, response, self._library.AsyncByteStream)
        return response

    def _consider(self, request: Any) -> tuple[LikelyProviderCall | None, bool]:
        """Also says whether its body must be read first."""
        candidate = None if is_forwarded(request) else consider(request, self._scope)
        if candidate is None:
            return None, False
        return candidate, must_read(candidate.endpoint, candidate.from_sdk, request, self._library)

    def _start(
        self, candidate: LikelyProviderCall | None, request: Any, own_transport: type
    ) -> Exchange | None:
        """What it changes for the time of the sending, `_put_back` undoes."""
        body = getattr(request, "_content", None)
        if candidate and body and b"content-encoding" in candidate.headers:
            body = decompressed(body, candidate.headers)
        endpoint = candidate and confirmed(candidate, body)
        if not candidate or not endpoint:
            if inspect_httpx_request(request, self._transport):
                inspected_url.set(str(request.url))
            elif (
                request.method == "POST"
                and body is None
                and not is_offline(self._transport)
                and not is_forwarded(request)
            ):
                request.stream = watched_by_httpx(request, self._library)
            return None
        exchange = start_exchange(candidate, endpoint, self._scope, request.method, body, self._forked)
        if exchange is None:
            return None
        # Writing the request is most of what recording costs. The library's own transport reads the body
        # as it sends it, so there the write waits until the body has gone, and runs while the server thinks.
        in_memory = self._library.ByteStream
        if type(self._transport) is own_transport and request.stream.__class__ is in_memory:
            request.stream = stream_class(NotifyingBody, in_memory)(request.stream, exchange)
        else:
            exchange.sent()
        may_rewrite = type(self._transport) is not own_transport and not is_offline(self._transport)
        _in_transport.set((request, caller() if may_rewrite else None))
        return exchange

    def _observe(self, exchange: Exchange, request: Any, response: Any, stream_base: type) -> None:
        exchange.sent()
        status, headers = response.status_code, lower_case(response.headers.raw)
        # A response that arrives already read, as from a mock transport, never streams.
        is_read = hasattr(response, "_content")
        encoding = None if is_read else headers.get(b"content-encoding")
        exchange.responded(status, headers, self._decoder(encoding) if encoding else bytes)
        if status >= 300 and response.has_redirect_location:
            exchange.redirected(str(request.url.join(response.headers["location"])))
        if is_read:
            exchange.received(response.content)
            exchange.finished()
        else:
            response.stream = tee_class(stream_base)(response.stream, exchange)

    def _decoder(self, encoding: bytes) -> Callable[[bytes], bytes]:
        """The library's own decoder, so that we can read whatever it offered to accept."""
        decoder = self._library.Response(200, headers={b"content-encoding": encoding}, stream=())
        decode = decoder._get_content_decoder().decode

        def decode_chunk(chunk: bytes) -> bytes:
            decoded = decode(chunk)
            return decoded if isinstance(decoded, bytes) else b"".join(decoded)

        return decode_chunk


def _put_back(request: Any, stream: Any, in_transport: Any, inspected: Any) -> None:
    if request.stream is not stream and isinstance(request.stream, NotifyingBody | WatchedStream):
        request.stream = stream
    if _in_transport.get() is not in_transport:
        _in_transport.set(in_transport)
    if inspected_url.get() is not inspected:
        inspected_url.set(inspected)


def must_read(endpoint: Endpoint, from_sdk: bool, request: Any, library: ModuleType) -> bool:
    """An upload stays a stream. A model call's body, or a redirect's, is in memory anyway."""
    if hasattr(request, "_content"):
        return False
    is_model_call = endpoint.generates and (from_sdk or not endpoint.evidence)
    return is_model_call or isinstance(request.stream, library.ByteStream)


def is_offline(transport: Any) -> bool:
    return type(transport).__name__ in _OFFLINE_TRANSPORTS


def inspect_httpx_request(request: Any, transport: Any) -> bool:
    """For one that cannot be recorded. Says whether a client that it is sent through need not look again."""
    if is_offline(transport) or is_forwarded(request):
        return False
    url, body = str(request.url), getattr(request, "_content", None)
    if is_same_path(url, inspected_url.get()):
        return False
    return inspect_request(request.method, url, body) or body is not None


def url_in_transport() -> object:
    sending = _in_transport.get()
    return sending[0].url if sending else None


def is_sending_to_provider() -> bool:
    return _in_transport.get() is not None


def is_forwarded(request: Any) -> bool:
    """The same call again. A transport that runs an app in this process makes other calls, which count."""
    if (sending := _in_transport.get()) is None:
        return False
    outer, sender = sending
    if sender == caller() and is_same_operation(str(request.url), str(outer.url)):
        return True
    # A forwarded request may have been rebuilt around the same unread stream.
    if request.stream is outer.stream:
        return True
    body = getattr(request, "_content", None)
    return body == getattr(outer, "_content", None) and bool(body or request.url == outer.url)
