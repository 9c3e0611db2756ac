"""A player as the handler of HTTP requests, and the handlers that answer from a record."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from context_time_machine.providers.endpoints import framing_of
from context_time_machine.providers.framing.sse import SSE
from context_time_machine.recorder.core.guards import was_served
from context_time_machine.recorder.core.origin import passes_call_on
from context_time_machine.recorder.core.players import Served
from context_time_machine.recorder.http.messages import (
    Adapter,
    Failure,
    Handler,
    HttpRequest,
    HttpResponse,
    ReadyStream,
    encoded_headers,
)
from context_time_machine.recorder.http.sending import inspected_url, is_forwarded
from context_time_machine.recorder.http.streamed_bodies import PeekedStream, may_never_end
from context_time_machine.records.format.event_types import ResponseEvent
from context_time_machine.replay.findings import problem
from context_time_machine.replay.player.delivery import Delivery
from context_time_machine.replay.player.recorded_calls import RecordedRequest
from context_time_machine.replay.player.redirects import Redirects
from context_time_machine.replay.player.tools.classes import ClassFinder
from context_time_machine.replay.player.tools.mask_writes import writer_of_reply
from context_time_machine.replay.refusals import Stopped


class Route(NamedTuple):
    """Who answers a request, and the request as they are to get it."""

    handler: Handler
    request: HttpRequest


class RoutingHandler(Handler):
    """Learns what a request is, and passes it to the handler that `route` chooses."""

    def __init__(self) -> None:
        self.redirects = Redirects()

    @abstractmethod
    def route(self, request: HttpRequest) -> Route:
        """Raises to refuse it."""

    @passes_call_on
    def send(self, request: HttpRequest) -> HttpResponse:
        if (ahead := _peek_at(request)) and ahead.read() is not None:
            request.set_content(ahead.content)
        handler, sent = self._choose(request)
        with _as_inspected(sent):
            response = handler.send(sent)
        self.redirects.note(request, sent, response)
        return response

    @passes_call_on
    async def asend(self, request: HttpRequest) -> HttpResponse:
        if (ahead := _peek_at(request)) and await ahead.aread() is not None:
            request.set_content(ahead.content)
        try:
            handler, sent = self._choose(request)
            with _as_inspected(sent):
                response = await handler.asend(sent)
        except Stopped as stopped:
            await stopped.let_calls_end()
            raise
        self.redirects.note(request, sent, response)
        return response

    def _choose(self, request: HttpRequest) -> Route:
        if is_forwarded(request):
            return Route(request.adapter, request)
        # A refusal counts as served: older SDKs retry it, and need not wait first.
        was_served.set(True)
        return self.route(self.redirects.follow(request))


def _peek_at(request: HttpRequest) -> PeekedStream | None:
    """Where the path does not show a model call, a streamed body may."""
    if request.content is not None or request.method != "POST":
        return None
    content_type = request.headers.get(b"content-type", b"").decode("latin-1")
    if may_never_end(content_type) or content_type.startswith("multipart/") or is_forwarded(request):
        return None
    request.stream = ahead = PeekedStream(request.stream)
    return ahead


def _as_inspected(request: HttpRequest) -> AbstractContextManager[None]:
    is_other_traffic = request.endpoint is None and not request.adapter.is_in_process
    return inspected_url.holding(request.url) if is_other_traffic else nullcontext()


class ServedCall(Handler):
    """Plays one recorded exchange with a provider."""

    def __init__(self, delivery: Delivery[RecordedRequest]) -> None:
        self._delivery = delivery
        self._end = delivery.recorded_call.end

    def send(self, request: HttpRequest) -> HttpResponse:
        if self._end and self._end.status is not None:
            return self._response(self._end, self._end.status, request.adapter)
        try:
            self._delivery.wait()
            raise _failure(self._delivery, request.adapter) or self._delivery.read_too_far()
        finally:
            self._delivery.finish()

    async def asend(self, request: HttpRequest) -> HttpResponse:
        if self._end and self._end.status is not None:
            return self._response(self._end, self._end.status, request.adapter)
        try:
            await self._delivery.wait_async()
            raise _failure(self._delivery, request.adapter) or self._delivery.read_too_far()
        finally:
            self._delivery.finish()

    def _response(self, end: ResponseEvent, status: int, adapter: Adapter) -> HttpResponse:
        headers = encoded_headers((end.headers or {}).items())
        return HttpResponse(status, headers, _ServedStream(end, self._chunks(end), self._delivery, adapter))

    def _chunks(self, end: ResponseEvent) -> list[bytes]:
        state, recorded_call = self._delivery.state, self._delivery.recorded_call
        if end.body_omitted:
            text = f"The reply to {recorded_call.label} was too large to record, so it cannot be served."
            raise state.refuse(problem("value", text, recorded_call.near_step))
        with state.refuse.on_damage():
            body = state.known_secrets.reveal_json(state.record.response_body(recorded_call.call))
            if state.known_secrets.has_handed_on_masks:
                self._delivery.refuse_masks(body, lambda: writer_of_reply(state.record, recorded_call, body))
        if end.stream_bytes is None:
            return [body] if body else []
        content_type = (end.headers or {}).get("content-type", "")
        return (framing_of(content_type, recorded_call.start.api or None) or SSE).chunks(body)


def _failure(delivery: Delivery[RecordedRequest], adapter: Adapter) -> BaseException | None:
    """What ended the exchange, as the client in use now would raise it."""
    if (end := delivery.recorded_call.end) is None or (error := end.error) is None:
        return None
    module, _, name = str(error.get("type")).partition(":")
    kind, message = ClassFinder(_failure).find(f"{module}:{name}"), str(error.get("message") or "")
    rebuilt = None
    if isinstance(kind, type) and issubclass(kind, BaseException):
        with suppress(TypeError):
            rebuilt = kind(message) if message else kind()
    return adapter.exception_for(Failure(module, name, message, rebuilt))


class _ServedStream:
    """The last chunk waits for the call's turn. All of them come first if a failure ended it."""

    def __init__(
        self, end: ResponseEvent, chunks: list[bytes], delivery: Delivery[RecordedRequest], adapter: Adapter
    ) -> None:
        self._delivery, self._adapter, self._end = delivery, adapter, end
        cut = -1 if end.error is None else len(chunks)
        self._early, self._last = chunks[:cut], chunks[cut:]

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._early
            self._delivery.wait()
        finally:
            self.close()
        yield from self._last
        self._after_the_end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            for chunk in self._early:
                yield chunk
            await self._delivery.wait_async()
        finally:
            self.close()
        for chunk in self._last:
            yield chunk
        self._after_the_end()

    def close(self) -> None:
        self._delivery.finish()

    async def aclose(self) -> None:
        self.close()

    def _after_the_end(self) -> None:
        if failure := _failure(self._delivery, self._adapter):
            raise failure
        was_closed = self._end.closed_early or self._end.stream_bytes is None
        # The agent closed the response when there was more to read.
        if was_closed and self._end.outcome == "partial" and (self._end.status or 0) < 300:
            raise self._delivery.read_too_far()


class ServedRequest(Handler):
    """Plays the recorded result of a request that was no call to a provider."""

    def __init__(self, served: Served) -> None:
        self._served = served

    def send(self, request: HttpRequest) -> HttpResponse:
        self._served.wait()
        return self._response()

    async def asend(self, request: HttpRequest) -> HttpResponse:
        await self._served.wait_async()
        return self._response()

    def _response(self) -> HttpResponse:
        result = self._served.result
        headers = encoded_headers(result["headers"].items())
        return HttpResponse(result["status"], headers, _ResultStream(self._served), result["reason"])


class _ResultStream(ReadyStream):
    def __init__(self, served: Served) -> None:
        self._served = served

    def __iter__(self) -> Iterator[bytes]:
        yield self._served.result["body"]
        if self._served.result.get("is_cut"):
            raise self._served.read_too_far()
