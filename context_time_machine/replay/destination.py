"""Where a fork's live calls go, and with which key. One server's key never goes to another."""

import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from context_time_machine.common.errors import BadInput
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import base_url_of
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.records.format.event_types import RequestEvent
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.records.store.origin import trusts_target


def is_official(url: str) -> bool:
    return any(address_of(url) == address_of(vendor.official_url) for vendor in FAMILIES.vendors)


def is_usual(api: str, url: str) -> bool:
    """Whether it is the server that the vendor's settings in the environment are meant for."""
    return address_of(url) == address_of(FAMILIES[api].vendor.usual_base_url())


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)


def without_credentials(url: str) -> str:
    bare, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair and not names_a_credential(pair.partition("=")[0])]
    return f"{bare}?{'&'.join(kept)}" if kept else bare


@dataclass(frozen=True)
class Destination:
    """What the user gave in place of the record's, or of the agent's, own."""

    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def check(self) -> None:
        try:
            parts = urlsplit(self.base_url or "http://host")
            is_url = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise BadInput(f"{self.base_url!r} is not a base URL; write one such as http://localhost:8080/v1")
        if self.api_key_env is not None and not os.environ.get(self.api_key_env):
            # The value is not repeated, in case it is the key itself.
            raise BadInput(
                "the key's variable is not set", hint="give --api-key-env NAME its name, not its value"
            )
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
                raise BadInput(f"the header {name!r} has a character that HTTP does not allow")

    def as_before(self, request: RequestEvent) -> "Destination":
        """For a fork of a fork whose agent was sent to another server."""
        base_url = base_url_of(request.url)
        if base_url is None or not trusts_target(request):
            raise BadInput(
                f"the parent sent this agent's calls to {request.url}", hint="give --base-url URL again"
            )
        destination = replace(self, base_url=base_url, api_key_env=self.api_key_env or request.key_env)
        destination.check()
        return destination

    def key_variable(self, api: str, url: str) -> str | None:
        """The variable whose key the user has meant for this server, if any."""
        if self.api_key_env:
            return self.api_key_env
        return next(iter(FAMILIES[api].vendor.key_variables), None) if is_usual(api, url) else None
