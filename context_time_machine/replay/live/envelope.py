"""A live request's URL and headers, and the request that is made of them."""

import os
from typing import Any
from urllib.parse import unquote_to_bytes

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.core.credentials import KEY_HEADERS
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.replay.live.destination import NO_KEY, Destination, rebased, without_credentials
from context_time_machine.replay.player.matching.asks import Outgoing
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, explain_masks


class Envelope:
    def __init__(self, outgoing: Outgoing) -> None:
        self._outgoing = outgoing
        self.url = outgoing.url
        self.body = outgoing.body
        self._headers = dict(outgoing.request.headers.raw)

    def set_header(self, name: str, value: str) -> None:
        """An empty value removes it."""
        for old in [old for old in self._headers if old.lower() == name.lower().encode()]:
            del self._headers[old]
        if value:
            self._headers[name.encode()] = value.encode("latin-1")

    def redirect(self, destination: Destination, api: str) -> None:
        before = address_of(self.url)
        self.url = rebased(self.url, destination.base_url) if destination.base_url else self.url
        has_moved = address_of(self.url) != before
        key = os.environ.get(destination.key_variable(api, self.url) or "") or NO_KEY
        for name in [name.decode("latin-1") for name in self._headers]:
            if name.lower() in KEY_HEADERS and (has_moved or destination.api_key_env):
                self.set_header(name, f"Bearer {key}" if name.lower() == "authorization" else key)
            elif has_moved and names_a_credential(name):
                self.set_header(name, "")
        if has_moved:
            self.url = without_credentials(self.url)
            self.set_header("Host", self._outgoing.library.URL(self.url).netloc.decode())
        for name, value in destination.headers.items():
            self.set_header(name, value)

    def sealed(self, known_secrets: KnownSecrets, allow_masks: bool) -> Any:
        """The request to send, with secrets in place of masks: the agent's own, if nothing has changed."""
        outgoing, request = self._outgoing, self._outgoing.request
        body = self.body and known_secrets.reveal_json(self.body)
        self._headers = {name: known_secrets.reveal_json(value) for name, value in self._headers.items()}
        masks = known_secrets.masks_in(
            b" ".join([body or b"", unquote_to_bytes(self.url), *self._headers.values()])
        )
        if masks and not allow_masks:
            raise BadInput(explain_masks(masks, "the model" if outgoing.endpoint else address_of(self.url)))
        if (self.url, body, self._headers) == (outgoing.url, outgoing.body, dict(request.headers.raw)):
            return request
        if outgoing.headers.get(b"authorization", b"").startswith(b"AWS4"):
            raise BadInput(
                "AWS has signed this request, so a fork cannot change it; pass --direct --provider"
            )
        for name in () if body is None else ("content-length", "content-encoding", "transfer-encoding"):
            self.set_header(name, "")
        content = {"stream": request.stream} if body is None else {"content": body}
        return outgoing.library.Request(
            request.method, self.url, headers=self._headers, extensions=request.extensions, **content
        )
