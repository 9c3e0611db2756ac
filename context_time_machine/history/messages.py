"""A message, as alignment, pairing and agent identity read it."""

from functools import cached_property
from operator import attrgetter

from context_time_machine.providers.neutral import NeutralMessage, Role

# One function for all, since a shared list keeps what each has read.
KEY = attrgetter("key")


class HistoryMessage:
    def __init__(self, utterance: NeutralMessage) -> None:
        self.role = utterance.role
        self.parts = utterance.parts
        self.utterance = utterance
        # Equal for messages that say the same, whatever their API family or cache markers.
        self.key = hash((utterance.role, utterance.parts, utterance.name))
        self.is_compaction = any(part.is_compaction for part in self.parts)
        self.is_tool_result = self.role in (Role.TOOL, Role.TOOL_RESULT)

    @cached_property
    def content(self) -> str:
        return "\n".join(part.render() for part in self.parts)

    @cached_property
    def call_ids(self) -> frozenset[str]:
        return frozenset(part.call_id for part in self.parts if part.call_id)

    @cached_property
    def spoken(self) -> str:
        """The content without reasoning, which agents strip from a message as it ages."""
        parts = [part for part in self.parts if part.kind != "thinking"]
        return self.content if len(parts) in (0, len(self.parts)) else "\n".join(p.render() for p in parts)
