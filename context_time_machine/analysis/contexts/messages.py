"""Messages and tool definitions as a person reads them."""

from functools import cached_property
from typing import Any

from context_time_machine.analysis.tokens.counting import TokenCounter, token_ceiling
from context_time_machine.common.jsonio import Json
from context_time_machine.history.messages import HistoryMessage
from context_time_machine.providers.neutral import NeutralMessage
from context_time_machine.providers.shapes import as_count, as_dict, as_text


class Message(HistoryMessage):
    """One message. Steps that sent the same message share one object, so it is counted once."""

    def __init__(self, utterance: NeutralMessage, counter: TokenCounter, logged: Json | None = None) -> None:
        """`logged` is the message as an imported file has it, perhaps with a count and labels."""
        super().__init__(utterance)
        self.has_media = any(part.kind == "media" for part in self.parts)
        self._counter = counter
        self._stated_count = as_count(logged.get("token_count")) if logged else 0
        self.is_count_stated = self._stated_count > 0
        self._labels = logged.get("metadata") if logged else None

    @cached_property
    def token_count(self) -> int:
        """Tokens of text. Media is left out: only the provider knows what it costs."""
        text = "\n".join(part.render() for part in self.parts if part.kind != "media")
        return self._stated_count or self._counter.count(text)

    @cached_property
    def token_ceiling(self) -> float:
        return self._stated_count or token_ceiling(self.content)

    @cached_property
    def thinking_tokens(self) -> int:
        thoughts = (self._counter.count(part.render()) for part in self.parts if part.kind == "thinking")
        return min(self.token_count, sum(thoughts))

    @property
    def metadata(self) -> Json:
        labels = {"name": self.utterance.name, "sent_role": self.utterance.sent_role}
        return {name: value for name, value in labels.items() if value} | as_dict(self._labels)

    def to_dict(self) -> Json:
        parts = [
            {
                name: value
                for name in part.__match_args__
                if (value := getattr(part, name)) not in (None, False)
            }
            for part in self.parts
        ]
        return {
            "role": self.role.value,
            "content": self.content,
            "token_count": self.token_count,
            "parts": parts,
            "metadata": self.metadata,
        }

    def __repr__(self) -> str:
        return f"Message({self.role.value}, {self.content[:60]!r})"


class ToolDefinition:
    def __init__(self, name: str, definition: Any, counter: TokenCounter) -> None:
        self.name = name
        self.definition = definition
        self._counter = counter

    @property
    def description(self) -> str:
        fields = as_dict(self.definition)
        return as_text((as_dict(fields.get("function")) or fields).get("description"))

    @cached_property
    def text(self) -> str:
        return as_text(self.definition)

    @cached_property
    def token_count(self) -> int:
        return self._counter.count(self.text)

    def to_dict(self) -> Json:
        return {"name": self.name, "definition": self.definition, "token_count": self.token_count}
