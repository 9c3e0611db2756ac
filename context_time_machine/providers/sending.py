"""Send a request with none of the agent's code, through a vendor's SDK or as plain HTTP."""

import inspect
import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json

NO_KEY = "none"

_TIMEOUT_SECONDS = 600
_TOO_LARGE = re.compile(r"request (?:is )?too large", re.IGNORECASE)
# What an SDK says about itself and the body.
_PLAIN_HEADER = re.compile(r"accept$|content-type$|user-agent$|x-stainless-", re.IGNORECASE)


@dataclass(frozen=True)
class ModelServer:
    base_url: str
    query: dict[str, str]
    key_variable: str | None
    # Whether the vendor's settings in the environment are meant for it.
    is_usual: bool

    @property
    def key(self) -> str:
        return os.environ[self.key_variable] if self.key_variable else NO_KEY


class Sender(ABC):
    """Threads may share one. An error that the server answered with has its `response`."""

    # The httpx client underneath, which a meter wraps.
    http: Any

    @abstractmethod
    def post(
        self, path: str, request: Json, headers: dict[str, str], *, may_retry: bool
    ) -> tuple[str, bytes]:
        """The reply's content type and body."""

    def close(self) -> None:
        self.http.close()


class PlainSender(Sender):
    """For a vendor with no SDK here. It never retries."""

    def __init__(self, server: ModelServer, credentials: dict[str, str]) -> None:
        import httpx2

        headers = {"content-type": "application/json"} | credentials
        self.http = httpx2.Client(
            base_url=server.base_url, params=server.query, headers=headers, timeout=_TIMEOUT_SECONDS
        )

    def post(
        self, path: str, request: Json, headers: dict[str, str], *, may_retry: bool
    ) -> tuple[str, bytes]:
        response = self.http.post(path, content=jsonio.dumps(request), headers=headers).raise_for_status()
        return response.headers.get("content-type", ""), response.content


class SdkSender(Sender):
    """For the openai and anthropic SDKs, which are built alike. `headers` override the SDK's own."""

    def __init__(self, client: Any, headers: Json) -> None:
        self._client, self._headers = client, headers
        self.http = client._client
        self.http.event_hooks["response"].append(_forbid_a_hopeless_retry)
        self._takes_bytes = "content" in inspect.signature(client.post).parameters

    def post(
        self, path: str, request: Json, headers: dict[str, str], *, may_retry: bool
    ) -> tuple[str, bytes]:
        given = {name.lower() for name in headers}
        own = {name: value for name, value in self._headers.items() if name.lower() not in given}
        options = {"headers": own | headers, **({} if may_retry else {"max_retries": 0})}
        # The SDK's own encoding takes three times the request's size, in each thread.
        body = {"content": jsonio.dumps(request)} if self._takes_bytes else {"body": request}
        return "", self._client.post(path, cast_to=bytes, options=options, **body)


def only_with(credentials: Json, client: Any, omit: object, *kept: str) -> Json:
    """An SDK adds tokens and headers from the environment, which are meant for the usual server alone."""
    added = (name for name in client.default_headers if not _PLAIN_HEADER.match(name))
    # The credentials come last, since the SDK applies these in order and ignores case.
    return {name: omit for name in added if name not in (*kept, *credentials)} | credentials


def never_fits(status: int | None, message: str) -> bool:
    """OpenAI's 429 for one request that exceeds a whole minute's allowance. No wait mends it."""
    return status == 429 and bool(_TOO_LARGE.search(message))


def _forbid_a_hopeless_retry(response: Any) -> None:
    """The SDKs try every 429 again, unless this header says not to."""
    if response.status_code == 429:
        response.read()
        if never_fits(response.status_code, response.text):
            response.headers["x-should-retry"] = "false"
