"""The transport that an httpx or httpx2 client gets during a rerun or a fork."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from context_time_machine.providers.endpoints import Endpoint
from context_time_machine.recorder.guards import was_served
from context_time_machine.recorder.missed_calls import inspected_url
from context_time_machine.recorder.transport import is_forwarded, is_offline, must_read
from context_time_machine.replay.playback.asks import Outgoing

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

    def handle_request(self, request: Any) -> Any:
        outgoing = Outgoing(request, self._library, self._redirected)
        if self._must_read(outgoing):
            request.read()
        route = self._choose(outgoing)
        if outgoing.endpoint is None and not is_offline(route.transport):
            with inspected_url.holding(outgoing.url):
                return route.transport.handle_request(route.request)
        return self._noting_redirect(outgoing, route.transport.handle_request(route.request))

    async def handle_async_request(self, request: Any) -> Any:
        outgoing = Outgoing(request, self._library, self._redirected)
        if self._must_read(outgoing):
            await request.aread()
        route = self._choose(outgoing)
        if outgoing.endpoint is None and not is_offline(route.transport):
            with inspected_url.holding(outgoing.url):
                return await route.transport.handle_async_request(route.request)
        return self._noting_redirect(outgoing, await route.transport.handle_async_request(route.request))

    def _must_read(self, outgoing: Outgoing) -> bool:
        endpoint, request = outgoing.likely_endpoint, outgoing.request
        if endpoint is not None and must_read(endpoint, outgoing.from_sdk, request, self._library):
            return True
        # On any other path, only the body can show that it is a model call.
        is_json = outgoing.headers.get(b"content-type", b"").startswith(b"application/json")
        return endpoint is None and is_json and not hasattr(request, "_content")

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
