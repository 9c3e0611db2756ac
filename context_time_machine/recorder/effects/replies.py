"""An HTTP request and its response, in the same form whichever library made it."""

import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import is_telemetry
from context_time_machine.providers.model_calls import model_api
from context_time_machine.recorder.core.credentials import lower_case
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.effects import path_names
from context_time_machine.recorder.effects.effect import LARGEST_RESULT, STREAM, Effect, described_input
from context_time_machine.recorder.system_calls.listing import Described, PendingSystemCall, mask_text

_BOUNDARY = re.compile(rb'boundary="?([^";]+)')
_USER = re.compile(r"(?<=://)[^/?#]*@")

Pairs = Iterable[tuple[Any, Any]]


def _as_bytes(headers: Pairs) -> dict[bytes, bytes]:
    def encoded(text: Any) -> bytes:
        return text if isinstance(text, bytes) else str(text).encode("latin-1", "replace")

    return lower_case((encoded(name), encoded(value)) for name, value in headers)


def ask_to_send(method: str, url: str, headers: Pairs, body: Any) -> EffectRequest | None:
    """None for telemetry, and for what is no plain exchange."""
    sent = _as_bytes(headers)
    body = body.encode(errors="replace") if isinstance(body, str) else body
    known = bytes(body or b"") if isinstance(body, bytes | bytearray | memoryview | None) else None
    if b"upgrade" in sent or is_telemetry(url):
        return None
    is_model_call = model_api(method.upper(), url, known) is not None
    if known and (boundary := _BOUNDARY.search(sent.get(b"content-type", b""))):
        body = known.replace(boundary[1], b"boundary")
    arguments = {"method": method.upper(), "url": path_names.steady(_USER.sub("", url.partition("#")[0]))}
    if content := STREAM if known is None else described_input(body):
        arguments["body"] = content
    return EffectRequest("http", arguments, address_of(url), sent, is_model_call)


def listed_request(method: Any, url: Any) -> Described:
    """It is listed as a system call until its response's headers arrive."""
    return "http", {"method": str(method).upper(), "url": str(url).partition("#")[0]}


def list_status(pending: PendingSystemCall | None, response: Any, attribute: str = "status") -> Any:
    if pending:
        pending.ended(status=getattr(response, attribute, None))
    return response


class EffectReply:
    """Gathers as much of the body as the agent reads."""

    def __init__(
        self,
        effect: Effect,
        status: int,
        reason: str,
        headers: Pairs,
        decode: Callable[[bytes], bytes] | None,
    ) -> None:
        """`decode` undoes a content encoding. It is None if the library has done that."""
        self.effect = effect
        # How many of the library's reads are under way, since one may call another.
        self.depth = 0
        received = _as_bytes(headers)
        self.is_encoded = received.get(b"content-encoding", b"identity") != b"identity"
        self._decode = decode if self.is_encoded else None
        kept = effect.recording.credentials.response_headers(received)
        if "location" in kept:
            kept["location"] = mask_text(kept["location"], effect.recording.redactor)
        self._result: Json = {"status": status, "reason": reason, "headers": kept}
        self._body = bytearray()
        self._is_late = False
        effect.on_leaving = self._leave

    def note(self, **fields: Any) -> None:
        self._result |= fields

    def add(self, data: Any) -> None:
        if self.effect.is_open and data:
            self._body += data
            if len(self._body) > LARGEST_RESULT:
                self.effect.give_up()

    def end(self, is_whole: bool = True) -> None:
        if not self.effect.is_open:
            return
        body, self._body = bytes(self._body), bytearray()
        with suppress(Exception):  # The agent's own library fails on the same bytes.
            body = self._decode(body) if self._decode and body else body
            self._decode = None
        if self._decode:
            self.effect.give_up()
        cut = {} if is_whole else {"is_cut": True}
        self.effect.ended(self._result | {"body": body} | cut, is_late=self._is_late)

    def _leave(self, is_last: bool) -> None:
        self._is_late = True
        if is_last:
            self.end(is_whole=False)


def gunzipped(body: bytes) -> bytes:
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, LARGEST_RESULT + 1)


def as_on_the_wire(served: Served) -> bytes:
    """One that was cut short claims a byte more than it has, so that reading on fails."""
    result = served.result
    body, headers = result["body"], dict(result["headers"])
    if result.get("was_gzipped"):
        packer = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)
        body, headers["content-encoding"] = packer.compress(body) + packer.flush(), "gzip"
    headers |= {"content-length": len(body) + result.get("is_cut", 0), "connection": "close"}
    lines = [f"HTTP/1.1 {result['status']} {result['reason']}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace") + bytes(body)
