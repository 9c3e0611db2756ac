"""A token profile: the whole run's, or one step's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from context_time_machine.analysis.profile.analyzer import TokenProfile
from context_time_machine.analysis.profile.cache import CacheMiss
from context_time_machine.analysis.profile.losses import Excerpt, Loss
from context_time_machine.analysis.profile.stats import TurnStats
from context_time_machine.common.wording import dollars, plural, seconds, squeeze, step_ranges
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    CHART,
    STRONG,
    Abridged,
    Block,
    Line,
    Title,
    quotation,
)
from context_time_machine.reports.steps import limit_of

T = TypeVar("T")

_ROWS, _FINDINGS, _MESSAGES = 40, 5, 3
# Each part's field, column and full name.
_PARTS = (
    ("system_tokens", "system", "system prompt"),
    ("tool_definition_tokens", "tools", "tool definitions"),
    ("history_tokens", "history", "history"),
    ("tool_results_tokens", "results", "tool results"),
    ("current_turn_tokens", "current", "current turn"),
    ("unlogged_tokens", "unlogged", "unlogged"),
    ("overhead_tokens", "other", "other"),
)


@dataclass(frozen=True)
class ProfileTable:
    # Each column's cells, by its heading.
    columns: dict[str, list[str]]
    # For each row: what kind of loss the step had, if any.
    losses: list[str]


def profile_table(profile: TokenProfile, *, full: bool) -> ProfileTable:
    stats = profile.per_turn_stats
    shown = stats if full else _sampled(profile)
    columns = {"step": [str(step.turn_number) for step in shown]}
    if len({step.agent for step in stats}) > 1:
        columns["agent"] = [squeeze(step.agent, 18) for step in shown]
    columns["total"] = [f"{'~' * (step.token_source == 'estimated')}{step.total_tokens:,}" for step in shown]
    for field, name, _ in _PARTS[:-1]:
        if any(getattr(step, field) for step in stats):
            columns[name] = [f"{getattr(step, field):,}" for step in shown]
    columns["added"] = [f"{step.tokens_added_this_turn:+,}" for step in shown]
    columns["limit"] = [f"{step.proximity_to_limit:.0f}%" for step in shown]
    if profile.total_cost is not None:
        columns["cost"] = [
            "?" if step.cost is None else dollars(step.cost) + "+" * (step.cost_source == "partial")
            for step in shown
        ]
    losses = {loss.step: loss.kind.replace("_", " ") for loss in profile.evictions}
    return ProfileTable(columns, [losses.get(step.turn_number, "") for step in shown])


def profile_totals(profile: TokenProfile) -> Iterator[Line]:
    stats = profile.per_turn_stats
    peak = next(step for step in stats if step.turn_number == profile.peak_turn)
    yield [("Size    ", STRONG), (profile.sparkline, CHART)]
    yield [
        ("Peak    ", STRONG),
        f"{peak.total_tokens:,} at step {peak.turn_number}: {peak.proximity_to_limit:.1f}% of "
        f"{limit_of(peak.model_limit, peak.limit_source)}, {peak.distance_to_limit:,} to go",
    ]
    yield [("Growth  ", STRONG), f"{profile.average_growth_rate:+,.0f} tokens a step"]
    sources = " and ".join(dict.fromkeys(step.token_source for step in stats))
    yield [
        ("Tokens  ", STRONG),
        f"{profile.input_tokens:,} in ({profile.cached_tokens:,} cached), {profile.output_tokens:,} out",
        (f" · {sources}", ASIDE),
    ]
    how = " and ".join(dict.fromkeys(step.cost_source for step in stats if step.cost))
    remedy = "; --price gives one" * any(step.cost is None and step.total_tokens for step in stats)
    notes = [(f" · {note}", ASIDE) for note in (how, "; ".join(profile.cost_notes) + remedy) if note]
    yield [("Cost    ", STRONG), _cost(profile.total_cost, profile.is_cost_partial), *notes]
    if simulated := [step.turn_number for step in stats if step.provenance == "simulated"]:
        yield [(f"Eviction is simulated, not recorded, at {step_ranges(simulated)}.", CAUTION)]


def profile_findings(profile: TokenProfile, how_to_unfold: str | None) -> Iterator[Block]:
    """All of them, unless the reader is told `how_to_unfold` the rest."""

    def section(title: str, items: Sequence[T], describe: Callable[[T], Iterable[Block]]) -> Iterator[Block]:
        if items:
            yield from ([], [(title, STRONG)])
        for item in items[:_FINDINGS] if how_to_unfold else items:
            yield from describe(item)
        if how_to_unfold and len(items) > _FINDINGS:
            yield [(f"… {len(items) - _FINDINGS:,} more; {how_to_unfold} shows them", ASIDE)]

    def said(text: str) -> list[Block]:
        return [[(text, CAUTION)]]

    misses: dict[str | None, list[CacheMiss]] = {}
    for miss in profile.cache_misses:
        misses.setdefault(miss.first_change.describe() if miss.first_change else None, []).append(miss)
    truncations = [
        f"step {cut.step}: about {cut.sent_tokens:,} tokens were sent, and the provider counted "
        f"{cut.reported_tokens:,}. The rest were sent, but perhaps not seen."
        for cut in profile.truncations
    ]
    orphans = [
        f"{step_ranges(orphan.steps)}: the tool {orphan.kind} {orphan.call_id} has no "
        f"{'result' if orphan.kind == 'call' else 'call'}"
        for orphan in profile.orphans
    ]
    loops = [
        f"{step_ranges(loop.steps)}: {loop.name}({squeeze(loop.arguments, 80)}), {loop.count} times"
        for loop in profile.loops
    ]
    most = _MESSAGES if how_to_unfold else None
    yield from section("Left the context", profile.evictions, lambda loss: _loss(loss, most))
    yield from section("Likely truncated by the server", truncations, said)
    yield from section("Orphaned tool calls and results", orphans, said)
    yield from section("Loops of one tool call", loops, said)
    yield from section("Prompt-cache misses", list(misses.values()), _miss)
    yield from section("Largest messages", profile.largest_messages, lambda large: [_excerpt("", large)])


def step_tokens_report(profile: TokenProfile, step: int) -> Iterator[Block]:
    stats = next(stats for stats in profile.per_turn_stats if stats.turn_number == step)
    yield Title(f"Tokens at step {step} · {stats.provenance}")
    for field, _, name in _PARTS:
        if (tokens := getattr(stats, field)) or field not in ("unlogged_tokens", "overhead_tokens"):
            share = tokens / max(1, stats.total_tokens)
            yield [f"{name:<17}{tokens:>9,} {share:>5.0%} ", ("█" * round(min(share, 1) * 30), CHART)]
    yield [
        (f"{'total':<17}{stats.total_tokens:>9,}", STRONG),
        f" ({stats.token_source}), {stats.tokens_added_this_turn:+,}",
    ]
    yield [
        f"{stats.proximity_to_limit:.1f}% of {limit_of(stats.model_limit, stats.limit_source)}; "
        f"{stats.distance_to_limit:,} to go. Cost: {_cost(stats.cost, stats.cost_source == 'partial')}",
        *((f" · {note}", ASIDE) for note in stats.cost_notes),
    ]
    yield from (block for loss in profile.evictions if loss.step == step for block in _loss(loss, None))
    yield from (block for miss in profile.cache_misses if miss.step == step for block in _miss([miss]))


def describe_loss(loss: Loss) -> str:
    what = plural(len(loss.removed), "message") if loss.removed else "nothing whole"
    removed = "the server does not say what" if loss.kind == "server_edit" else what
    kind = f"{'simulated ' * loss.simulated}{loss.kind.replace('_', ' ')}"
    return f"{kind} of {plural(loss.tokens_removed, 'token')} ({removed})"


def _cost(amount: float | None, is_partial: bool) -> str:
    return f"at least {dollars(amount)}" if is_partial and amount is not None else dollars(amount)


def _sampled(profile: TokenProfile) -> list[TurnStats]:
    stats = profile.per_turn_stats
    if len(stats) <= _ROWS:
        return stats
    even = stats[:: -(-2 * len(stats) // _ROWS)]
    notable = [*profile.compaction_turns[:_FINDINGS], *profile.eviction_turns[:_FINDINGS], profile.peak_turn]
    wanted = {*notable, *(stat.turn_number for stat in [*even, stats[-1]])}
    return [stat for stat in stats if stat.turn_number in wanted]


def _loss(loss: Loss, most: int | None) -> Iterator[Block]:
    yield [(f"step {loss.step}: ", BAD), describe_loss(loss)]
    listed = [*(("  - ", gone) for gone in loss.removed), *(("  ~ ", cut) for cut in loss.shortened)]
    yield from (_excerpt(mark, excerpt) for mark, excerpt in listed[:most])
    if most and len(listed) > most:
        yield [(f"    … {len(listed) - most:,} more", ASIDE)]
    if loss.summary:
        yield _excerpt("  + ", loss.summary)


def _excerpt(mark: str, excerpt: Excerpt) -> Block:
    place = "never given" if excerpt.position is None else f"at {excerpt.step}:{excerpt.position}"
    return quotation(mark, excerpt.role, excerpt.content, f"{plural(excerpt.token_count, 'token')}, {place}")


def _miss(alike: list[CacheMiss]) -> Iterator[Block]:
    first, change = alike[0], alike[0].first_change
    steps = step_ranges(miss.step for miss in alike)
    cached = (
        "no counts reported"
        if first.cached_tokens is None
        else f"{first.cached_tokens:,} of {first.expected_tokens:,} cached"
    )
    if change is None:
        wait = f", {seconds(first.seconds_since_previous)} after it" * (first.seconds_since_previous > 0)
        yield [
            (f"{steps}: the request begins as the previous one did{wait}", CAUTION),
            (f" ({cached})", ASIDE),
        ]
        return
    yield [(f"{steps}: {change.describe()} changed first", CAUTION), (f" ({cached})", ASIDE)]
    yield Abridged([("  was ", ASIDE)], squeeze(change.before) or "(absent)", [])
    yield Abridged([("  now ", ASIDE)], squeeze(change.after) or "(absent)", [])
