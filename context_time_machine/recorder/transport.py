"""The HTTP hook: a proxy around whichever transport an httpx or httpx2 client picks.

It sits below auth, redirects and cookies, and above every transport, and a client looks it up on
each attempt, so clients made before recording began are covered too.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from context_time_machine.providers.endpoints import Endpoint
from context_time_machine.recorder.capture import Candidate, consider, start_exchange
from context_time_machine.recorder.credentials import lower_case
from context_time_machine.recorder.exchange import UNFORKED, Exchange, Forked
from context_time_machine.recorder.players import playback_scope, remembered_players
from context_time_machine.recorder.scope import Scope, live_recordings, recording_scope
from context_time_machine.recorder.tee import NotifyingBody, stream_class, tee_class
from context_time_machine.recorder.variables import Variable

# The recorded request that is with its transport, which may forward it through another client.
_in_transport: Variable[Any] = Variable("timemachine_in_transport", default=None)


def transport_hook(library: ModuleType) -> Callable[..., Any]:
    def hook(wrapped: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
        if remembered_players and (playing := playback_scope()):
            return playing[0].transport(wrapped, library, playing[1])
        transport = wrapped(*args, **kwargs)
        return RecordingTransport(transport, library) if live_recordings else transport

    return hook


class RecordingTransport:
    def __init__(
        self, transport: Any, library: ModuleType, scope: Scope | None = None, forked: Forked = UNFORKED
    ) -> None:
        self._transport = transport
        self._library = library
        self._scope = scope or recording_scope()
        self._forked = forked

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        candidate = self._consider(request)
        if candidate and must_read(candidate.endpoint, candidate.from_sdk, request, self._library):
            request.read()
        body, outer = request.stream, _in_transport.get()
        exchange = candidate and self._start(candidate, request, self._library.HTTPTransport)
        if not exchange:
            return self._transport.handle_request(request)
        try:
            response = self._transport.handle_request(request)
        except BaseException as error:
            exchange.failed(error)
            raise
        finally:
            _in_transport.set(outer)
            request.stream = body
        return self._observe(exchange, request, response, self._library.SyncByteStream)

    async def handle_async_request(self, request: Any) -> Any:
        candidate = self._consider(request)
        if candidate and must_read(candidate.endpoint, candidate.from_sdk, request, self._library):
            await request.aread()
        body, outer = request.stream, _in_transport.get()
        exchange = candidate and self._start(candidate, request, self._library.AsyncHTTPTransport)
        if not exchange:
            return await self._transport.handle_async_request(request)
        try:
            response = await self._transport.handle_async_request(request)
        except BaseException as error:
            exchange.failed(error)
            raise
        finally:
            _in_transport.set(outer)
            request.stream = body
        return self._observe(exchange, request, response, self._library.AsyncByteStream)

    def _consider(self, request: Any) -> Candidate | None:
        try:
            return None if is_forwarded(request) else consider(request, self._scope)
        except Exception as error:
            self._mark_gap(error)
            return None

    def _start(self, candidate: Candidate, request: Any, own_transport: type) -> Exchange | None:
        """The caller puts back the request's stream, and the request that was in transport before."""
        try:
            content = getattr(request, "_content", None)
            exchange = start_exchange(candidate, self._scope, request.method, content, self._forked)
        except Exception as error:
            self._mark_gap(error)
            return None
        if exchange is None:
            return None
        # Writing the request is most of what recording costs. The library's own transport reads the body
        # as it sends it, so there the write waits until the body has gone, and runs while the server thinks.
        in_memory = self._library.ByteStream
        if type(self._transport) is own_transport and request.stream.__class__ is in_memory:
            request.stream = stream_class(NotifyingBody, in_memory)(request.stream, exchange)
        else:
            exchange.sent()
        _in_transport.set(request)
        return exchange

    def _mark_gap(self, error: Exception) -> None:
        if self._scope.recording is not None:
            self._scope.recording.mark_gap(error)

    def _observe(self, exchange: Exchange, request: Any, response: Any, stream_base: type) -> Any:
        exchange.sent()
        try:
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
        except Exception as error:
            self._mark_gap(error)
        return response

    def _decoder(self, encoding: bytes) -> Callable[[bytes], bytes]:
        """The library's own decoder, so that we can read whatever it offered to accept."""
        decoder = self._library.Response(200, headers={b"content-encoding": encoding}, stream=())
        decode = decoder._get_content_decoder().decode

        def decode_chunk(chunk: bytes) -> bytes:
            decoded = decode(chunk)
            return decoded if isinstance(decoded, bytes) else b"".join(decoded)

        return decode_chunk


def must_read(endpoint: Endpoint, from_sdk: bool, request: Any, library: ModuleType) -> bool:
    """An upload stays a stream. A model call's body, or a redirect's, is in memory anyway."""
    if hasattr(request, "_content"):
        return False
    is_model_call = endpoint.generates and (from_sdk or not endpoint.evidence)
    return is_model_call or isinstance(request.stream, library.ByteStream)


def is_sending_to_provider() -> bool:
    return _in_transport.get() is not None


def is_forwarded(request: Any) -> bool:
    """The same call again. A transport that runs an app in this process makes other calls, which count."""
    outer = _in_transport.get()
    if outer is None:
        return False
    # A forwarded request may have been rebuilt around the same unread stream.
    if request.stream is outer.stream:
        return True
    body = getattr(request, "_content", None)
    return body == getattr(outer, "_content", None) and bool(body or request.url == outer.url)
