"""Anthropic's server and credentials."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from context_time_machine.providers.vendor import Vendor

if TYPE_CHECKING:
    from context_time_machine.providers.sending import ModelServer, Sender


class AnthropicVendor(Vendor):
    name, title = "anthropic", "Anthropic"
    official_url = "https://api.anthropic.com"
    base_url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    own_models = "claude"
    user_agent = b"Anthropic"
    retry_header = b"x-stainless-retry-count"
    sdk_error = ("anthropic", "AnthropicError")
    key_headers = ("authorization", "x-api-key")
    kept_headers = ("anthropic-version", "anthropic-beta")

    def base_url(self, given: str) -> str:
        """It leaves out the version that OpenAI's has."""
        return given.rstrip("/").removesuffix("/v1")

    def is_sdk_request(self, headers: Mapping[bytes, bytes]) -> bool:
        return b"anthropic-version" in headers or super().is_sdk_request(headers)

    def sender(self, server: "ModelServer") -> "Sender":
        from context_time_machine.providers.anthropic.sending import open_sender

        return open_sender(server)
