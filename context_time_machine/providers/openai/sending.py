"""Sending through the openai SDK."""

import re

import openai

from context_time_machine.providers.openai.vendor import DEPLOYMENT_IN_PATH
from context_time_machine.providers.sending import ModelServer, SdkSender, headers_from_environment


def open_sender(server: ModelServer) -> SdkSender:
    client = openai.OpenAI(api_key=server.key, base_url=server.base_url, default_query=server.query)
    is_azure = "api-version" in server.query or re.search(DEPLOYMENT_IN_PATH, f"{server.base_url}/")
    credentials = {"api-key": server.key} if is_azure else {}
    if server.is_usual:
        return SdkSender(client, credentials)
    omitted = dict.fromkeys(headers_from_environment(client), openai.Omit())
    return SdkSender(client, omitted | credentials | {"Authorization": f"Bearer {server.key}"})
