"""Sending through the openai SDK."""

import openai

from context_time_machine.providers.sending import ModelServer, SdkSender, only_with


def open_sender(server: ModelServer) -> SdkSender:
    client = openai.OpenAI(api_key=server.key, base_url=server.base_url, default_query=server.query)
    is_azure = "api-version" in server.query or "/deployments/" in server.base_url
    credentials = {"api-key": server.key} if is_azure else {}
    if server.is_usual:
        return SdkSender(client, credentials)
    credentials["Authorization"] = f"Bearer {server.key}"
    return SdkSender(client, only_with(credentials, client, openai.Omit()))
