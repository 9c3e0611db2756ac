"""The handlers that take a live request past the meter, and show the meter its reply."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from functools import partial
from itertools import count

from context_time_machine.common import jsonio
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import (
    assembler_for,
    framing_of,
    is_billed_by_tokens,
    is_free,
    is_same_operation,
    is_signed,
    text_headers,
)
from context_time_machine.providers.family import Endpoint, Family
from context_time_machine.providers.framing.sse import EventSplitter, looks_like_events, split_events
from context_time_machine.providers.model_calls import model_api
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.http.messages import (
    ByteStream,
    Caller,
    Decode,
    Handler,
    HttpRequest,
    HttpResponse,
    ReadyStream,
    unframed,
)
from context_time_machine.recorder.http.sending import SendWatcher, send_watcher
from context_time_machine.replay.metering.account import HELD_BACK, Step
from context_time_machine.replay.metering.ceiling import MeteredCall
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.metering.reservation import Reservation
from context_time_machine.replay.player.clock import pause

# The model is at work, and a GET of the new location gives its reply.
_SEE_OTHER = 303


class MeteredHandler(Handler):
    """`recorded` puts the recorder around what sends, so that it never sees a refused call.

    `endpoint` is for requests that are known to be of another kind than their URLs suggest.
    """

    def __init__(
        self,
        meter: Meter,
        step: Step | None = None,
        recorded: Callable[[Handler | None], Handler | None] = lambda through: through,
        endpoint: Endpoint | None = None,
    ) -> None:
        self._meter, self._step, self._recorded, self._endpoint = meter, step, recorded, endpoint

    def send(self, request: HttpRequest) -> HttpResponse:
        call = self._call(request)
        reservation = self._meter.admit(call, self._step, request.caller) if call else self._fetched(request)
        response = self._sender(request, reservation).send(request)
        if reservation and reservation.stop:
            # A reply that the cap spoiled is in the record, but the agent must not act on it.
            _read(response)
            raise self._meter.stopped(reservation.stop)
        return response

    async def asend(self, request: HttpRequest) -> HttpResponse:
        call, reservation, is_held_back = self._call(request), self._fetched(request), False
        outcomes = self._meter.admission(call, self._step, request.caller, is_async=True) if call else ()
        try:
            for outcome in outcomes:
                if isinstance(outcome, Reservation):
                    reservation = outcome
                    is_held_back |= reservation.limits_the_reply and reservation.call.is_stream
                else:
                    is_held_back = True
                    await pause(outcome)
            response = await self._sender(request, reservation).asend(request)
        except BaseException as error:
            # The agent's own time limit may have run out because of us, and then says nothing of it.
            if is_held_back and type(error).__name__ in ("CancelledError", "Cancelled"):
                self._meter.stopped(HELD_BACK)
            raise
        if reservation and reservation.stop:
            await _aread(response)
            raise self._meter.stopped(reservation.stop)
        return response

    def _endpoint_of(self, request: HttpRequest) -> Endpoint:
        return self._endpoint or request.endpoint or Endpoint(None)

    def _call(self, request: HttpRequest) -> MeteredCall | None:
        """None if it costs nothing."""
        endpoint, path = self._endpoint_of(request), request.path
        if request.method != "POST" or (not endpoint.generates and is_free(path)):
            return None
        is_readable = endpoint.generates or is_billed_by_tokens(path)
        return MeteredCall(
            request.label,
            request.url,
            endpoint.api if endpoint.generates else None,
            (is_readable and as_dict(request.parsed)) or None,
            len(request.body or b""),
            FAMILIES[endpoint.api].features(text_headers(request.headers)) if endpoint.api else "",
            can_be_changed=not is_signed(request.headers),
        )

    def _fetched(self, request: HttpRequest) -> Reservation | None:
        return self._meter.in_background.get(self._endpoint_of(request).fetches or request.url)

    def _sender(self, request: HttpRequest, reservation: Reservation | None) -> Handler:
        through: Handler | None = None
        if reservation is not None:
            sends = _FurtherSends(self._meter, reservation, self._endpoint_of(request), request.caller)
            through = _Billed(self._meter, reservation, sends)
            through = _Limited(through, reservation) if reservation.changes else through
        return self._recorded(through) or request.adapter


def _read(response: HttpResponse) -> bytes:
    with closing(response.stream) as stream:
        return b"".join(stream)


async def _aread(response: HttpResponse) -> bytes:
    async with aclosing(response.stream) as stream:
        return b"".join([chunk async for chunk in stream])


class _Limited(Handler):
    """Makes the reservation's changes. A reply that a limit may cut is read before the agent gets any."""

    def __init__(self, through: Handler, reservation: Reservation) -> None:
        self._through, self._reservation = through, reservation

    def send(self, request: HttpRequest) -> HttpResponse:
        response = self._through.send(self._changed(request))
        return self._as_asked(request, response, _read(response) if self._must_hold(response) else None)

    async def asend(self, request: HttpRequest) -> HttpResponse:
        response = await self._through.asend(self._changed(request))
        return self._as_asked(
            request, response, await _aread(response) if self._must_hold(response) else None
        )

    def _must_hold(self, response: HttpResponse) -> bool:
        """An error may be the server's refusal of a change."""
        return self._reservation.limits_the_reply or response.status >= 300 or response.content is not None

    def _changed(self, request: HttpRequest) -> HttpRequest:
        if request.method != "POST":
            return request
        body = jsonio.dumps(as_dict(self._reservation.call.request) | self._reservation.changes)
        return request.rewritten(request.url, request.raw_headers, body)

    def _as_asked(self, request: HttpRequest, response: HttpResponse, held: bytes | None) -> HttpResponse:
        decode, call = response.decoder(request), self._reservation.call
        family = FAMILIES[call.api or ""]
        was_asked = family.asking_for_usage(as_dict(call.request)).keys() & self._reservation.changes.keys()
        strip: Decode = partial(_without_usage, family) if was_asked else bytes
        stream: ByteStream = _WithoutUsage(response.stream, decode, strip)
        if held is not None:
            stream = ReadyStream(strip(decode(held)))
        return HttpResponse(response.status, unframed(response.raw_headers), stream)


