"""How results and errors are sent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response, StreamingResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from context_time_machine.common import jsonio
from context_time_machine.common.errors import TOO_DEEP, RecordNotFound, TimeMachineError
from context_time_machine.reports.export.page import viewer_page


@dataclass(frozen=True)
class Problem:
    error: str


class PlainRoute(APIRoute):
    """Its result is spelled by the standard library, since pydantic refuses half an emoji."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        def spelled(*arguments: Any, **named: Any) -> Response:
            result = endpoint(*arguments, **named)
            return result if isinstance(result, Response) else json_response(result, self.status_code or 200)

        super().__init__(path, spelled, **options)


def json_response(value: object, status: int = 200) -> Response:
    return Response(jsonio.dumps_strictly(value), status, media_type="application/json")


def long_json_response(value: object) -> Response:
    """Slower than `json_response`, but never whole in memory."""
    return StreamingResponse(jsonio.pieces_strictly(value), media_type="application/json")


def error_response(status: int, message: str) -> Response:
    response = json_response(Problem(message), status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def page_response(status: int = 200) -> Response:
    return HTMLResponse(b"".join(viewer_page()), status, {"vary": "accept"})


def explain_errors(app: FastAPI) -> None:
    for kind in (TimeMachineError, RecursionError, RequestValidationError, HTTPException, OSError):
        app.add_exception_handler(kind, _explained)


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return error_response(400, "; ".join(map(_describe, error.errors()[:3])))
    if isinstance(error, HTTPException):
        route = f"{request.method} {request.url.path}"
        is_unrouted = error.detail in ("Not Found", "Method Not Allowed")
        message = f"there is no route {route}; /openapi.json lists them" if is_unrouted else error.detail
        return error_response(error.status_code, message)
    if isinstance(error, RecursionError):
        return error_response(400, TOO_DEEP)
    if isinstance(error, TimeMachineError):
        return error_response(404 if isinstance(error, RecordNotFound) else 400, error.worded("json"))
    return error_response(500, f"the server could not use its files: {error}")


def _describe(fault: dict[str, Any]) -> str:
    place, *path = fault["loc"]
    if fault["type"] == "json_invalid":
        return f"the body is not JSON: {fault['ctx']['error']}"
    if place == "body" and not path:
        return "the body must be a JSON object, sent with Content-Type: application/json"
    return f"{'.'.join(map(str, path))} in the {place}: {fault['msg'][:1].lower()}{fault['msg'][1:]}"
