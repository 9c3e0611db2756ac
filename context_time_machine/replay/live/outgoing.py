"""A fork's live request on its way out: its URL, key and secrets, and the handlers that it passes."""

import os
from functools import partial
from urllib.parse import unquote_to_bytes

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import replace_folder
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import is_signed, rebased, text_headers, with_model_in_url
from context_time_machine.providers.sending import NO_KEY
from context_time_machine.recorder.core.credentials import is_key_header
from context_time_machine.recorder.core.guards import address_of, live_guard, was_served
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.http.exchange import UNFORKED, Forked
from context_time_machine.recorder.http.handlers import RecordingHandler
from context_time_machine.recorder.http.messages import Handler, HttpRequest, HttpResponse
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.replay.destination import Destination, without_credentials
from context_time_machine.replay.metering.account import Step
from context_time_machine.replay.metering.handler import MeteredHandler
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error


class OutgoingRequest:
    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self.url = request.url
        self.body = request.body
        self._headers = list(request.raw_headers)

    def set_header(self, name: str, value: str) -> None:
        """An empty value removes it."""
        self._headers = [header for header in self._headers if header[0].lower() != name.lower().encode()]
        if value:
            self._headers.append((name.encode(), value.encode("latin-1")))

    def set_body(self, body: Json, api: str) -> None:
        self.body = jsonio.dumps(body)
        headers = text_headers(self._request.headers)
        for name, value in FAMILIES[api].headers_for(body, headers).items():
            self.set_header(name, value)

    def set_model(self, model: str) -> None:
        """Some clouds have it in the URL."""
        self.url = with_model_in_url(self.url, model) or self.url

    def move_folder(self, real: str, copy: str) -> None:
        """A model that was shown the real folder would send the tools there."""
        spelled = (jsonio.dumps(folder)[1:-1].decode("latin-1") for folder in (real, copy))
        self.body = self.body and replace_folder(self.body.decode("latin-1"), *spelled).encode("latin-1")

    def redirect(self, destination: Destination, api: str) -> None:
        before = address_of(self.url)
        self.url = rebased(self.url, destination.base_url) if destination.base_url else self.url
        has_moved = address_of(self.url) != before
        key = os.environ.get(destination.key_variable(api, self.url) or "") or NO_KEY
        for name in [name.decode("latin-1") for name, _ in self._headers]:
            if is_key_header(name) and (has_moved or destination.api_key_env):
                self.set_header(name, f"Bearer {key}" if name.lower() == "authorization" else key)
            elif has_moved and names_a_credential(name):
                self.set_header(name, "")
        if has_moved:
            self.url = without_credentials(self.url)
            self.set_header("Host", "")
        for name, value in destination.headers.items():
            self.set_header(name, value)

    def sealed(self, known_secrets: KnownSecrets, allow_masks: bool) -> HttpRequest:
        """The request to send, with secrets in place of masks: the agent's own, if nothing has changed."""
        request = self._request
        body = self.body and known_secrets.reveal_json(self.body)
        headers = [(name, known_secrets.reveal_json(value)) for name, value in self._headers]
        masks = known_secrets.masks_in(
            b" ".join([body or b"", unquote_to_bytes(self.url), *(value for _, value in headers)])
        )
        if masks and not allow_masks:
            raise masked_value_error(masks, "the model" if request.endpoint else address_of(self.url))
        if (self.url, body, sorted(headers)) == (request.url, request.body, sorted(request.raw_headers)):
            return request
        if is_signed(request.headers):
            raise BadInput(
                "AWS has signed this request, so a fork cannot change it",
                hint="pass --direct with --provider NAME",
            )
        return request.rewritten(self.url, headers, body)


def go_live(
    request: HttpRequest, meter: Meter, step: Step | None, scope: Scope, forked: Forked = UNFORKED
) -> Route:
    """Past the meter, into the recording of `scope`, and to the server."""
    was_served.set(False)
    # The client's transport may be native code.
    if guard := live_guard():
        guard.allow_native(address_of(request.url))
    return Route(MeteredHandler(meter, step, partial(RecordingHandler, scope, forked)), request)


class OwnAnswer(Handler):
    """Stands in for the server."""

    def __init__(self, answer: Json) -> None:
        self._body = jsonio.dumps(answer)

    def send(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(200, [(b"Content-Type", b"application/json")], self._body)

    async def asend(self, request: HttpRequest) -> HttpResponse:
        return self.send(request)
