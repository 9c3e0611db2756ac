"""What the agent asks for, a request or a tool, in the form in which it is compared with the record."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.records.masking.redaction import TAG, Redactor
from context_time_machine.records.values.decoder import decode_value, short_type
from context_time_machine.records.values.encoder import encode_value

_BASE_PATH = re.compile(r"^.*/v\d+[a-z\d]*(?=/)")
_VERTEX_PLACE = re.compile(r"/projects/[^/]+/locations/[^/]+(?=/)")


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
