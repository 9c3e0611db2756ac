"""Anthropic's server, its credentials, and sending through its SDK."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from context_time_machine.common.jsonio import Json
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
        import anthropic

        from context_time_machine.providers.sending import SdkSender, only_with

        is_token = server.key_variable == "ANTHROPIC_AUTH_TOKEN"
        credential: Json = {"auth_token" if is_token else "api_key": server.key}
        client = anthropic.Anthropic(base_url=server.base_url, default_query=server.query, **credential)
        if server.is_usual:
            return SdkSender(client, {})
        # Older versions of the SDK take the other kind of credential from the environment.
        client.api_key, client.auth_token = credential.get("api_key"), credential.get("auth_token")
        return SdkSender(
            client, only_with(client.auth_headers, client, anthropic.Omit(), "anthropic-version")
        )
