"""Take a request apart into the messages that `show` numbers, change them, and put it together again."""

from context_time_machine.providers.editing.anthropic import AnthropicDialect
from context_time_machine.providers.editing.chat import ChatDialect
from context_time_machine.providers.editing.dialect import Dialect
from context_time_machine.providers.editing.responses import ResponsesDialect

DIALECTS: dict[str, Dialect] = {
    dialect.family.name: dialect for dialect in (ChatDialect(), ResponsesDialect(), AnthropicDialect())
}
