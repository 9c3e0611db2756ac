"""OpenAI, the vendor of both Chat Completions and Responses."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from context_time_machine.providers.openai.models import longest_reply
from context_time_machine.providers.vendor import Vendor

if TYPE_CHECKING:
    from context_time_machine.providers.sending import ModelServer, Sender

# Azure's.
DEPLOYMENT_IN_PATH = r"/deployments/([^/]+)/"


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
        return longest_reply(model)

    def sender(self, server: "ModelServer") -> "Sender":
        from context_time_machine.providers.openai.sending import open_sender

        return open_sender(server)


OPENAI = OpenAIVendor()
