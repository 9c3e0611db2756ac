"""Where a fork's live calls go, and with which key. One server's key never goes to another."""

import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.records.store.origin import trusts_target

NO_KEY = "none"

_ENDPOINT = re.compile(r"(?:/chat/completions|/completions|/responses|(?:/v1)?/messages)/?$")
_OFFICIAL = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}


def vendor_of(api: str) -> str:
    return "ANTHROPIC" if api == "anthropic" else "OPENAI"


def usual_base_url(api: str) -> str:
    """Where the SDK would send a request now."""
    return os.environ.get(f"{vendor_of(api)}_BASE_URL") or _OFFICIAL[vendor_of(api)]


def is_official(url: str) -> bool:
    return address_of(url) in map(address_of, _OFFICIAL.values())


def base_url_of(url: str) -> str | None:
    """None for a cloud whose URLs do not end as its API family's do."""
    bare = url.partition("?")[0]
    return _ENDPOINT.sub("", bare) if _ENDPOINT.search(bare) else None


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)


def without_credentials(url: str) -> str:
    bare, _, query = url.partition("?")
    kept = [each for each in query.split("&") if each and not names_a_credential(each.partition("=")[0])]
    return f"{bare}?{'&'.join(kept)}" if kept else bare


def rebased(url: str, base_url: str) -> str:
    """A provider's URL at another server."""
    bare = url.partition("?")[0]
    endpoint = _ENDPOINT.search(bare)
    tail = endpoint[0] if endpoint else re.sub(r"^.*/v1(?=/)", "", urlsplit(bare).path)
    base = base_url.rstrip("/")
    # Anthropic's base URL leaves out the version that OpenAI's has.
    if "/messages" in tail:
        base, tail = base.removesuffix("/v1"), "/v1" + tail.removeprefix("/v1")
    return base + tail + url[len(bare) :]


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
            raise BadInput("the key's variable is not set; give --api-key-env its name, not its value")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
                raise BadInput(f"the header {name!r} has a character that HTTP does not allow")

    def as_before(self, request: Json) -> "Destination":
        """For a fork of a fork whose agent was sent to another server. `request` is its step's event."""
        base_url = base_url_of(request["url"])
        if base_url is None or not trusts_target(request):
            raise BadInput(f"the parent sent this agent's calls to {request['url']}; give --base-url again")
        destination = replace(self, base_url=base_url, api_key_env=self.api_key_env or request.get("key_env"))
        destination.check()
        return destination

    def key_variable(self, api: str, url: str) -> str | None:
        """The variable whose key the user has meant for this server, if any."""
        if self.api_key_env:
            return self.api_key_env
        return f"{vendor_of(api)}_API_KEY" if address_of(url) == address_of(usual_base_url(api)) else None
