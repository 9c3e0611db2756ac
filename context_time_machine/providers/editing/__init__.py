"""Take a request apart into the messages that `show` numbers, change them, and put it together again."""

from context_time_machine.providers.editing.anthropic import AnthropicEditor
from context_time_machine.providers.editing.chat import ChatEditor
from context_time_machine.providers.editing.dialect import RequestEditor
from context_time_machine.providers.editing.responses import ResponsesEditor

DIALECTS: dict[str, RequestEditor] = {
    dialect.family.name: dialect for dialect in (ChatEditor(), ResponsesEditor(), AnthropicEditor())
}
