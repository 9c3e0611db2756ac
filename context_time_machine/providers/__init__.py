"""The API families. Each is one folder, and one line here."""

from context_time_machine.providers.anthropic.family import AnthropicMessages
from context_time_machine.providers.chat.family import OpenAIChat
from context_time_machine.providers.family import Registry
from context_time_machine.providers.responses.family import OpenAIResponses

FAMILIES = Registry()
FAMILIES.add(OpenAIChat())
FAMILIES.add(OpenAIResponses())
FAMILIES.add(AnthropicMessages())
