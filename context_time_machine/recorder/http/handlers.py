"""The handler that records, and the choice between it and a player."""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from context_time_machine.recorder.core.active import (
    playback_scope,
    recording_scope,
    report_unattributed_call,
)
from context_time_machine.recorder.core.callers import caller
from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.players import Player
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.http.exchange import UNFORKED, Exchange, Forked
from context_time_machine.recorder.http.messages import ByteStream, Caller, Handler, HttpRequest, HttpResponse
from context_time_machine.recorder.http.sending import (
    being_sent,
    inspect_unrecorded,
    inspected_url,
    is_forwarded,
)
from context_time_machine.recorder.http.streamed_bodies import StreamedBody, WatchedStream


def running_caller(scope: Scope) -> Caller:
    """The running thread, task or greenlet, for an adapter that the agent's own code calls."""
    return Caller(caller(), threading.get_ident(), scope)


def handler_of(player: Player, scope: Scope) -> tuple[Handler, Caller]:
    assert isinstance(player, Handler)
    return player, running_caller(scope)


def handler_in_charge() -> tuple[Handler, Caller]:
    """Who takes the running code's requests, and as whose."""
    playing = playback_scope()
    return handler_of(*playing) if playing else (RECORDER, running_caller(recording_scope()))


class RecordingHandler(Handler):
    """Only the sending itself is outside the guard.

    A fork gives the scope that holds its recording, what it adds to the record, and what to send through.
    """

    def __init__(
        self, scope: Scope | None = None, forked: Forked = UNFORKED, through: Handler | None = None
    ) -> None:
        self._scope, self._forked, self._through = scope, forked, through

    def send(self, request: HttpRequest) -> HttpResponse:
        recording = (self._scope or request.caller.scope).recording
        sent, inspected = being_sent.get(), inspected_url.get()
        exchange = guarded(recording, self._begin, request)
        try:
            response = (self._through or request.adapter).send(request)
        except BaseException as error:
            if exchange:
                guarded(recording, exchange.failed, error)
            raise
        finally:
            guarded(recording, _put_back, sent, inspected)
        if exchange:
            guarded(recording, _observe, exchange, request, response)
        return response

    async def asend(self, request: HttpRequest) -> HttpResponse:
        recording = (self._scope or request.caller.scope).recording
        sent, inspected = being_sent.get(), inspected_url.get()
        exchange = guarded(recording, self._begin, request)
        try:
            response = await (self._through or request.adapter).asend(request)
        except BaseException as error:
            if exchange:
                guarded(recording, exchange.failed, error)
            raise
        finally:
            guarded(recording, _put_back, sent, inspected)
        if exchange:
            guarded(recording, _observe, exchange, request, response)
        return response

    def _begin(self, request: HttpRequest) -> Exchange | None:
        """What it sets for the time of the sending, `_put_back` undoes."""
        if is_forwarded(request):
            return None
        scope = self._scope or request.caller.scope
        recording, adapter = scope.recording, request.adapter
        attempt = recording.steps.follow_redirect(request.caller.id, request.url) if recording else None
        if attempt:
            request.follow_redirect(attempt.endpoint)
        if request.endpoint is None:
            _let_pass(request, scope)
            return None
        if recording is None:
            if request.generates:
                report_unattributed_call()
            return None
        exchange = Exchange(recording, scope, request, attempt, self._forked)
        # Writing the request is most of what recording costs, so it is done while the server thinks.
        if self._through is None:
            adapter.call_when_sent(partial(_tell, exchange, exchange.sent))
        else:
            exchange.sent()
        being_sent.set((request, adapter.is_custom or self._through is not None))
        return exchange


RECORDER = RecordingHandler()


def _let_pass(request: HttpRequest, scope: Scope) -> None:
    """It is no call that can be recorded, but it may still be one to a model."""
    if scope.recording is not None:
        scope.recording.last_ignored_host = urlsplit(request.url).hostname
    if inspect_unrecorded(request):
        inspected_url.set(request.url)
    elif request.method == "POST" and request.content is None and not request.adapter.is_in_process:
        request.stream = WatchedStream(request.stream, StreamedBody(request.method, request.url))


def _put_back(sent: Any, inspected: Any) -> None:
    if being_sent.get() is not sent:
        being_sent.set(sent)
    if inspected_url.get() is not inspected:
        inspected_url.set(inspected)


def _observe(exchange: Exchange, request: HttpRequest, response: HttpResponse) -> None:
    exchange.responded(request, response)
    if response.content is None:
        response.stream = _RecordedStream(response.stream, exchange)
    else:
        exchange.received(response.content)
        exchange.finished()


def _tell(exchange: Exchange, news: Callable[..., None], *arguments: Any) -> None:
    try:
        news(*arguments)
    except Exception as fault:
        exchange.give_up(fault)


class _RecordedStream:
    """Passes every chunk on as it is asked for, and shows it to the exchange first."""

    def __init__(self, stream: ByteStream, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __del__(self) -> None:
        # Older SDKs never close a stream that the agent walked away from.
        if exchange := getattr(self, "_exchange", None):
            _tell(exchange, exchange.close)

    def __iter__(self) -> Iterator[bytes]:
        exchange = self._exchange
        try:
            for chunk in self._stream:
                # Not `_tell`, since a call for each chunk shows in the overhead.
                try:
                    exchange.received(chunk)
                except Exception as fault:
                    exchange.give_up(fault)
                yield chunk
        except GeneratorExit:
            _tell(exchange, exchange.close)
            raise
        except BaseException as error:
            _tell(exchange, exchange.failed, error)
            raise
        _tell(exchange, exchange.finished)

    def close(self) -> None:
        _tell(self._exchange, self._exchange.close)
        self._stream.close()

    def __aiter__(self) -> AsyncGenerator[bytes, None]:
        return _RecordedChunks(self._stream.__aiter__(), self._exchange)

    async def aclose(self) -> None:
        _tell(self._exchange, self._exchange.close)
        await self._stream.aclose()


class _RecordedChunks(AsyncGenerator[bytes, None]):
    """Not a real generator: the event loop would close one at the same time as the one inside it."""

    def __init__(self, chunks: Any, exchange: Exchange) -> None:
        self._chunks = chunks
        self._exchange = exchange

    def asend(self, value: None, /) -> Any:
        return self._watch(self._chunks.__anext__())

    def athrow(self, *error: Any) -> Any:
        return self._watch(self._chunks.athrow(*error))

    async def aclose(self) -> None:
        _tell(self._exchange, self._exchange.close)
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()

    async def _watch(self, step: Awaitable[bytes]) -> bytes:
        exchange = self._exchange
        try:
            chunk = await step
        except StopAsyncIteration:
            _tell(exchange, exchange.finished)
            raise
        except BaseException as error:
            _tell(exchange, exchange.failed, error)
            raise
        _tell(exchange, exchange.received, chunk)
        return chunk
