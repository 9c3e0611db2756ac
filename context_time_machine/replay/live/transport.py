"""The httpx transport that takes a request past the meter, and shows the meter its reply."""

import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from context_time_machine.providers import aws_events
from context_time_machine.providers.endpoints import Endpoint
from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.sse import looks_like_events, split_events
from context_time_machine.records import jsonio
from context_time_machine.replay.live.account import Step
from context_time_machine.replay.live.ceiling import Call
from context_time_machine.replay.live.meter import Meter
from context_time_machine.replay.live.ticket import Ticket
from context_time_machine.replay.playback.asks import Outgoing

# Of a provider's calls that make no reply: those that are billed by their tokens, and those that are free.
_BY_TOKENS = re.compile(r"/(embeddings|responses/compact)/?$")
_FREE = re.compile(
    r"/(count_tokens|input_tokens|moderations|cancel)/?$|count-tokens:|/(conversations|files|uploads)(/|$)"
)
_MAY_END_A_STREAM = re.compile(rb"\[DONE\]|message_stop|response\.(completed|incomplete|failed)")
_FRAMING = ("content-length", "content-encoding", "transfer-encoding")


def begins_a_step(outgoing: Outgoing) -> bool:
    is_for_a_reply = outgoing.endpoint is not None and outgoing.endpoint.generates
    return is_for_a_reply and not (outgoing.is_retry or outgoing.is_redirect)


class MeteredTransport:
    """`around` puts the recorder around the server's transport, so that it never sees a refused call."""

    def __init__(
        self,
        meter: Meter,
        transport: Any,
        endpoint: Endpoint | None,
        step: Step | None = None,
        around: Callable[[Any], Any] = lambda transport: transport,
    ) -> None:
        self._meter, self._transport, self._step, self._around = meter, transport, step, around
        self._endpoint = endpoint or Endpoint(None)

    def handle_request(self, request: Any) -> Any:
        call = self._call(request)
        ticket = self._meter.admit(call, self._step) if call else self._fetched()
        response = self._around(self._watched(ticket)).handle_request(request)
        if ticket and ticket.stop:
            response.read()
        return self._unless_stopped(ticket, response)

    async def handle_async_request(self, request: Any) -> Any:
        call, ticket = self._call(request), self._fetched()
        for outcome in self._meter.admission(call, self._step, blocks_its_thread=False) if call else ():
            if isinstance(outcome, Ticket):
                ticket = outcome
            else:
                await import_module("anyio").sleep(outcome)
        response = await self._around(self._watched(ticket)).handle_async_request(request)
        if ticket and ticket.stop:
            await response.aread()
        return self._unless_stopped(ticket, response)

    def _call(self, request: Any) -> Call | None:
        """None if it costs nothing."""
        endpoint, path = self._endpoint, request.url.path
        if not endpoint.generates and (request.method != "POST" or _FREE.search(path)):
            return None
        outgoing = Outgoing(request, _library_of(request), {})
        is_readable = endpoint.generates or _BY_TOKENS.search(path)
        return Call(
            outgoing.label,
            outgoing.url,
            endpoint.api if endpoint.generates else None,
            (is_readable and as_dict(outgoing.parsed)) or None,
            len(outgoing.body or b""),
            outgoing.headers.get(b"anthropic-beta", b"").decode("latin-1"),
            can_be_changed=not outgoing.headers.get(b"authorization", b"").startswith(b"AWS4"),
        )

    def _fetched(self) -> Ticket | None:
        return self._meter.in_background.get(self._endpoint.fetches or "")

    def _watched(self, ticket: Ticket | None) -> Any:
        return _Watched(self._transport, ticket, self._meter) if ticket else self._transport

    def _unless_stopped(self, ticket: Ticket | None, response: Any) -> Any:
        """A reply that the cap spoiled is in the record, but the agent must not act on it."""
        if ticket and ticket.stop:
            raise self._meter.stopped(ticket.stop)
        return response


