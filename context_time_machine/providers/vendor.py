"""Who serves a family: its usual server, its credentials, and how to send it a request."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from context_time_machine.providers.sending import ModelServer, Sender


class Vendor:
    # As `--provider` spells it, and as a person would.
    name: ClassVar[str]
    title: ClassVar[str]
    official_url: ClassVar[str]
    base_url_variable: ClassVar[str]
    # The first is the usual one. The others are tried if it is not set.
    key_variables: ClassVar[tuple[str, ...]] = ()
    # A pattern for the start of the names of the models that the official server has.
    own_models: ClassVar[str] = "(?!)"
    # What its SDK puts in the user agent.
    user_agent: ClassVar[bytes | None] = None
    # The header in which its SDK counts its retries, and the module and name of that SDK's base exception.
    retry_header: ClassVar[bytes | None] = None
    sdk_error: ClassVar[tuple[str, str] | None] = None
    # In lower case: the headers that may hold its key, and those that choose a version or a feature.
    key_headers: ClassVar[tuple[str, ...]] = ("authorization",)
    kept_headers: ClassVar[tuple[str, ...]] = ()

    def usual_base_url(self) -> str:
        """Where its SDK would send a request now."""
        return os.environ.get(self.base_url_variable) or self.official_url

    def base_url(self, given: str) -> str:
        """As the family's `path` continues it."""
        return given

    def serves(self, model: str) -> bool:
        return bool(re.match(self.own_models, model))

    def hosts(self, url: str) -> bool:
        """Whether its models answer there under their own names."""
        return urlsplit(url).hostname == urlsplit(self.official_url).hostname

    def longest_reply(self, model: str) -> int | None:
        """The highest limit on a reply that it takes, where that is known."""
        return None

    def is_sdk_request(self, headers: Mapping[bytes, bytes]) -> bool:
        """`headers` has lower-case names."""
        return self.user_agent is not None and self.user_agent in headers.get(b"user-agent", b"")

    def sender(self, server: "ModelServer") -> "Sender":
        """Import it here, since nothing is sent from inside the agent."""
        from context_time_machine.providers.sending import PlainSender

        return PlainSender(server, {"authorization": f"Bearer {server.key}"} if server.key_variable else {})
