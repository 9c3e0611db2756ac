"""Byte streams that pass every chunk on as it is asked for, and keep an exchange informed."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from typing import Any

from context_time_machine.recorder.http.exchange import Exchange


@cache
def tee_class(stream_base: type) -> type:
    """`stream_base` is the library's sync or async stream class, which its clients check for."""
    return stream_class(_AsyncTee if hasattr(stream_base, "__aiter__") else _SyncTee, stream_base)


@cache
def stream_class(behaviour: type, stream_base: type) -> type:
    return type("RecordedStream", (behaviour, stream_base), {})


def _tell(exchange: Exchange, news: Callable[..., None], *arguments: Any) -> None:
    try:
        news(*arguments)
    except Exception as fault:
        exchange.give_up(fault)


class NotifyingBody:
    """A request's in-memory body that tells the exchange once the transport has taken all of it."""

    def __init__(self, body: Any, exchange: Exchange) -> None:
        self._body = body
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        yield from self._body
        _tell(self._exchange, self._exchange.sent)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


class _Tee:
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        # Older SDKs never close a stream that the agent walked away from.
        if exchange := vars(self).get("_exchange"):
            _tell(exchange, exchange.close)


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        exchange = self._exchange
        try:
            for chunk in self._stream:
                # Not `_tell`, since a call for each chunk would show in the overhead.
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


class _AsyncTee(_Tee):
    def __aiter__(self) -> AsyncGenerator[bytes, None]:
        return _AsyncChunks(self._stream.__aiter__(), self._exchange)

    async def aclose(self) -> None:
        _tell(self._exchange, self._exchange.close)
        await self._stream.aclose()


class _AsyncChunks(AsyncGenerator[bytes, None]):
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
        try:
            chunk = await step
        except StopAsyncIteration:
            _tell(self._exchange, self._exchange.finished)
            raise
        except BaseException as error:
            _tell(self._exchange, self._exchange.failed, error)
            raise
        try:
            self._exchange.received(chunk)
        except Exception as fault:
            self._exchange.give_up(fault)
        return chunk
