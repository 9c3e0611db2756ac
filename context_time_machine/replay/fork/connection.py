"""The way to a model for direct forks and experiments, through the openai or anthropic SDK."""

import inspect
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import model_in_url, path_and_query, with_model_in_url
from context_time_machine.providers.family import Endpoint, read_error
from context_time_machine.providers.replies import read_body
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.guards import LOOPBACK, address_of
from context_time_machine.recorder.transports.httpx_adapter import send_through
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.records.store.origin import trusts_target
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.launch.restart import require_trust
from context_time_machine.replay.live.destination import (
    NO_KEY,
    Destination,
    base_url_of,
    is_official,
    usual_base_url,
    vendor_of,
)
from context_time_machine.replay.metering.handler import MeteredHandler
from context_time_machine.replay.metering.meter import Meter

_KEPT_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
# Making a client changes the environment for a moment.
_OPENING = threading.Lock()
_TOO_LARGE = re.compile(r"request (?:is )?too large", re.IGNORECASE)


class ReplyFailed(Exception):
    """The server answered 200, and then gave an error or nothing."""


@dataclass(frozen=True)
class Target:
    api: str
    base_url: str
    query: dict[str, str]
    headers: dict[str, str]
    key_variable: str | None
    is_stand_in: bool = False


STAND_IN = Target("chat", "loopback", {}, {}, None, is_stand_in=True)


def choose_target(
    recorded: Json, api: str, model: str | None, own: Destination, confirm: Confirm | None
) -> Target:
    """`recorded` is the step's request event. `model` is given only if it has been edited."""
    url = (model and with_model_in_url(recorded["url"], model)) or recorded["url"]
    # None for Bedrock and Vertex, whose requests only their own clients can sign.
    recorded_base = base_url_of(url) if vendor_of(api) == vendor_of(recorded["api"]) else None
    base_url = own.base_url or recorded_base or usual_base_url(api)
    if MASK.search(base_url):
        raise BadInput("the step's URL is masked in the record; give it with --base-url")
    if api == "anthropic":
        base_url = base_url.rstrip("/").removesuffix("/v1")
    is_recorded_server = recorded_base is not None and address_of(base_url) == address_of(url)
    usual = own.key_variable(api, base_url)
    variable = own.api_key_env or (recorded.get("key_env") if is_recorded_server else None) or usual
    if is_recorded_server and not trusts_target(recorded):
        if own.base_url or base_url.rstrip("/") == usual_base_url(api).rstrip("/"):
            variable = usual
        else:
            key = f"the key in {variable}" if variable else "no key"
            require_trust(
                f"send the conversation and {key} to {base_url}", confirm, "your own --base-url URL"
            )
    headers = {name: value for name, value in recorded.get("headers", {}).items() if name in _KEPT_HEADERS}
    return Target(
        api,
        base_url,
        dict(parse_qsl(path_and_query(url)[1]))
        if base_url == recorded_base and api == recorded["api"]
        else {},
        (headers if api == recorded["api"] and recorded_base else {}) | own.headers,
        _available(variable, base_url),
    )


def _available(variable: str | None, base_url: str) -> str | None:
    if (
        variable == "ANTHROPIC_API_KEY"
        and not os.environ.get(variable)
        and os.environ.get("ANTHROPIC_AUTH_TOKEN")
    ):
        return "ANTHROPIC_AUTH_TOKEN"
    if variable and os.environ.get(variable):
        return variable
    if (variable and urlsplit(base_url).hostname not in LOOPBACK) or is_official(base_url):
        wanted = f"set {variable}, or " if variable else ""
        raise BadInput(f"there is no key for {base_url}; {wanted}name its variable with --api-key-env")
    return None


class Connection:
    """Threads may share one. With a `meter` of its own, each request passes that and is sent only once."""

    def __init__(self, target: Target, meter: Meter | None = None) -> None:
        self._target = target
        self._open = ExitStack()
        with _OPENING:
            client = stand_in.connected() if target.is_stand_in else _client_for(target)
            self._client: Any = self._open.enter_context(client)
        self._options = {"max_retries": 0} if meter else {}
        http: Any = self._client._client
        http.event_hooks["response"].append(_forbid_a_hopeless_retry)
        if meter:
            send_through(http, MeteredHandler(meter, endpoint=Endpoint(target.api, generates=True)))
        self._takes_bytes = "content" in inspect.signature(self._client.post).parameters

    def send(self, request: Json) -> Json:
        """Raises the SDK's errors, and ReplyFailed."""
        api, headers = self._target.api, self._target.headers
        headers = headers | FAMILIES[api].headers_for(request, headers)
        path = FAMILIES[api].path_for(request)
        options = {"headers": headers, **self._options}
        # The SDK's own encoding takes three times the request's size, in each thread.
        given = {"content": jsonio.dumps(request)} if self._takes_bytes else {"body": request}
        body = self._client.post(path, cast_to=bytes, options=options, **given)
        reply = as_dict(read_body(FAMILIES[api], body))
        if failure := read_error(reply) or (not reply and "the reply is not JSON"):
            raise ReplyFailed(failure)
        return reply

    def close(self) -> None:
        self._open.close()


def never_fits(status: int | None, message: str) -> bool:
    """OpenAI's 429 for one request that exceeds a whole minute's allowance. No wait mends it."""
    return status == 429 and bool(_TOO_LARGE.search(message))


def _forbid_a_hopeless_retry(response: Any) -> None:
    """The SDKs try every 429 again, unless this header says not to."""
    if response.status_code == 429:
        response.read()
        if never_fits(response.status_code, response.text):
            response.headers["x-should-retry"] = "false"


def _client_for(target: Target) -> Any:
    key = os.environ[target.key_variable] if target.key_variable else NO_KEY
    options: Json = {"base_url": target.base_url, "default_query": target.query}
    with _without_vendor_settings(target):
        if target.api == "anthropic":
            import anthropic

            options["auth_token" if target.key_variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"] = key
            return anthropic.Anthropic(**options)
        import openai

        is_azure = "api-version" in target.query or model_in_url(f"{target.base_url}/")
        return openai.OpenAI(api_key=key, default_headers={"api-key": key} if is_azure else {}, **options)


@contextmanager
def _without_vendor_settings(target: Target) -> Iterator[None]:
    """An SDK adds tokens and headers from the environment, which are meant for the usual server alone."""
    is_usual = address_of(target.base_url) == address_of(usual_base_url(target.api))
    prefix = f"{vendor_of(target.api)}_"
    hidden = {
        name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefix) and not is_usual
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
