"""OpenAI, the vendor of both Chat Completions and Responses."""

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from context_time_machine.providers.vendor import Vendor

if TYPE_CHECKING:
    from context_time_machine.providers.sending import ModelServer, Sender

# Azure's.
DEPLOYMENT_IN_PATH = r"/deployments/([^/]+)/"
# By model: OpenAI refuses a limit on the reply above these.
_LONGEST = (
    (r"gpt-4o-2024-05-13|gpt-4-(turbo|\d+-preview)|gpt-3\.5", 4096),
    (r"(chat)?gpt-4o|gpt-5[\d.]*-chat", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"o1-mini", 65_536),
    (r"o[134](-|$)", 100_000),
    (r"gpt-5-pro", 272_000),
    (r"gpt-[56]", 128_000),
)
_OPENAI_REASONER = r"o\d|gpt-[5-9]|codex"


class OpenAIVendor(Vendor):
    name, title = "openai", "OpenAI"
    official_url = "https://api.openai.com/v1"
    base_url_variable = "OPENAI_BASE_URL"
    key_variables = ("OPENAI_API_KEY",)
    own_models = r"gpt|chatgpt|codex|o\d|ft:"
    user_agent = b"OpenAI"
    retry_header = b"x-stainless-retry-count"
    sdk_error = ("openai", "OpenAIError")
    key_headers = ("authorization", "api-key")
    kept_headers = ("openai-beta",)

    def hosts(self, url: str) -> bool:
        return (urlsplit(url).hostname or "").endswith(("api.openai.com", ".openai.azure.com"))

    def longest_reply(self, model: str) -> int | None:
        return next((tokens for name, tokens in _LONGEST if re.match(name, _bare(model))), None)

    def sender(self, server: "ModelServer") -> "Sender":
        import openai

        from context_time_machine.providers.sending import SdkSender, only_with

        client = openai.OpenAI(api_key=server.key, base_url=server.base_url, default_query=server.query)
        is_azure = "api-version" in server.query or "/deployments/" in server.base_url
        credentials = {"api-key": server.key} if is_azure else {}
        if server.is_usual:
            return SdkSender(client, credentials)
        credentials["Authorization"] = f"Bearer {server.key}"
        return SdkSender(client, only_with(credentials, client, openai.Omit()))


OPENAI = OpenAIVendor()


def is_openai_reasoner(model: str) -> bool:
    return bool(re.match(_OPENAI_REASONER, _bare(model)))


def _bare(model: str) -> str:
    return model.lower().rpartition("/")[2].removeprefix("ft:")
