"""Codecs for types that the value encoder does not know: the user's own, and a few common ones."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from context_time_machine.records.masking.credential_fields import names_a_credential

T = TypeVar("T")

_FRAMING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class Codec(NamedTuple):
    kind: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_registered: dict[type, Codec] = {}


def register_codec(kind: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]) -> None:
    """Teach the recorder a type that tools return. `encode` gives plain data, and `decode` reverses it."""
    if not isinstance(kind, type) or not callable(encode) or not callable(decode):
        raise TypeError("register_codec() takes a class, then a function to encode it and one to decode it")
    _registered[kind] = Codec(kind, encode, decode)
    codec_for.cache_clear()


def known_codecs() -> list[Codec]:
    """The user's, latest first, then ours for the libraries that are loaded."""
    codecs = list(reversed(_registered.values()))
    for name in ("httpx", "httpx2", "requests"):
        if kind := getattr(sys.modules.get(name), "Response", None):
            codecs.append(Codec(kind, _response_data, _response_builder(name)))
    if kind := getattr(sys.modules.get("pydantic_core"), "ValidationError", None):
        codecs.append(Codec(kind, _validation_data, _validation_error))
    if process := getattr(sys.modules.get("subprocess"), "CompletedProcess", None):
        codecs.append(Codec(process, lambda done: dict(vars(done)), lambda data: process(**data)))
    if send := getattr(sys.modules.get("langgraph.types"), "Send", None):
        codecs.append(Codec(send, _send_data, lambda data: send(**data)))
    return codecs


@lru_cache(maxsize=256)
def codec_for(kind: type) -> Codec | None:
    codecs = known_codecs()
    return next((codec for base in kind.__mro__ for codec in codecs if codec.kind is base), None)


def _response_data(response: Any) -> dict[str, Any]:
    """Without the request's headers and the URL's parameters, which may be credentials."""
    state = vars(response)
    request = state.get("_request") or state.get("request")
    if not isinstance(state.get("_content"), bytes):
        raise ValueError("reading the body would consume it")
    return {
        "method": request and request.method,
        "url": request and str(request.url).partition("?")[0],
        "status": response.status_code,
        "headers": {
            name: value
            for name, value in response.headers.items()
            if name.lower() not in _FRAMING_HEADERS and not names_a_credential(name)
        },
        "content": state["_content"],
    }


def _response_builder(name: str) -> Callable[[Any], Any]:
    def build(data: dict[str, Any]) -> Any:
        library: Any = sys.modules[name]
        request = library.Request(data["method"], data["url"]) if data["method"] else None
        if name != "requests":
            headers = {key.encode(): value.encode() for key, value in data["headers"].items()}
            return library.Response(data["status"], headers=headers, content=data["content"], request=request)
        response = library.Response()
        response.headers.update(data["headers"])
        response.status_code, response.url = data["status"], data["url"]
        response._content, response._content_consumed = data["content"], True
        response.encoding = library.utils.get_encoding_from_headers(response.headers)
        response.request = request and request.prepare()
        return response

    return build


def _send_data(send: Any) -> dict[str, Any]:
    timeout = getattr(send, "timeout", None)
    return {"node": send.node, "arg": send.arg} | ({} if timeout is None else {"timeout": timeout})


def _validation_data(error: Any) -> dict[str, Any]:
    # An error of the user's own type has no page to link to.
    errors = [problem | {"url": "url" in problem} for problem in error.errors()]
    return {"title": error.title, "errors": errors}


def _validation_error(data: dict[str, Any]) -> Any:
    core: Any = sys.modules["pydantic_core"]
    details = [
        problem
        if problem["url"]
        else problem | {"type": core.PydanticCustomError(problem["type"], problem["msg"])}
        for problem in data["errors"]
    ]
    # Some messages are worded one way for Python input and another for JSON.
    options = [
        core.ValidationError.from_exception_data(data["title"], details, mode) for mode in ("python", "json")
    ]
    messages = [problem["msg"] for problem in data["errors"]]
    return next(
        (error for error in options if [problem["msg"] for problem in error.errors()] == messages), options[0]
    )