class _WithoutUsage:
    """A decoded body, as it arrives, less the event that `_without_usage` drops."""

    def __init__(self, stream: ByteStream, decode: Decode, strip: Decode) -> None:
        self._stream, self._decode, self._strip, self._splitter = stream, decode, strip, EventSplitter()

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            yield self._strip(self._splitter.whole_events(self._decode(chunk)))
        yield self._strip(self._splitter.rest())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield self._strip(self._splitter.whole_events(self._decode(chunk)))
        yield self._strip(self._splitter.rest())


def _without_usage(family: Family, body: bytes) -> bytes:
    """The agent did not ask for the event that has the usage and no choice, and may fail on it."""
    if not looks_like_events(body):
        return body
    return b"".join(
        event.raw for event in split_events(body) if not family.is_usage_alone(as_dict(event.data))
    )


class _Billed(Handler):
    """Sends, and shows the reservation how its call ended. `sends` watches what the client does with it."""

    def __init__(self, meter: Meter, reservation: Reservation, sends: SendWatcher | None) -> None:
        self._meter, self._reservation, self._sends = meter, reservation, sends

    def send(self, request: HttpRequest) -> HttpResponse:
        with self._sending(request):
            response = request.adapter.send(request)
        return self._passed_on(request, response)

    async def asend(self, request: HttpRequest) -> HttpResponse:
        with self._sending(request):
            response = await request.adapter.asend(request)
        return self._passed_on(request, response)

    @contextmanager
    def _sending(self, request: HttpRequest) -> Iterator[None]:
        try:
            with send_watcher.holding(self._sends):
                yield
        except BaseException as error:
            self._reservation.failed(was_never_sent=request.adapter.was_never_sent(error))
            raise

    def _passed_on(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        reservation = self._reservation
        show = partial(self._show, response.status, response.content_type)
        if response.status == _SEE_OTHER and (location := response.redirects_to(request)):
            reservation.goes_on_as(location)
            self._await_the_rest()
        elif reservation.call.request is None:
            show(b"")
        elif response.content is not None:
            show(response.content)
        else:
            response.stream = _BilledStream(response.stream, response.decoder(request), show, reservation)
        return response

    def _show(self, status: int, content_type: str, body: bytes, *, is_all: bool = True) -> None:
        if framing := framing_of(content_type, self._reservation.call.api):
            body = framing.decoder()(body)
        self._reservation.answered(status, body, is_all=is_all)
        self._await_the_rest()

    def _await_the_rest(self) -> None:
        if self._reservation.background_id:
            self._meter.in_background[self._reservation.background_id] = self._reservation


class _BilledStream:
    """Passes a reply on as it is read, and shows all of it once it ends or is let go."""

    def __init__(
        self, stream: ByteStream, decode: Decode, show: Callable[..., None], reservation: Reservation
    ) -> None:
        self._stream, self._decode, self._show, self._set_reading = (
            stream,
            decode,
            show,
            reservation.set_reading,
        )
        self._decoded: list[bytes] | None = []
        self._may_end = assembler_for(reservation.call.api)().may_end
        self._set_reading(False)

    def __iter__(self) -> Iterator[bytes]:
        try:
            self._set_reading(True)
            for chunk in self._stream:
                yield self._keep(chunk)
                self._set_reading(True)
        finally:
            self._end()

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._async_chunks = self._stream.__aiter__()
        return self

    async def __anext__(self) -> bytes:
        try:
            self._set_reading(True)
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
        self._set_reading(False)
        if self._decoded is not None:
            decoded = b""
            with suppress(Exception):  # The agent's own client is about to fail on the same bytes.
                decoded = self._decode(chunk)
            self._decoded.append(decoded)
            # An agent that has the last event need never close the stream.
            if self._may_end(decoded):
                self._show(b"".join(self._decoded), is_all=False)
        return chunk

    def _end(self) -> None:
        decoded, self._decoded = self._decoded, None
        if decoded is not None:
            self._show(b"".join(decoded), is_all=True)

    __del__ = _end


class _FurtherSends(SendWatcher):
    """A reservation is for one model call. Each further one by the client's transport needs its own."""

    def __init__(self, meter: Meter, reservation: Reservation, endpoint: Endpoint, caller: Caller) -> None:
        self._meter, self._reservation, self._endpoint, self._caller = meter, reservation, endpoint, caller
        self._count = count().__next__

    def send(self, request: HttpRequest) -> HttpResponse:
        return self._handler_for(request).send(request)

    async def asend(self, request: HttpRequest) -> HttpResponse:
        return await self._handler_for(request).asend(request)

    def _handler_for(self, request: HttpRequest) -> Handler:
        is_alike = request.method == "POST" and is_same_operation(request.url, self._reservation.call.url)
        if not (is_alike or model_api(request.method, request.url, request.content)):
            return request.adapter
        if self._count():
            return MeteredHandler(self._meter, endpoint=self._endpoint if is_alike else None)
        return _Billed(self._meter, self._reservation, None) if is_alike else request.adapter

    def note_unreadable_send(self) -> None:
        if self._count():
            call = MeteredCall("a request that the client's transport sends again")
            self._meter.admit(call, None, self._caller).failed()
