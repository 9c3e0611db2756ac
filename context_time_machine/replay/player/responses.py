"""A recorded HTTP exchange, played to an httpx or httpx2 client."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from context_time_machine.providers import aws_events
from context_time_machine.providers.sse import cut_events, split_events
from context_time_machine.recorder.transports.tee import stream_class
from context_time_machine.replay.player.delivery import Delivery
from context_time_machine.replay.player.matching.mismatch import problem
from context_time_machine.replay.player.tools.classes import ClassFinder
from context_time_machine.replay.player.tools.mask_writes import writer_of_reply


class ServedTransport:
    def __init__(self, delivery: Delivery, library: ModuleType) -> None:
        self._delivery = delivery
        self._library = library
        self._end = delivery.recorded_call.end

    def handle_request(self, request: Any) -> Any:
        if self._has_begun():
            return self._response(_SyncBody, self._library.SyncByteStream)
        try:
            self._delivery.wait()
            raise self.failure() or self._delivery.read_too_far()
        finally:
            self._delivery.finish()

    async def handle_async_request(self, request: Any) -> Any:
        if self._has_begun():
            return self._response(_AsyncBody, self._library.AsyncByteStream)
        try:
            await self._delivery.wait_async()
            raise self.failure() or self._delivery.read_too_far()
        finally:
            self._delivery.finish()

    def chunks(self) -> list[bytes]:
        stage, recorded_call = self._delivery.stage, self._delivery.recorded_call
        if self._end.get("body_omitted"):
            text = f"The reply to {recorded_call.label} was too large to record, so it cannot be served."
            raise stage.refuse(problem("value", text, recorded_call))
        with stage.refuse.on_damage():
            body = stage.known_secrets.reveal_json(stage.answers.response_body(recorded_call.call))
            if stage.known_secrets.has_handed_on_masks:
                self._delivery.refuse_masks(body, lambda: writer_of_reply(stage.record, recorded_call, body))
        if "stream_bytes" not in self._end:
            return [body] if body else []
        if self._end.get("headers", {}).get("content-type", "").startswith(aws_events.CONTENT_TYPE):
            return [aws_events.as_frame(event) for event in split_events(body)]
        return cut_events(body)

    def failure(self) -> BaseException | None:
        """What ended the exchange, as the library in use now would raise it."""
        if "error" not in self._end:
            return None
        error = self._end["error"]
        module, _, name = str(error.get("type")).partition(":")
        home = self._library if module.startswith("httpx") else sys.modules.get(module)
        kind = (
            vars(home).get(name)
            if home is self._library
            else ClassFinder(self.failure).find(f"{module}:{name}")
        )
        message = str(error.get("message") or "")
        if isinstance(kind, type) and issubclass(kind, BaseException):
            with suppress(TypeError):
                return kind(message) if message or home is self._library else kind()
        failure: BaseException = self._library.TransportError(message)
        return failure

    def is_cut_short(self) -> bool:
        """Whether the agent closed the response when there was more to read."""
        is_stream = "stream_bytes" in self._end
        was_closed = self._end.get("closed_early") or not is_stream
        return bool(was_closed) and self._end.get("outcome") == "partial" and self._end["status"] < 300

    def _has_begun(self) -> bool:
        return "status" in self._end

    def _response(self, behaviour: type, stream_base: type) -> Any:
        headers = [
            (name.encode("latin-1", "replace"), str(value).encode("latin-1", "replace"))
            for name, value in self._end.get("headers", {}).items()
        ]
        body = stream_class(behaviour, stream_base)(self, self._delivery)
        return self._library.Response(self._end["status"], headers=headers, stream=body)


class _Body:
    """The last chunk waits for the call's turn. All of them come first if a failure ended it."""

    def __init__(self, served: ServedTransport, delivery: Delivery) -> None:
        self._served = served
        self._delivery = delivery
        chunks = served.chunks()
        cut = len(chunks) if "error" in delivery.recorded_call.end else -1
        self._early, self._last = chunks[:cut], chunks[cut:]

    def _after_the_end(self) -> None:
        if failure := self._served.failure():
            raise failure
        if self._served.is_cut_short():
            raise self._delivery.read_too_far()


class _SyncBody(_Body):
    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._early
            self._delivery.wait()
        finally:
            self.close()
        yield from self._last
        self._after_the_end()

    def close(self) -> None:
        self._delivery.finish()


class _AsyncBody(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            for chunk in self._early:
                yield chunk
            await self._delivery.wait_async()
        finally:
            self._delivery.finish()
        for chunk in self._last:
            yield chunk
        self._after_the_end()

    async def aclose(self) -> None:
        self._delivery.finish()
