"""The httpx transport that takes a request past the meter, and shows the meter its reply."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.providers import aws_events
from context_time_machine.providers.endpoints import Endpoint, classify, is_same_operation
from context_time_machine.providers.model_calls import model_api
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.transports.sends import SendWatcher, send_watcher
from context_time_machine.replay.metering.account import HELD_BACK, Step
from context_time_machine.replay.metering.ceiling import MeteredCall
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.metering.reply_streams import Tee, WithoutUsage, for_library, without_usage
from context_time_machine.replay.metering.ticket import Ticket
from context_time_machine.replay.player.matching.asks import Outgoing

# Of a provider's calls that make no reply: those that are billed by their tokens, and those that are free.
_BY_TOKENS = re.compile(r"/(embeddings|responses/compact)/?$")
_FREE = re.compile(
    r"/(count_tokens|input_tokens|moderations|cancel)/?$|count-tokens:|/(conversations|files|uploads)(/|$)"
)
# The model is at work, and a GET of the new location gives its reply.
_SEE_OTHER = 303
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
        ticket = self._meter.admit(call, self._step) if call else self._fetched(request)
        response = self._around(self._watched(ticket)).handle_request(request)
        if ticket and ticket.stop:
            response.read()
        return self._unless_stopped(ticket, response)

    async def handle_async_request(self, request: Any) -> Any:
        call, ticket, is_held_back = self._call(request), self._fetched(request), False
        anyio = import_module("anyio")
        cancellation = anyio.get_cancelled_exc_class()
        try:
            for outcome in self._meter.admission(call, self._step, blocks_its_thread=False) if call else ():
                if isinstance(outcome, Ticket):
                    ticket = outcome
                    is_held_back |= ticket.limits_the_reply and ticket.call.is_stream
                else:
                    is_held_back = True
                    await anyio.sleep(outcome)
            response = await self._around(self._watched(ticket)).handle_async_request(request)
        except cancellation:
            # The agent's own time limit may have run out because of us, and then says nothing of it.
            if is_held_back:
                self._meter.stopped(HELD_BACK)
            raise
        if ticket and ticket.stop:
            await response.aread()
        return self._unless_stopped(ticket, response)

    def _call(self, request: Any) -> MeteredCall | None:
        """None if it costs nothing."""
        endpoint, path = self._endpoint, request.url.path
        if request.method != "POST" or (not endpoint.generates and _FREE.search(path)):
            return None
        outgoing = Outgoing(request, _library_of(request), {})
        is_readable = endpoint.generates or _BY_TOKENS.search(path)
        return MeteredCall(
            outgoing.label,
            outgoing.url,
            endpoint.api if endpoint.generates else None,
            (is_readable and as_dict(outgoing.parsed)) or None,
            len(outgoing.body or b""),
            outgoing.headers.get(b"anthropic-beta", b"").decode("latin-1"),
            can_be_changed=not outgoing.headers.get(b"authorization", b"").startswith(b"AWS4"),
        )

    def _fetched(self, request: Any) -> Ticket | None:
        return self._meter.in_background.get(self._endpoint.fetches or str(request.url))

    def _watched(self, ticket: Ticket | None) -> Any:
        if ticket is None:
            return self._transport
        watched = _Watched(self._transport, ticket, self._meter, _Sends(self._meter, ticket, self._endpoint))
        return _Changed(watched, ticket) if ticket.changes else watched

    def _unless_stopped(self, ticket: Ticket | None, response: Any) -> Any:
        """A reply that the cap spoiled is in the record, but the agent must not act on it."""
        if ticket and ticket.stop:
            raise self._meter.stopped(ticket.stop)
        return response


class _Changed:
    """Makes the ticket's changes. A reply that a limit may cut short is read before the agent gets any."""

    def __init__(self, transport: Any, ticket: Ticket) -> None:
        self._transport, self._ticket = transport, ticket

    def handle_request(self, request: Any) -> Any:
        response = self._transport.handle_request(self._changed(request))
        if self._must_hold(response):
            with closing(response):
                response.read()
        return self._as_asked(response, _library_of(request))

    async def handle_async_request(self, request: Any) -> Any:
        response = await self._transport.handle_async_request(self._changed(request))
        if self._must_hold(response):
            async with aclosing(response):
                await response.aread()
        return self._as_asked(response, _library_of(request))

    def _must_hold(self, response: Any) -> bool:
        """An error may be the server's refusal of a change."""
        return self._ticket.limits_the_reply or response.status_code >= 300

    def _changed(self, request: Any) -> Any:
        if request.method != "POST":
            return request
        body = jsonio.dumps(as_dict(self._ticket.call.request) | self._ticket.changes)
        return _library_of(request).Request(
            "POST",
            request.url,
            headers=_unframed(request.headers),
            content=body,
            extensions=request.extensions,
        )

    def _as_asked(self, response: Any, library: ModuleType) -> Any:
        if not hasattr(response, "_content"):
            stream = for_library(WithoutUsage, library)(response)
        elif "stream_options" in self._ticket.changes:
            stream = library.ByteStream(without_usage(response.content))
        else:
            stream = library.ByteStream(response.content)
        return library.Response(
            response.status_code,
            headers=_unframed(response.headers),
            stream=stream,
            extensions=response.extensions,
        )


