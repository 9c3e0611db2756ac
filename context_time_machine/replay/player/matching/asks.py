"""What the agent asks for, a request or a tool, in the form in which it is compared with the record."""

import re
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, unquote

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import (
    Endpoint,
    classify,
    confirm,
    is_sdk_request,
    path_and_query,
)
from context_time_machine.recorder.core.credentials import lower_case
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.capture import RETRY_COUNT, decompressed
from context_time_machine.records.format.reader import parse_body
from context_time_machine.records.masking.redaction import TAG, Redactor
from context_time_machine.records.values.decoder import decode_value, short_type
from context_time_machine.records.values.encoder import encode_value

_BASE_PATH = re.compile(r"^.*/v\d+[a-z\d]*(?=/)")
_VERTEX_PLACE = re.compile(r"/projects/[^/]+/locations/[^/]+(?=/)")


class Outgoing:
    """`request` is an httpx or httpx2 request. `endpoint` is None unless it goes to a provider."""

    def __init__(self, request: Any, library: ModuleType, redirected: dict[str, Endpoint]) -> None:
        self.request = request
        self.library = library
        self.url = str(request.url)
        self.headers = lower_case(request.headers.raw)
        self.from_sdk = is_sdk_request(self.headers)
        self.is_retry = self.headers.get(RETRY_COUNT, b"0") != b"0"
        self._redirect_of = redirected.get(self.url)
        self.is_redirect = self._redirect_of is not None
        self.likely_endpoint = self._redirect_of or classify(request.method, self.url, self.from_sdk)

    @cached_property
    def body(self) -> bytes | None:
        """None for an upload, which stays a stream."""
        content = getattr(self.request, "_content", None)
        return content and decompressed(content, self.headers)

    @cached_property
    def endpoint(self) -> Endpoint | None:
        if self.is_redirect or self.likely_endpoint is None:
            return self.likely_endpoint
        return confirm(self.likely_endpoint, self.body or b"", self.from_sdk)

    @cached_property
    def parsed(self) -> Any:
        return parse_body(self.body or b"")

    @property
    def label(self) -> str:
        return f"{self.request.method} {self.request.url.path}"


@lru_cache(maxsize=256)
def route_of(url: str) -> tuple[str, Json]:
    """A URL's path and parameters. A rerun needs no server, so it may have been given any base URL."""
    path, query = path_and_query(url)
    path = _VERTEX_PLACE.sub("", _BASE_PATH.sub("", unquote(path).rstrip("/")))
    parameters: Json = {}
    for name, value in parse_qsl(query):
        parameters[name] = f"{parameters[name]},{value}" if name in parameters else value
    return path, parameters


class _Verbatim(Redactor):
    def mask_credential(self, value: str) -> str:
        return value


_VERBATIM = _Verbatim(b"")


def comparable_call(call: ToolInvocation) -> Json:
    arguments = {name: comparable_value(value) for name, value in call.arguments.items()}
    return {"owner": call.owner, "arguments": arguments}


def comparable_value(value: Any) -> Any:
    return comparable(encode_value(value, _VERBATIM))


def comparable(encoded: Any) -> Any:
    """An encoded value, less what depends on how it was stored and on how its module was started."""
    if isinstance(encoded, list):
        return [comparable(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    if encoded.get(TAG) == "json":
        return decode_value(encoded)
    plain = {name: comparable(value) for name, value in encoded.items()}
    if TAG in plain and "type" in plain:
        plain["type"] = short_type(plain["type"])
        for incidental in ("bases", "extra"):
            plain.pop(incidental, None)
    return plain
