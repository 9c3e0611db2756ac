"""The requests of httpx and httpx2."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.players import EffectRequest
from context_time_machine.recorder.effects.effect import Effect, begin
from context_time_machine.recorder.effects.replies import EffectReply, ask_to_send
from context_time_machine.recorder.transports.httpx_adapter import as_stream, content_of, library_of


def ask_of(request: Any) -> EffectRequest | None:
    content = content_of(request)
    body = request.stream if content is None else content
    return ask_to_send(request.method, str(request.url), request.headers.raw, body)


class Sending:
    """Surrounds the work of the library's own transport. A player has served what it could by then."""

    def __init__(self, request: Any) -> None:
        effect = begin(partial(ask_of, request), may_serve=False)
        self._effect = effect if isinstance(effect, Effect) else None
        self._library = library_of(request)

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
        response.stream = as_stream((_AsyncTee if is_async else _SyncTee)(response.stream, reply), library)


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
