"""The transport that an httpx or httpx2 client gets during a rerun or a fork."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from context_time_machine.providers.endpoints import Endpoint
from context_time_machine.recorder.core.guards import was_served
from context_time_machine.recorder.core.missed_calls import inspected_url
from context_time_machine.recorder.core.origin import passes_call_on
from context_time_machine.recorder.transports.httpx_hook import is_forwarded, is_offline, must_read
from context_time_machine.recorder.transports.streamed_bodies import PeekedStream, may_never_end
from context_time_machine.replay.player.matching.asks import Outgoing
from context_time_machine.replay.player.refusals import Stopped

Pick = Callable[[Any], Any]


class Route(NamedTuple):
    transport: Any
    request: Any


class PlaybackTransport:
    """`redirected` holds the URLs that a provider has redirected a call to, each with that call's kind."""

    def __init__(
        self,
        route: Callable[[Outgoing], Route],
        pick: Pick,
        library: ModuleType,
        redirected: dict[str, Endpoint],
    ) -> None:
        self._route = route
        self._pick = pick
        self._library = library
        self._redirected = redirected

    @passes_call_on
    def handle_request(self, request: Any) -> Any:
        outgoing = Outgoing(request, self._library, self._redirected)
        ahead = self._read_ahead(outgoing)
        if self._must_read(outgoing) or (ahead and ahead.read() is not None):
            request.read()
        route = self._choose(outgoing)
        if outgoing.endpoint is None and not is_offline(route.transport):
            with inspected_url.holding(outgoing.url):
                return route.transport.handle_request(route.request)
        return self._noting_redirect(outgoing, route.transport.handle_request(route.request))

    async def handle_async_request(self, request: Any) -> Any:
        outgoing = Outgoing(request, self._library, self._redirected)
        ahead = self._read_ahead(outgoing)
        if self._must_read(outgoing) or (ahead and await ahead.aread() is not None):
            await request.aread()
        try:
            return await self._send_async(outgoing)
        except Stopped as stopped:
            await stopped.let_calls_end()
            raise

    @passes_call_on
    async def _send_async(self, outgoing: Outgoing) -> Any:
        route = self._choose(outgoing)
        if outgoing.endpoint is None and not is_offline(route.transport):
            with inspected_url.holding(outgoing.url):
                return await route.transport.handle_async_request(route.request)
        return self._noting_redirect(outgoing, await route.transport.handle_async_request(route.request))

    def _must_read(self, outgoing: Outgoing) -> bool:
        endpoint, request = outgoing.likely_endpoint, outgoing.request
        return endpoint is not None and must_read(endpoint, outgoing.from_sdk, request, self._library)

    def _read_ahead(self, outgoing: Outgoing) -> PeekedStream | None:
        """Where the path does not show a model call, the body may."""
        request = outgoing.request
        is_stream = request.method == "POST" and not (
            hasattr(request, "_content") or self._must_read(outgoing)
        )
        content_type = request.headers.get("content-type", "")
        if not is_stream or may_never_end(content_type) or content_type.startswith("multipart/"):
            return None
        request.stream = ahead = PeekedStream.for_httpx(request.stream, self._library)
        return ahead

    def _choose(self, outgoing: Outgoing) -> Route:
        if is_forwarded(outgoing.request):
            return Route(self._pick(outgoing.request.url), outgoing.request)
        # A refusal counts as served: older SDKs retry it, and need not wait first.
        was_served.set(True)
        return self._route(outgoing)

    def _noting_redirect(self, outgoing: Outgoing, response: Any) -> Any:
        if outgoing.endpoint and response.has_redirect_location:
            self._redirected[str(outgoing.request.url.join(response.headers["location"]))] = outgoing.endpoint
        return response
