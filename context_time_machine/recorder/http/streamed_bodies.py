"""Request bodies that come as a stream. On an unknown path, only the body can show a model call.

A recording looks at the pieces as they are sent. A player reads ahead, so that it refuses before any is.
"""

import io
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from context_time_machine.providers.model_calls import GZIP, LARGEST_BODY
from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.http.messages import ReadyStream
from context_time_machine.recorder.http.sending import inspect_request

_FIRST_BYTES = 4096


class _Document:
    """The pieces so far, unpacked, for as long as they may be a JSON object."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.is_possible = True
        self._unpacker: Any = None

    def add(self, piece: Any) -> None:
        if not self.is_possible:
            return
        piece = piece.encode(errors="replace") if isinstance(piece, str) else bytes(piece)
        if not (self.text or self._unpacker) and piece.startswith(GZIP):
            self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            piece = self._unpacker.decompress(piece, LARGEST_BODY) if self._unpacker else piece
        except zlib.error:
            self.is_possible = False
            return
        self.text += piece if self.text else piece.lstrip()
        self.is_possible = (not self.text or self.text.startswith(b"{")) and len(self.text) <= LARGEST_BODY


class StreamedBody:
    """It is looked at whenever it may be whole, so its end can still be held back."""

    def __init__(self, method: str, url: str) -> None:
        self._method, self._url = method, url
        self._document, self._bytes_parsed = _Document(), 0

    def add(self, piece: Any) -> None:
        document = self._document
        document.add(piece)
        if document.is_possible and document.text[-_FIRST_BYTES:].rstrip().endswith(b"}"):
            self._bytes_parsed += len(document.text)
            is_model_call = inspect_request(self._method, self._url, bytes(document.text))
            document.is_possible = not is_model_call and self._bytes_parsed <= LARGEST_BODY


class WatchedStream(ReadyStream):
    """Passes the pieces on, and shows each to `body` first."""

    def __init__(self, stream: Any, body: StreamedBody) -> None:
        self._stream, self._body = stream, body

    def __iter__(self) -> Iterator[Any]:
        for piece in self._stream:
            attempt(self._body.add, piece)
            yield piece

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for piece in self._stream:
            attempt(self._body.add, piece)
            yield piece


class PeekedStream(ReadyStream):
    """A stream of which as much has been read as may be one JSON object. All its pieces are still to come."""

    def __init__(self, stream: Any) -> None:
        self._stream = self._rest = stream
        self._read, self._document = list[Any](), _Document()

    @property
    def content(self) -> bytes:
        """The pieces that have been read, as they came."""
        return b"".join(self._read)

    def read(self) -> bytes | None:
        """The body, unpacked, if it was read to its end."""
        self._rest = iter(self._rest)
        for piece in self._rest:
            if not self._keep(piece):
                return None
        return bytes(self._document.text)

    async def aread(self) -> bytes | None:
        self._rest = aiter(self._rest)
        async for piece in self._rest:
            if not self._keep(piece):
                return None
        return bytes(self._document.text)

    def _keep(self, piece: Any) -> bool:
        self._read.append(piece)
        self._document.add(piece)
        return self._document.is_possible

    def __iter__(self) -> Iterator[Any]:
        return chain(*self._take())

    async def __aiter__(self) -> AsyncIterator[Any]:
        read, rest = self._take()
        for piece in read:
            yield piece
        async for piece in rest:
            yield piece

    def _take(self) -> tuple[list[Any], Any]:
        """A second pass, as after a redirect, is the stream's own affair."""
        taken, self._read, self._rest = (self._read, self._rest), [], self._stream
        return taken


def may_never_end(content_type: str) -> bool:
    """Lines of JSON, such as a log's, are sent as they come."""
    return any(kind in content_type.lower() for kind in ("ndjson", "jsonl", "json-seq"))


def in_a_file(body: Any) -> bytes | None:
    """What a file that can be wound back would send, or nothing if that is no JSON object. Otherwise None."""
    if not isinstance(body, io.BufferedReader | io.BufferedRandom | io.FileIO | io.TextIOWrapper):
        return None
    with suppress(OSError, ValueError):
        start, document = body.tell(), _Document()
        try:
            while document.is_possible and (piece := body.read(_FIRST_BYTES)):
                document.add(piece)
        finally:
            body.seek(start)
        return bytes(document.text) if document.is_possible else b""
    return None
