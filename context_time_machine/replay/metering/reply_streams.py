"""The streams that stand between a metered reply and the agent."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.sse import EventSplitter, looks_like_events, split_events

_MAY_END_A_STREAM = re.compile(rb"\[DONE\]|message_stop|response\.(completed|incomplete|failed)")


@cache
def for_library(stream: type, library: ModuleType) -> type:
    return type("MeteredStream", (stream, library.SyncByteStream, library.AsyncByteStream), {})


class Tee:
    """Passes a reply on as it is read, and shows all of it once it ends or is let go."""

    def __init__(self, stream: Any, show: Callable[..., None], set_reading: Callable[[bool], None]) -> None:
        self._stream, self._show, self._set_reading = stream, show, set_reading
        self._chunks: list[bytes] | None = []
        set_reading(False)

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
        if self._chunks is not None:
            self._chunks.append(chunk)
            # An agent that has the last event need never close the stream.
            if _MAY_END_A_STREAM.search(chunk):
                self._show(b"".join(self._chunks), is_all=False)
        return chunk

    def _end(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks is not None:
            self._show(b"".join(chunks), is_all=True)

    __del__ = _end


class WithoutUsage:
    """A response's decoded body, as it arrives, less the event that `without_usage` drops."""

    def __init__(self, response: Any) -> None:
        self._response, self._splitter = response, EventSplitter()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._response.iter_bytes():
            yield without_usage(self._splitter.whole_events(chunk))
        yield without_usage(self._splitter.rest())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            yield without_usage(self._splitter.whole_events(chunk))
        yield without_usage(self._splitter.rest())

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()


def without_usage(body: bytes) -> bytes:
    """The agent did not ask for the event that has the usage and no choice, and may fail on it."""
    if not looks_like_events(body):
        return body
    events = split_events(body)
    return b"".join(
        event.raw
        for event in events
        if as_dict(event.data).get("choices") or not as_dict(event.data).get("usage")
    )