class _Watched:
    """The reply to a request that was changed is read whole before the agent gets any of it."""

    def __init__(self, transport: Any, ticket: Ticket, meter: Meter) -> None:
        self._transport, self._ticket, self._meter = transport, ticket, meter

    def handle_request(self, request: Any) -> Any:
        try:
            response = self._transport.handle_request(self._changed(request))
            if self._ticket.changes:
                with closing(response):
                    response.read()
        except BaseException as error:
            self._ticket.failed(error)
            raise
        return self._passed_on(response, _library_of(request))

    async def handle_async_request(self, request: Any) -> Any:
        try:
            response = await self._transport.handle_async_request(self._changed(request))
            if self._ticket.changes:
                async with aclosing(response):
                    await response.aread()
        except BaseException as error:
            self._ticket.failed(error)
            raise
        return self._passed_on(response, _library_of(request))

    def _changed(self, request: Any) -> Any:
        ticket = self._ticket
        if not ticket.changes or request.method != "POST":
            return request
        body = jsonio.dumps(as_dict(ticket.call.request) | ticket.changes)
        return _library_of(request).Request(
            "POST",
            request.url,
            headers=_unframed(request.headers),
            content=body,
            extensions=request.extensions,
        )

    def _passed_on(self, response: Any, library: ModuleType) -> Any:
        ticket = self._ticket
        if ticket.call.request is None:
            self._show(response, b"")
        elif hasattr(response, "_content"):
            self._show(response, response.content)
        else:
            response.stream = _tee_class(library)(response.stream, partial(self._show_raw, response, library))
        if not ticket.changes:
            return response
        body = _without_usage(response.content) if "stream_options" in ticket.changes else response.content
        return library.Response(
            response.status_code,
            headers=_unframed(response.headers),
            stream=library.ByteStream(body),
            extensions=response.extensions,
        )

    def _show_raw(self, response: Any, library: ModuleType, raw: bytes, *, is_all: bool) -> None:
        body = b""
        with suppress(library.DecodingError):
            body = library.Response(200, headers=response.headers, content=raw).content
        self._show(response, body, is_all=is_all)

    def _show(self, response: Any, body: bytes, *, is_all: bool = True) -> None:
        if response.headers.get("content-type", "").startswith(aws_events.CONTENT_TYPE):
            body = aws_events.FrameDecoder().decode(body)
        self._ticket.answered(response.status_code, body, is_all=is_all)
        if self._ticket.background_id:
            self._meter.in_background[self._ticket.background_id] = self._ticket


class _Tee:
    """Passes a reply on as it is read, and shows all of it once it ends or is let go."""

    def __init__(self, stream: Any, show: Callable[..., None]) -> None:
        self._stream, self._show = stream, show
        self._chunks: list[bytes] | None = []

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from map(self._keep, self._stream)
        finally:
            self._end()

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._async_chunks = self._stream.__aiter__()
        return self

    async def __anext__(self) -> bytes:
        try:
            return self._keep(await self._async_chunks.__anext__())
        except BaseException:
            self._end()
            raise

    def close(self) -> None:
        self._end()
        self._stream.close()

    async def aclose(self) -> None:
        self._end()
        await self._stream.aclose()

    def _keep(self, chunk: bytes) -> bytes:
        if self._chunks is not None:
            self._chunks.append(chunk)
            # An agent that has the last event need never close the stream.
            if _MAY_END_A_STREAM.search(chunk):
                self._show(b"".join(self._chunks), is_all=False)
        return chunk

    def _end(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks is not None:
            self._show(b"".join(chunks), is_all=True)

    __del__ = _end


@cache
def _tee_class(library: ModuleType) -> type:
    return type("MeteredStream", (_Tee, library.SyncByteStream, library.AsyncByteStream), {})


def _library_of(request: Any) -> ModuleType:
    return sys.modules[type(request).__mro__[-2].__module__.partition(".")[0]]


def _unframed(headers: Any) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.lower().decode("latin-1") not in _FRAMING]


def _without_usage(body: bytes) -> bytes:
    """The agent did not ask for the event that has the usage and no choice, and may fail on it."""
    if not looks_like_events(body):
        return body
    events = split_events(body)
    return b"".join(
        each.raw
        for each in events
        if as_dict(each.data).get("choices") or not as_dict(each.data).get("usage")
    )
