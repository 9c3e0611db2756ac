"""All that the model was given at a step."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Literal

from context_time_machine.analysis.log_facts import LogFacts
from context_time_machine.analysis.messages import Message, ToolDefinition
from context_time_machine.analysis.tally import Tallies, Tally
from context_time_machine.analysis.tokens import TokenCounter
from context_time_machine.providers.family import ServerHistory
from context_time_machine.records.jsonio import Json


@dataclass(frozen=True, kw_only=True)
class Simulation:
    strategy: str
    limit: int
    tokens_before: int
    total_tokens: int
    unlogged_tokens: int
    # The context before eviction, and a 1 for each of its messages that goes.
    whole: list[Message] = field(repr=False)
    goes: bytes = field(repr=False)

    @cached_property
    def evicted(self) -> dict[int, Message]:
        """By their positions in the whole context. Made when asked for: in a long run, it is most of it."""
        return dict(compress(enumerate(self.whole), self.goes))

    def to_dict(self) -> Json:
        evicted = [message.to_dict() | {"position": position} for position, message in self.evicted.items()]
        return {
            "strategy": self.strategy,
            "limit": self.limit,
            "tokens_before": self.tokens_before,
            "evicted": evicted,
        }


@dataclass(frozen=True, slots=True)
class Context:
    model: str | None
    counter: TokenCounter
    tallies: Tallies
    # The system prompt, where the request has a field for it, and the rest of the messages.
    preamble: list[Message]
    history: list[Message]
    tools: list[ToolDefinition]
    parameters: Json
    server_history: ServerHistory | None
    provenance: Literal["recorded", "reconstructed", "simulated"] = "recorded"
    # The server held earlier messages, or the log lacks some, that this record does not show.
    has_unknown_history: bool = False
    # A summary that nobody but the provider can read stands for earlier messages.
    has_encrypted_summary: bool = False
    # How many of the messages that were sent the server keeps from the model.
    superseded: int = 0
    # None unless the step was imported.
    log: LogFacts | None = None
    # The end of the history, where a file counts the reply as part of its turn.
    counted_reply: tuple[Message, ...] = ()
    simulation: Simulation | None = None

    @property
    def messages(self) -> list[Message]:
        return self.preamble + self.history

    @property
    def tally(self) -> Tally:
        return self.tallies.of(self.messages)

    @property
    def hides_history(self) -> bool:
        """The model may have been given more of the conversation than the messages show."""
        return self.has_unknown_history or self.has_encrypted_summary

    @property
    def shows_only_its_end(self) -> bool:
        """Its history is unknown, and none of it was rebuilt from earlier steps."""
        return self.has_unknown_history and self.provenance == "recorded"

    @property
    def sent(self) -> list[Message]:
        """Without a reply that the file counts among the messages."""
        return self.messages[: -len(self.counted_reply) or None]
