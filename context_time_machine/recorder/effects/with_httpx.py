"""The requests of httpx and httpx2."""

import sys
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.effects.effect import Effect, begin
from context_time_machine.recorder.effects.replies import EffectReply, ask_to_send
from context_time_machine.recorder.transports.streamed_bodies import PeekedStream, WatchedStream
from context_time_machine.recorder.transports.tee import stream_class


def ask_of(request: Any) -> EffectRequest | None:
    # That of a redirect is in memory, though perhaps inside one of our own.
    stream = (
        request.stream._stream if isinstance(request.stream, WatchedStream | PeekedStream) else request.stream
    )
    is_in_memory = type(stream) is _library_of(request).ByteStream
    body = getattr(request, "_content", b"".join(stream) if is_in_memory else stream)
    return ask_to_send(request.method, str(request.url), request.headers.raw, body)


def _library_of(request: Any) -> Any:
    return sys.modules[type(request).__module__.partition(".")[0]]


class Sending:
    """Surrounds the work of the library's own transport. A player has served what it could by then."""

    def __init__(self, request: Any) -> None:
        effect = begin(partial(ask_of, request), may_serve=False)
        self._effect = effect if isinstance(effect, Effect) else None
        self._library = _library_of(request)

    def __enter__(self) -> "Sending":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self._effect:
            guarded(self._effect.recording, self._effect.failed, error)

    def watch(self, response: Any, *, is_async: bool) -> None:
        if self._effect is None:
            return
        library, encoding = self._library, {"content-encoding": response.headers.get("content-encoding", "")}

        def decode(body: bytes) -> bytes:
            return bytes(library.Response(200, headers=encoding, content=body).content)

        reply = EffectReply(
            self._effect, response.status_code, response.reason_phrase, response.headers.raw, decode
        )
        kind = (_AsyncTee, library.AsyncByteStream) if is_async else (_SyncTee, library.SyncByteStream)
        response.stream = stream_class(*kind)(response.stream, reply)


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


class ServedByHttpx:
    """A transport."""

    def __init__(self, served: Served) -> None:
        self._served = served

    def handle_request(self, request: Any) -> Any:
        self._served.wait()
        return self._response(request, _library_of(request).SyncByteStream)

    async def handle_async_request(self, request: Any) -> Any:
        await self._served.wait_async()
        return self._response(request, _library_of(request).AsyncByteStream)

    def _response(self, request: Any, stream_base: type) -> Any:
        result = self._served.result
        headers = [
            (name.encode("latin-1", "replace"), value.encode("latin-1", "replace"))
            for name, value in result["headers"].items()
        ]
        return _library_of(request).Response(
            result["status"],
            headers=headers,
            stream=stream_class(_ServedBody, stream_base)(self._served),
            extensions={"reason_phrase": result["reason"].encode()},
        )


class _ServedBody:
    def __init__(self, served: Served) -> None:
        self._served = served

    def __iter__(self) -> Iterator[bytes]:
        yield self._served.result["body"]
        if self._served.result.get("is_cut"):
            raise self._served.read_too_far()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk
