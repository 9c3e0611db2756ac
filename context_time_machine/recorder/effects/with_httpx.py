"""The requests of httpx and httpx2."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import EffectRequest
from context_time_machine.recorder.effects.effect import Effect, NotingFailure, begin
from context_time_machine.recorder.effects.replies import (
    EffectReply,
    ask_to_send,
    list_status,
    listed_request,
)
from context_time_machine.recorder.http.sending import is_sending_to_provider
from context_time_machine.recorder.system_calls.listing import Covering, PendingSystemCall, begin_listing
from context_time_machine.recorder.transports.httpx_adapter import (
    as_stream,
    content_of,
    inspect_bare_request,
    library_of,
)


def _hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    if is_sending_to_provider():
        return wrapped(*args, **kwargs)
    pending, effect = _begin(request := args[0] if args else kwargs["request"])
    with NotingFailure(effect), Covering(pending):
        response = wrapped(*args, **kwargs)
    if effect:
        _watch(effect, response, library_of(request), _SyncTee)
    return list_status(pending, response, "status_code")


async def _async_hook(wrapped: Hook, transport: Any, args: Any, kwargs: Any) -> Any:
    if is_sending_to_provider():
        return await wrapped(*args, **kwargs)
    pending, effect = _begin(request := args[0] if args else kwargs["request"])
    with NotingFailure(effect), Covering(pending):
        response = await wrapped(*args, **kwargs)
    if effect:
        _watch(effect, response, library_of(request), _AsyncTee)
    return list_status(pending, response, "status_code")


def _begin(request: Any) -> tuple[PendingSystemCall | None, Effect | None]:
    def describe() -> EffectRequest | None:
        body = request.stream if (content := content_of(request)) is None else content
        return ask_to_send(request.method, str(request.url), request.headers.raw, body)

    inspect_bare_request(request)
    pending = begin_listing(lambda: listed_request(request.method, request.url))
    # A player has served what it could before the library's own transport is reached.
    effect = begin(describe, may_serve=False)
    return pending, effect if isinstance(effect, Effect) else None


def _watch(effect: Effect, response: Any, library: Any, tee: "type[_SyncTee | _AsyncTee]") -> None:
    encoding = {"content-encoding": response.headers.get("content-encoding", "")}

    def decode(body: bytes) -> bytes:
        return bytes(library.Response(200, headers=encoding, content=body).content)

    reply = EffectReply(effect, response.status_code, response.reason_phrase, response.headers.raw, decode)
    response.stream = as_stream(tee(response.stream, reply), library)


class _Tee:
    def __init__(self, stream: Any, reply: EffectReply) -> None:
        self._stream = stream
        self._reply = reply
        self._tell = partial(guarded, reply.effect.recording)


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._tell(self._reply.add, chunk)
                yield chunk
        except Exception as error:
            self._tell(self._reply.effect.failed, error)
            raise
        self._tell(self._reply.end)

    def close(self) -> None:
        self._tell(self._reply.end, False)
        self._stream.close()


class _AsyncTee(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._tell(self._reply.add, chunk)
                yield chunk
        except Exception as error:
            self._tell(self._reply.effect.failed, error)
            raise
        self._tell(self._reply.end)

    async def aclose(self) -> None:
        self._tell(self._reply.end, False)
        await self._stream.aclose()


PATCH_POINTS = (
    *(PatchPoint(name, "HTTPTransport", "handle_request", lambda _: _hook) for name in ("httpx", "httpx2")),
    *(
        PatchPoint(name, "AsyncHTTPTransport", "handle_async_request", lambda _: _async_hook)
        for name in ("httpx", "httpx2")
    ),
)
