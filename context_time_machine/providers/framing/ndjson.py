"""One JSON document a line."""

from collections.abc import Callable

from context_time_machine.providers.framing.sse import Framing, cut_events


class _LineDecoder:
    """It holds nothing back, so a last line that has no end is kept too."""

    def __init__(self) -> None:
        self._is_within_line = False

    def __call__(self, chunk: bytes) -> bytes:
        if not chunk:
            return b""
        start = b"" if self._is_within_line else b"data: "
        self._is_within_line = not chunk.endswith(b"\n")
        events = start + chunk.replace(b"\n", b"\n\ndata: ")
        return events if self._is_within_line else events.removesuffix(b"data: ")


class JsonLines(Framing):
    content_types = ("application/x-ndjson", "application/ndjson", "application/jsonl")

    def decoder(self) -> Callable[[bytes], bytes]:
        return _LineDecoder()

    def chunks(self, stored: bytes) -> list[bytes]:
        return [event.removeprefix(b"data: ").replace(b"\n\n", b"\n") for event in cut_events(stored)]


NDJSON = JsonLines()
