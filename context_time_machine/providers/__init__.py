"""The three API families: wire formats to neutral messages, stream assembly and usage."""

from context_time_machine.providers.anthropic import AnthropicMessages
from context_time_machine.providers.chat import OpenAIChat
from context_time_machine.providers.family import Family
from context_time_machine.providers.responses import OpenAIResponses

FAMILIES: dict[str, Family] = {
    family.name: family for family in (OpenAIChat(), OpenAIResponses(), AnthropicMessages())
}
