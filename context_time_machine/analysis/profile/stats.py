"""One step's tokens, by the part of the context that takes them."""

from dataclasses import dataclass

from context_time_machine.analysis.profile.costs import output_tokens
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.pricing import Cost


@dataclass(frozen=True, kw_only=True)
class TurnStats:
    """The seven parts, from `system_tokens` to `overhead_tokens`, add up to `total_tokens`."""

    turn_number: int
    agent: str
    model: str | None
    provenance: str
    total_tokens: int
    token_source: str
    system_tokens: int
    tool_definition_tokens: int
    history_tokens: int
    tool_results_tokens: int
    current_turn_tokens: int
    unlogged_tokens: int
    # Framing, media, and how the provider's tokenizer differs from ours. It may be negative.
    overhead_tokens: int
    cached_tokens: int
    output_tokens: int
    tokens_added_this_turn: int
    model_limit: int
    limit_source: str
    distance_to_limit: int
    proximity_to_limit: float
    cost: float | None
    cost_source: str
    # What has no price, or why the price is in doubt.
    cost_notes: list[str]


def stats_of(turn: Turn, earlier: Turn | None, cost: Cost) -> TurnStats:
    """`earlier` is the same agent's previous step."""
    system, history, results, current = turn.context.tally
    tools = sum(tool.token_count for tool in turn.tools)
    total, window = turn.total_tokens, turn.window
    return TurnStats(
        turn_number=turn.turn_number,
        agent=turn.agent_name,
        model=turn.context.model,
        provenance=turn.provenance,
        total_tokens=total,
        token_source=turn.token_source,
        system_tokens=system,
        tool_definition_tokens=tools,
        history_tokens=history,
        tool_results_tokens=results,
        current_turn_tokens=current,
        unlogged_tokens=turn.unlogged_tokens,
        overhead_tokens=total - (system + tools + history + results + current + turn.unlogged_tokens),
        cached_tokens=turn.usage.cached_tokens if turn.usage and not turn.simulation else 0,
        output_tokens=output_tokens(turn),
        tokens_added_this_turn=total - (earlier.total_tokens if earlier else 0),
        model_limit=window.tokens,
        limit_source=window.source,
        distance_to_limit=max(0, window.tokens - total),
        proximity_to_limit=100 * total / window.tokens,
        cost=cost.dollars,
        cost_source=cost.source,
        cost_notes=list(cost.notes),
    )
