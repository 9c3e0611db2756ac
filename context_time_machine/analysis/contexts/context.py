"""All that the model was given at a step."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Literal

from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.contexts.token_sums import TokenSums, tally_of
from context_time_machine.analysis.tokens.counting import TokenCounter
from context_time_machine.common.jsonio import Json
from context_time_machine.history.carryover import Carryover, SharedStretch
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.server_state import ServerHistory
from context_time_machine.records.format.import_provenance import LogFacts

Provenance = Literal["recorded", "reconstructed", "simulated", "unlogged"]


@dataclass(frozen=True, kw_only=True)
class Simulation:
    strategy: str
    limit: int
    tokens_before: int
    total_tokens: int
    unlogged_tokens: int
    # The context before eviction. Its messages stay from `stays_from` on, and before that at `spared`.
    whole: SharedList[Message] = field(repr=False)
    spared: list[int] = field(repr=False)
    stays_from: int = field(repr=False)

    @property
    def goes(self) -> bytes:
        """A 1 for each message of the whole context that goes."""
        goes = bytearray(b"\1" * self.stays_from).ljust(len(self.whole), b"\0")
        for position in self.spared:
            goes[position] = 0
        return bytes(goes)

    @property
    def kept(self) -> Carryover:
        """From positions in the whole context to those in the simulated one."""
        spared = [SharedStretch(position, at, 1) for at, position in enumerate(self.spared)]
        rest = SharedStretch(self.stays_from, len(spared), len(self.whole) - self.stays_from)
        return Carryover([*spared, rest], len(self.whole), len(spared) + rest.size)

    def evicts(self, position: int) -> bool:
        at = bisect_left(self.spared, position)
        return position < self.stays_from and position not in self.spared[at : at + 1]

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
    # The system prompt, where the request has a field for it, and the rest of the messages.
    preamble: SharedList[Message]
    history: SharedList[Message]
    tools: list[ToolDefinition]
    parameters: Json
    server_history: ServerHistory | None
    provenance: Provenance = "recorded"
    # The server held earlier messages, or the log lacks some, that this record does not show.
    has_unknown_history: bool = False
    # One of the messages was deleted from the server's history, and the record does not show which.
    has_unknown_deletion: bool = False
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
    def shared_list(self) -> SharedList[Message]:
        """The messages, uncopied. Whatever visits every step should use this."""
        return self.preamble + self.history

    @property
    def messages(self) -> list[Message]:
        return self.shared_list.to_list()

    @property
    def tally(self) -> TokenSums:
        return tally_of(self.shared_list)

    @property
    def hides_history(self) -> bool:
        """The model may have been given more of the conversation than the messages show."""
        return self.has_unknown_history or self.has_encrypted_summary

    @property
    def is_unlogged(self) -> bool:
        """The log lacks its input, or has only a fragment, so it cannot be compared with another."""
        return self.provenance == "unlogged"

    @property
    def may_hold_more(self) -> bool:
        """The model may have been given messages that the record lacks."""
        return self.hides_history or self.is_unlogged

    @property
    def shows_only_its_end(self) -> bool:
        """Its history is unknown, and none of it was rebuilt from earlier steps."""
        return self.has_unknown_history and self.provenance in ("recorded", "unlogged")

    @property
    def sent(self) -> list[Message]:
        return self.sent_shared_list.to_list()

    @property
    def sent_shared_list(self) -> SharedList[Message]:
        """Without a reply that the file counts among the messages."""
        return self.shared_list[: -len(self.counted_reply) or None]
