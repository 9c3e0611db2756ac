"""Sending through the anthropic SDK."""

import anthropic

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.sending import ModelServer, SdkSender, only_with


def open_sender(server: ModelServer) -> SdkSender:
    is_token = server.key_variable == "ANTHROPIC_AUTH_TOKEN"
    credential: Json = {"auth_token" if is_token else "api_key": server.key}
    client = anthropic.Anthropic(base_url=server.base_url, default_query=server.query, **credential)
    if server.is_usual:
        return SdkSender(client, {})
    # Older versions of the SDK take the other kind of credential from the environment.
    client.api_key, client.auth_token = credential.get("api_key"), credential.get("auth_token")
    return SdkSender(client, only_with(client.auth_headers, client, anthropic.Omit(), "anthropic-version"))
