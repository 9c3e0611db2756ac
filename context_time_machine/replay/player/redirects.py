"""Know the request with which a client follows a provider's redirect, and send it where the server meant."""

from typing import NamedTuple

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.providers.family import Endpoint
from context_time_machine.recorder.core.credentials import is_key_header
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.recorder.http.messages import HttpRequest, HttpResponse, RawHeaders, unframed
from context_time_machine.records.masking.credential_fields import names_a_credential


class _Redirect(NamedTuple):
    endpoint: Endpoint
    # If a fork had changed the call's server or key: where it goes on, and the headers that may go there.
    url: str | None = None
    headers: RawHeaders | None = None


class Redirects:
    """The client knows nothing of a fork's `Destination`, and follows a redirect with the agent's own key."""

    def __init__(self) -> None:
        # By the caller, and the URL that its client will ask for.
        self._pending: BoundedDict[tuple[int, str], _Redirect] = BoundedDict(4096)

    def note(self, asked: HttpRequest, sent: HttpRequest, response: HttpResponse) -> None:
        """`asked` is the client's own request."""
        if sent.endpoint is None or (expected := response.redirects_to(asked)) is None:
            return
        redirect, server = _Redirect(sent.endpoint), address_of(sent.url)
        if (server, _credentials(sent)) != (address_of(asked.url), _credentials(asked)):
            url = response.redirects_to(sent) or expected
            headers = [header for header in unframed(sent.raw_headers) if header[0].lower() != b"host"]
            redirect = _Redirect(sent.endpoint, url, headers if address_of(url) == server else None)
        self._pending.put((asked.caller.id, expected), redirect)

    def follow(self, request: HttpRequest) -> HttpRequest:
        """The request to route, which is the client's own unless it continues a call that was moved."""
        if (redirect := self._pending.pop((request.caller.id, request.url), None)) is None:
            return request
        request.follow_redirect(redirect.endpoint)
        if redirect.url is None:
            return request
        given = redirect.headers or []
        replaced = {b"host", *(name.lower() for name, _ in (*given, *_credentials(request)))}
        kept = [header for header in request.raw_headers if header[0].lower() not in replaced]
        return request.rewritten(redirect.url, [*kept, *given], request.body)


def _credentials(request: HttpRequest) -> RawHeaders:
    headers = ((name.decode("latin-1"), (name.lower(), value)) for name, value in request.raw_headers)
    return sorted(header for name, header in headers if is_key_header(name) or names_a_credential(name))
