"""An HTTP request and its response, whichever client made them, and the two interfaces between which they go.

An `Adapter` stands for a client. It makes each `HttpRequest`, and gives it to a `Handler`: the recorder, a
rerun's player or a fork's. A handler answers by itself, or has the adapter send the request.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote, urljoin

from context_time_machine.common import jsonio
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import classify, confirm, path_and_query, sdk_vendor
from context_time_machine.providers.family import Endpoint
from context_time_machine.recorder.core.credentials import Headers, lower_case
from context_time_machine.recorder.core.scope import Scope

RawHeaders = Sequence[tuple[bytes, bytes]]
Decode = Callable[[bytes], bytes]

_ZLIB_ENCODINGS = (b"gzip", b"deflate")
_FRAMING = (b"content-length", b"content-encoding", b"transfer-encoding")
_REDIRECTS = (301, 302, 303, 307, 308)


class Caller(NamedTuple):
    """Who makes a request. A retry or a redirect continues the earlier request of the same `id`."""

    # Of a thread, a task or a connection: anything that makes one request at a time.
    id: int
    # Callers in one thread cannot go on while one of them blocks it.
    thread: int
    scope: Scope


class Failure(NamedTuple):
    """What broke off a recorded exchange."""

    # The module and name of the exception's class, in whichever client was recorded.
    module: str
    name: str
    message: str
    # The same exception, if this process has its class.
    rebuilt: BaseException | None


class ByteStream(Protocol):
    """A body, read as it is asked for. A client uses either the first two methods or the last two."""

    def __iter__(self) -> Iterator[bytes]: ...

    def close(self) -> None: ...

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    async def aclose(self) -> None: ...


class ReadyStream:
    """A `ByteStream` of chunks that are at hand, with nothing to close. Others may override what differs."""

    def __init__(self, *chunks: bytes) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    def close(self) -> None:
        pass

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk

    async def aclose(self) -> None:
        self.close()


class HttpRequest:
    """`content` is the body as it would be sent. It is None while that is only to be had from `stream`."""

    def __init__(
        self,
        method: str,
        url: str,
        raw_headers: RawHeaders,
        content: bytes | None,
        caller: Caller,
        adapter: "Adapter",
        stream: Any = None,
    ) -> None:
        self.method, self.url, self.raw_headers = method, url, raw_headers
        self.caller, self.adapter, self.stream = caller, adapter, stream
        # `headers` lacks those that change with every attempt, and is shared with other requests.
        self.headers, self._from_sdk, self.is_retry, self._likely = _read_head(method, url, raw_headers)
        self.is_redirect = False
        # Whether a handler has made it in place of the client's own.
        self.is_rewritten = False
        self.set_content(content)

    def set_content(self, content: bytes | None) -> None:
        self.content, likely = content, self._likely
        # None unless it goes to a provider.
        self.endpoint = likely and confirm(likely, self.body or b"", self._from_sdk)

    def follow_redirect(self, endpoint: Endpoint) -> None:
        """It continues a call to `endpoint`, whatever its own URL suggests."""
        self.endpoint = self._likely = endpoint
        self.is_redirect = True

    @property
    def needs_content(self) -> bool:
        """Whether the adapter must read the stream first. An upload stays a stream."""
        likely = self._likely
        if self.content is not None or likely is None:
            return False
        return likely.generates and (self._from_sdk or not likely.evidence)

    @property
    def body(self) -> bytes | None:
        """The content, without its compression."""
        is_packed = self.content and self.headers.get(b"content-encoding") in _ZLIB_ENCODINGS
        return self._unpacked if is_packed else self.content

    @cached_property
    def _unpacked(self) -> bytes:
        return zlib.decompress(self.content or b"", zlib.MAX_WBITS | 32)

    @cached_property
    def parsed(self) -> Any:
        """The body as JSON if it is JSON, as text if not, and None if it is empty."""
        body = self.body or b""
        try:
            return jsonio.loads(body)
        except ValueError:
            return body.decode(errors="replace") or None

    @property
    def path(self) -> str:
        return unquote(path_and_query(self.url)[0]) or "/"

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def generates(self) -> bool:
        return self.endpoint is not None and self.endpoint.generates

    @property
    def begins_a_step(self) -> bool:
        return self.generates and not (self.is_retry or self.is_redirect)

    def rewritten(self, url: str, raw_headers: RawHeaders, body: bytes | None) -> "HttpRequest":
        """The same call, sent otherwise. With no `body`, it keeps its stream."""
        request = copy(self)
        for cached in ("parsed", "_unpacked"):
            vars(request).pop(cached, None)
        request.url, request.content, request.is_rewritten = url, body, True
        request.raw_headers = raw_headers if body is None else unframed(raw_headers)
        request.headers = _read_head(self.method, url, request.raw_headers)[0]
        return request


def _read_head(method: str, url: str, raw: RawHeaders) -> tuple[Headers, bool, bool, Endpoint | None]:
    # Apart from this header, a client's requests look alike, and so are read once.
    return _read_alike(method, url, tuple(raw[:-1] if raw and raw[-1][0] == b"Content-Length" else raw))


@lru_cache(maxsize=32)
def _read_alike(method: str, url: str, raw: RawHeaders) -> tuple[Headers, bool, bool, Endpoint | None]:
    headers = lower_case(raw)
    headers.pop(b"content-length", None)
    counts = [headers.pop(vendor.retry_header, b"0") for vendor in FAMILIES.vendors if vendor.retry_header]
    from_sdk, is_retry = sdk_vendor(headers) is not None, any(count != b"0" for count in counts)
    return headers, from_sdk, is_retry, classify(method, url, from_sdk)


def unframed(raw: RawHeaders) -> RawHeaders:
    """For a body that has been decoded or changed."""
    return [(name, value) for name, value in raw if name.lower() not in _FRAMING]


def encoded_headers(headers: Iterable[tuple[str, object]]) -> RawHeaders:
    return [
        (name.encode("latin-1", "replace"), str(text).encode("latin-1", "replace")) for name, text in headers
    ]


class HttpResponse:
    """`body` is a stream of the bytes as they arrive, or all of them, decoded, if they have been read."""

    def __init__(
        self, status: int, raw_headers: RawHeaders, body: ByteStream | bytes, reason: str | None = None
    ) -> None:
        self.status, self.raw_headers, self.reason = status, raw_headers, reason
        self.headers = lower_case(raw_headers)
        self.content = body if isinstance(body, bytes) else None
        # A handler may put a stream of its own around it.
        self.stream: ByteStream = ReadyStream(body) if isinstance(body, bytes) else body

    @property
    def content_type(self) -> str:
        return self.headers.get(b"content-type", b"").decode("latin-1")

    def decoder(self, request: HttpRequest) -> Decode:
        """For the chunks of `stream`, in order. It is `bytes` if they need none."""
        encoding = self.headers.get(b"content-encoding") if self.content is None else None
        return request.adapter.decoder(encoding) if encoding else bytes

    def redirects_to(self, request: HttpRequest) -> str | None:
        location = self.headers.get(b"location") if self.status in _REDIRECTS else None
        return None if location is None else request.adapter.resolve(request.url, location)


class Handler(ABC):
    """Gives a response as soon as its headers are known. A refusal is an exception, meant for the agent."""

    @abstractmethod
    def send(self, request: HttpRequest) -> HttpResponse: ...

    @abstractmethod
    async def asend(self, request: HttpRequest) -> HttpResponse: ...


class Adapter(Handler):
    """A client's side of one request. As the last handler, it sends for real, as the client would."""

    # Whether code in this process answers, so that nothing reaches the network.
    is_in_process = False
    # Whether it sends through code of the user's, which may rewrite the request or forward it.
    is_custom = False

    async def asend(self, request: HttpRequest) -> HttpResponse:
        raise NotImplementedError(f"{type(self).__name__} is for a client that is not async")

    @abstractmethod
    def exception_for(self, failure: Failure) -> BaseException:
        """What to raise in place of a response, or of its next chunk. A proxy drops the connection on it."""

    def was_never_sent(self, error: BaseException) -> bool:
        """Whether an exception from `send` shows that the server cannot have had the request."""
        return isinstance(error, ConnectionRefusedError)

    def call_when_sent(self, callback: Callable[[], None]) -> None:
        """Asked before `send`. An adapter that can tell may wait until the body has gone, and no longer."""
        callback()

    def decoder(self, encoding: bytes) -> Decode:
        """For a response's Content-Encoding. It must know every one that the client offers to accept."""
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress if encoding in _ZLIB_ENCODINGS else bytes

    def resolve(self, url: str, location: bytes) -> str:
        """The URL of the request that the client makes when it follows a redirect."""
        return urljoin(url, location.decode("latin-1"))