class _Watched:
    """Shows the ticket how its call ended. `sends` watches what the transport does with the request."""

    def __init__(self, transport: Any, ticket: Ticket, meter: Meter, sends: SendWatcher | None) -> None:
        self._transport, self._ticket, self._meter, self._sends = transport, ticket, meter, sends

    def handle_request(self, request: Any) -> Any:
        with self._sending():
            response = self._transport.handle_request(request)
        return self._passed_on(request, response)

    async def handle_async_request(self, request: Any) -> Any:
        with self._sending():
            response = await self._transport.handle_async_request(request)
        return self._passed_on(request, response)

    @contextmanager
    def _sending(self) -> Iterator[None]:
        try:
            with send_watcher.holding(self._sends):
                yield
        except BaseException as error:
            self._ticket.failed(error)
            raise

    def _passed_on(self, request: Any, response: Any) -> Any:
        ticket, library = self._ticket, _library_of(request)
        if response.status_code == _SEE_OTHER and response.has_redirect_location:
            ticket.goes_on_as(str(request.url.join(response.headers["location"])))
            self._await_the_rest()
        elif ticket.call.request is None:
            self._show(response, b"")
        elif hasattr(response, "_content"):
            self._show(response, response.content)
        else:
            show = partial(self._show_raw, response, library)
            response.stream = for_library(Tee, library)(response.stream, show, ticket.set_reading)
        return response

    def _show_raw(self, response: Any, library: ModuleType, raw: bytes, *, is_all: bool) -> None:
        body = b""
        with suppress(library.DecodingError):
            body = library.Response(200, headers=response.headers, content=raw).content
        self._show(response, body, is_all=is_all)

    def _show(self, response: Any, body: bytes, *, is_all: bool = True) -> None:
        if response.headers.get("content-type", "").startswith(aws_events.CONTENT_TYPE):
            body = aws_events.FrameDecoder().decode(body)
        self._ticket.answered(response.status_code, body, is_all=is_all)
        self._await_the_rest()

    def _await_the_rest(self) -> None:
        if self._ticket.background_id:
            self._meter.in_background[self._ticket.background_id] = self._ticket


class _Sends:
    """A ticket pays for one model call. Each further one that its transport makes needs its own."""

    def __init__(self, meter: Meter, ticket: Ticket, endpoint: Endpoint) -> None:
        self._meter, self._ticket, self._endpoint = meter, ticket, endpoint
        self._count = count().__next__

    def transport_for(self, request: Any, transport: Any) -> Any:
        url, is_in_memory = str(request.url), isinstance(request.stream, _library_of(request).ByteStream)
        body = request.read() if is_in_memory else None
        is_alike = request.method == "POST" and is_same_operation(url, self._ticket.call.url)
        if not (is_alike or model_api(request.method, url, body)):
            return transport
        if self._count():
            endpoint = self._endpoint if is_alike else classify(request.method, url, False)
            return MeteredTransport(self._meter, transport, endpoint)
        return _Watched(transport, self._ticket, self._meter, None) if is_alike else transport

    def note_unreadable_send(self) -> None:
        if self._count():
            self._meter.admit(MeteredCall("a request that the client's transport sends again"), None).failed()


def _library_of(request: Any) -> ModuleType:
    return sys.modules[type(request).__mro__[-2].__module__.partition(".")[0]]


def _unframed(headers: Any) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.lower().decode("latin-1") not in _FRAMING]
