"""Who may ask. Records hold private text, and other users and any web page can reach loopback."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from context_time_machine.web.responses import error_response, page_response, wants_page

_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
_NO_TOKEN = "this needs the token that `timemachine serve` printed; send it as `Authorization: Bearer TOKEN`"


@dataclass(frozen=True, kw_only=True)
class Access:
    token: str = field(repr=False)
    is_loopback: bool
    # The names that this server answers to, besides its addresses.
    names: frozenset[str]
    max_upload_mb: int

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        offered = given.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return hmac.compare_digest(offered.encode(errors="replace"), self.token.encode())

    def answers_to(self, host: str) -> bool:
        """A page that points its own name at this machine still sends that name."""
        try:
            parts = urlsplit(f"//{host}")
            name = (parts.hostname or "").removesuffix(".")
            if parts.netloc != host or parts.username is not None:
                return False
            return name in self.names or ipaddress.ip_address(name).is_loopback or not self.is_loopback
        except ValueError:
            return False


class RequestGuard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._too_large = (
            f"the request is over {access.max_upload_mb:,} MB; raise --max-upload, or use `timemachine load`"
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, self._limited(receive), send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers, access = request.headers, self._access
        host, origin = headers.get("host", ""), headers.get("origin")
        is_the_page = request.scope["path"] == "/" and request.method == "GET"
        if not access.answers_to(host):
            return error_response(
                403, f"the Host {host!r} is not this server's; use localhost, or --allow-host"
            )
        if origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
            return error_response(
                403, f"the Origin {origin!r} is another site, which may not use this server"
            )
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_the_page:
            return error_response(403, "the request comes from another site, which may not use this server")
        if not access.has_token(request):
            # The page holds no data, and is where a person can give the token.
            return (
                page_response(401) if is_the_page and wants_page(request) else error_response(401, _NO_TOKEN)
            )
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > access.max_upload_mb * 1e6:
            return error_response(413, self._too_large)
        return None

    def _limited(self, receive: Receive) -> Callable[[], Awaitable[Message]]:
        """For a body that does not say how long it is."""
        size = 0

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self._access.max_upload_mb * 1e6:
                raise HTTPException(413, self._too_large)
            return message

        return counting
