"""`ContextReconstructor`: one step's context, measured against the model's window."""

from dataclasses import dataclass

from context_time_machine.analysis.contexts.context import Simulation
from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.tokens.models import Windows
from context_time_machine.providers.neutral import Role


@dataclass(frozen=True, kw_only=True)
class ReconstructedContext:
    session_id: str
    turn_number: int
    provenance: str
    messages: list[Message]
    tools: list[ToolDefinition]
    total_tokens: int
    token_source: str
    unlogged_tokens: int
    model_limit: int
    limit_source: str
    simulation: Simulation | None
    warnings: list[str]

    @property
    def distance_to_limit(self) -> int:
        return max(0, self.model_limit - self.total_tokens)

    @property
    def utilization_percent(self) -> float:
        return 100 * self.total_tokens / self.model_limit

    @property
    def components(self) -> dict[str, int]:
        """The messages' tokens by role, grouped as programs written for ContextTimeMachine expect."""
        tokens = dict.fromkeys(("system", "history", "tool_results", "current"), 0)
        for message in self.messages:
            tokens[_component(message)] += message.token_count
        return tokens


class ContextReconstructor:
    """Measures a step's context against the model's window, which `window` replaces.

    With a `limit` or a `strategy`, eviction is simulated.
    """

    def __init__(
        self, *, limit: int | None = None, strategy: Strategy | None = None, window: Windows = None
    ) -> None:
        self._limits = Limits.checked(limit, strategy, window)

    def reconstruct(self, session: Session, turn_number: int) -> ReconstructedContext:
        turn = session.under(self._limits.over(session.limits)).turn(turn_number)
        return ReconstructedContext(
            session_id=session.session_id,
            turn_number=turn.turn_number,
            provenance=turn.provenance,
            messages=turn.messages,
            tools=turn.tools,
            total_tokens=turn.total_tokens,
            token_source=turn.token_source,
            unlogged_tokens=turn.unlogged_tokens,
            model_limit=turn.window.tokens,
            limit_source=turn.window.source,
            simulation=turn.simulation,
            warnings=turn.warnings,
        )


def _component(message: Message) -> str:
    if message.role is Role.TOOL_RESULT or (message.role is Role.TOOL and message.call_ids):
        return "tool_results"
    return {Role.SYSTEM: "system", Role.ASSISTANT: "current"}.get(message.role, "history")
