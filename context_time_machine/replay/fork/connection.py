"""The way to a model for direct forks and experiments: which server, with which key."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import (
    base_url_of,
    framing_of,
    path_and_query,
    with_model_in_url,
)
from context_time_machine.providers.family import Endpoint, read_error
from context_time_machine.providers.replies import read_body
from context_time_machine.providers.sending import ModelServer, SdkSender, Sender
from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.vendor import Vendor
from context_time_machine.recorder.core.guards import LOOPBACK, address_of
from context_time_machine.recorder.transports.httpx_adapter import send_through
from context_time_machine.records.format.event_types import RequestEvent
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.records.store.origin import trusts_target
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.destination import Destination, is_official, is_usual
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.launch.restart import require_trust
from context_time_machine.replay.metering.handler import MeteredHandler
from context_time_machine.replay.metering.meter import Meter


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
    recorded: RequestEvent, api: str, model: str | None, own: Destination, confirm: Confirm | None
) -> Target:
    """`model` is given only if it has been edited."""
    url = (model and with_model_in_url(recorded.url, model)) or recorded.url
    vendor = FAMILIES[api].vendor
    # None for Bedrock and Vertex, whose requests only their own clients can sign.
    recorded_base = base_url_of(url) if vendor is FAMILIES[recorded.api].vendor else None
    base_url = vendor.base_url(own.base_url or recorded_base or vendor.usual_base_url())
    if MASK.search(base_url):
        raise BadInput("the step's URL is masked in the record", hint="give it with --base-url URL")
    is_recorded_server = recorded_base is not None and address_of(base_url) == address_of(url)
    usual = own.key_variable(api, base_url)
    variable = own.api_key_env or (recorded.key_env if is_recorded_server else None) or usual
    if is_recorded_server and not trusts_target(recorded):
        if own.base_url or base_url.rstrip("/") == vendor.usual_base_url().rstrip("/"):
            variable = usual
        else:
            key = f"the key in {variable}" if variable else "no key"
            require_trust(
                f"send the conversation and {key} to {base_url}", confirm, "your own --base-url URL"
            )
    query, headers = dict[str, str](), dict[str, str]()
    if api == recorded.api and recorded_base:
        headers = {
            name: text for name, text in (recorded.headers or {}).items() if name in vendor.kept_headers
        }
        query = dict(parse_qsl(path_and_query(url)[1])) if base_url == recorded_base else {}
    return Target(api, base_url, query, headers | own.headers, _available(variable, vendor, base_url))


def _available(variable: str | None, vendor: Vendor, base_url: str) -> str | None:
    is_the_usual_key = variable in vendor.key_variables[:1]
    for name in vendor.key_variables if is_the_usual_key else [variable or ""]:
        if os.environ.get(name):
            return name
    if (variable and urlsplit(base_url).hostname not in LOOPBACK) or is_official(base_url):
        unset = f", since {variable} is not set" if variable else ""
        raise BadInput(
            f"there is no key for {base_url}{unset}", hint="name its variable with --api-key-env NAME"
        )
    return None


class Connection:
    """Threads may share one. With a `meter` of its own, each request passes that and is sent only once."""

    def __init__(self, target: Target, meter: Meter | None = None) -> None:
        self._family, self._headers = FAMILIES[target.api], target.headers
        self._may_retry = meter is None
        self._open = ExitStack()
        self._sender: Sender
        if target.is_stand_in:
            self._sender = SdkSender(self._open.enter_context(stand_in.connected()), {})
        else:
            usual = is_usual(target.api, target.base_url)
            server = ModelServer(target.base_url, target.query, target.key_variable, usual)
            self._sender = self._open.enter_context(closing(self._family.vendor.sender(server)))
        if meter:
            endpoint = Endpoint(target.api, generates=True)
            send_through(self._sender.http, MeteredHandler(meter, endpoint=endpoint))

    def send(self, request: Json) -> Json:
        """Raises the sender's errors, and ReplyFailed."""
        family = self._family
        headers = self._headers | family.headers_for(request, self._headers)
        content_type, body = self._sender.post(
            family.path_for(request), request, headers, may_retry=self._may_retry
        )
        if framing := framing_of(content_type, family.name):
            body = framing.decoder()(body)
        reply = as_dict(read_body(family, body))
        if failure := read_error(reply) or (not reply and "the reply is not JSON"):
            raise ReplyFailed(failure)
        return reply

    def close(self) -> None:
        self._open.close()
