"""`TokenAnalyzer`: a session's token profile."""

import heapq
import math
from dataclasses import dataclass

from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.profile.cache import CacheMiss, cache_miss
from context_time_machine.analysis.profile.costs import cost_of, input_tokens, other_costs
from context_time_machine.analysis.profile.losses import Excerpt, Loss, loss_between
from context_time_machine.analysis.profile.stats import TurnStats, stats_of
from context_time_machine.analysis.profile.tool_calls import Loop, LoopWatch, Orphan, OrphanWatch
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.models import Prices, Windows, check_prices
from context_time_machine.analysis.tokens.pricing import total_of
from context_time_machine.common.jsonio import Json, as_plain
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList

_LARGEST = 10
_SPARKS, _SPARKLINE_WIDTH = "▁▂▃▄▅▆▇█", 60


@dataclass(frozen=True, slots=True)
class LikelyTruncation:
    step: int
    sent_tokens: int
    reported_tokens: int


@dataclass(frozen=True, kw_only=True)
class TokenProfile:
    session_id: str
    per_turn_stats: list[TurnStats]
    peak_turn: int
    peak_tokens: int
    # The same as `peak_tokens`. The window is `model_limit`, here that of the peak's step.
    max_tokens: int
    model_limit: int | None
    limit_source: str | None
    average_growth_rate: float
    sparkline: str
    eviction_turns: list[int]
    compaction_turns: list[int]
    evictions: list[Loss]
    largest_messages: list[Excerpt]
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    # Of all that has a price. None if nothing has.
    total_cost: float | None
    is_cost_partial: bool
    cost_notes: list[str]
    # The steps that lack a price, in whole or in part.
    unpriced_turns: list[int]
    cache_misses: list[CacheMiss]
    truncations: list[LikelyTruncation]
    orphans: list[Orphan]
    loops: list[Loop]

    def to_dict(self) -> Json:
        return as_plain(self)


class TokenAnalyzer:
    """Makes a run's token profile.

    `price` gives the dollars for a million input and output tokens, and optionally for cache reads and
    writes. It and `window` may be dicts by model. With a `limit` or a `strategy`, eviction is simulated.
    """

    def __init__(
        self,
        *,
        limit: int | None = None,
        strategy: Strategy | None = None,
        window: Windows = None,
        price: Prices = None,
    ) -> None:
        check_prices(price)
        self._limits = Limits.checked(limit, strategy, window)
        self._prices = price

    def analyze_session(self, session: Session) -> TokenProfile:
        session = session.under(self._limits.over(session.limits))
        # By agent: its latest step, and its latest whose input is known.
        latest: dict[str, Turn] = {}
        latest_logged: dict[str, Turn] = {}
        first_seen: dict[int, tuple[Message, int, int]] = {}
        stats, costs, growth, losses, misses, truncations = [], [], [], [], [], []
        orphans, loops = OrphanWatch(), LoopWatch()
        for turn in session.turns:
            earlier, latest[turn.agent_name] = latest.get(turn.agent_name), turn
            logged = latest_logged.get(turn.agent_name)
            costs.append(cost_of(turn, session, self._prices))
            sized = earlier if earlier and _has_a_size(earlier) else logged
            stats.append(stats_of(turn, sized if _has_a_size(turn) else turn, costs[-1]))
            messages = turn.context.shared_list
            for position in carryover(logged.context.shared_list if logged else SharedList(), messages).came:
                message = messages[position]
                first_seen.setdefault(message.key, (message, turn.turn_number, position))
            orphans.see(turn)
            loops.see(turn)
            losses += [loss] if (loss := loss_between(logged, turn)) else []
            if turn.likely_truncation:
                truncations.append(LikelyTruncation(turn.turn_number, *turn.likely_truncation))
            if sized and _has_a_size(turn):
                growth.append(stats[-1].tokens_added_this_turn)
            if not turn.context.is_unlogged:
                latest_logged[turn.agent_name] = turn
                if earlier and earlier is logged and (miss := cache_miss(earlier, turn)):
                    misses.append(miss)
        peak = max(stats, key=lambda step: step.total_tokens, default=None)
        largest = heapq.nlargest(_LARGEST, first_seen.values(), key=lambda seen: seen[0].token_count)
        total = total_of([*costs, *other_costs(session, self._prices)])
        return TokenProfile(
            session_id=session.session_id,
            per_turn_stats=stats,
            peak_turn=peak.turn_number if peak else 0,
            peak_tokens=peak.total_tokens if peak else 0,
            max_tokens=peak.total_tokens if peak else 0,
            model_limit=peak.model_limit if peak else None,
            limit_source=peak.limit_source if peak else None,
            average_growth_rate=sum(growth) / len(growth) if growth else 0.0,
            sparkline=_sparkline([stat.total_tokens for stat in stats]),
            eviction_turns=[loss.step for loss in losses],
            compaction_turns=[loss.step for loss in losses if loss.kind == "compaction"],
            evictions=losses,
            largest_messages=[Excerpt.of(*seen) for seen in largest],
            input_tokens=sum(input_tokens(turn, session) for turn in session.turns),
            cached_tokens=sum(stat.cached_tokens for stat in stats),
            output_tokens=sum(stat.output_tokens for stat in stats),
            total_cost=total.dollars if total.dollars or total.is_whole else None,
            is_cost_partial=not total.is_whole,
            cost_notes=list(total.notes),
            unpriced_turns=[
                step.turn_number for step, cost in zip(stats, costs, strict=True) if not cost.is_whole
            ],
            cache_misses=misses,
            truncations=truncations,
            orphans=orphans.orphans(),
            loops=loops.loops(),
        )


def _has_a_size(turn: Turn) -> bool:
    return not turn.context.is_unlogged or turn.usage is not None


def _sparkline(values: list[int]) -> str:
    """From zero to the peak. Where steps must share a mark, it shows their largest."""
    share, peak = math.ceil(len(values) / _SPARKLINE_WIDTH) or 1, max(values, default=0) or 1
    marks = (max(values[start : start + share]) for start in range(0, len(values), share))
    return "".join(_SPARKS[round(value / peak * (len(_SPARKS) - 1))] for value in marks)
