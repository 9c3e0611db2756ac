"""A token profile: the whole run's, or one step's."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.text import Text

from context_time_machine.analysis.profile.analyzer import TokenProfile
from context_time_machine.analysis.profile.cache import CacheMiss
from context_time_machine.analysis.profile.losses import Excerpt, Loss
from context_time_machine.analysis.profile.stats import TurnStats
from context_time_machine.cli.views.text import (
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    between,
    heading,
    limit_of,
    line,
    role_tag,
)
from context_time_machine.common.wording import dollars, plural, seconds, squeeze, step_ranges

T = TypeVar("T")

_ROWS, _FINDINGS, _MESSAGES = 40, 5, 3
# The columns that a narrow terminal does without.
_FIRST_TO_GO = ("added", "cost", "limit", "current")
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


def profile_view(profile: TokenProfile, width: int, *, full: bool, how_to_unfold: str) -> Iterator[Text]:
    if not profile.per_turn_stats:
        yield line("This record has no steps.")
        return
    yield heading(f"Tokens: {plural(len(profile.per_turn_stats), 'step')}")
    yield from _table(profile, width, full, how_to_unfold)
    yield Text()
    yield from _totals(profile)
    yield from _findings(profile, width, None if full else how_to_unfold)


def step_tokens_view(profile: TokenProfile, step: int, width: int) -> Iterator[Text]:
    stats = next(stat for stat in profile.per_turn_stats if stat.turn_number == step)
    yield heading(f"Tokens at step {step} · {stats.provenance}")
    for field, _, name in _PARTS:
        if (tokens := getattr(stats, field)) or field not in ("unlogged_tokens", "overhead_tokens"):
            share = tokens / max(1, stats.total_tokens)
            yield line(f"{name:<17}{tokens:>9,} {share:>5.0%} ", ("█" * round(min(share, 1) * 30), "blue"))
    yield line(
        (f"{'total':<17}{stats.total_tokens:>9,}", BOLD),
        f" ({stats.token_source}), {stats.tokens_added_this_turn:+,}",
    )
    yield line(
        f"{stats.proximity_to_limit:.1f}% of {limit_of(stats.model_limit, stats.limit_source)}; "
        f"{stats.distance_to_limit:,} to go. Cost: {_cost(stats.cost, stats.cost_source == 'partial')}",
        *((f" · {note}", DIM) for note in stats.cost_notes),
    )
    for loss in (eviction for eviction in profile.evictions if eviction.step == step):
        yield from _loss(loss, width, None)
    for miss in (each for each in profile.cache_misses if each.step == step):
        yield from _miss([miss], width)


def _table(profile: TokenProfile, width: int, full: bool, how_to_unfold: str) -> Iterator[Text]:
    stats = profile.per_turn_stats
    losses = {loss.step: loss.kind.replace("_", " ") for loss in profile.evictions}
    columns: dict[str, Callable[[TurnStats], str]] = {"step": lambda each: str(each.turn_number)}
    if len({stat.agent for stat in stats}) > 1:
        columns["agent"] = lambda each: squeeze(each.agent, 18)
    columns["total"] = lambda each: f"{'~' * (each.token_source == 'estimated')}{each.total_tokens:,}"
    for field, name, _ in _PARTS[:-1]:
        if any(getattr(stat, field) for stat in stats):
            columns[name] = _count_of(field)
    columns["added"] = lambda each: f"{each.tokens_added_this_turn:+,}"
    columns["limit"] = lambda each: f"{each.proximity_to_limit:.0f}%"
    if profile.total_cost is not None:
        columns["cost"] = _cost_cell
    shown = stats if full else _sampled(profile)
    filled = {name: [name, *map(cell, shown)] for name, cell in columns.items()}
    sizes = {name: max(map(len, cells)) for name, cells in filled.items()}
    room = width - max(map(len, losses.values()), default=0)
    for name in _FIRST_TO_GO:
        if sum(sizes.values()) + len(sizes) > room:
            sizes.pop(name, None)
    for number in range(len(shown) + 1):
        cells = " ".join(filled[name][number].rjust(size) for name, size in sizes.items())
        mark = losses.get(shown[number - 1].turn_number, "") if number else ""
        yield line((cells, "" if number else BOLD), (mark and f" {mark}", REMOVED))
    if len(shown) < len(stats):
        yield line(
            (f"{len(shown)} of {len(stats):,} steps; {how_to_unfold} shows them all", DIM), width=width
        )


def _cost_cell(stats: TurnStats) -> str:
    return "?" if stats.cost is None else dollars(stats.cost) + "+" * (stats.cost_source == "partial")


def _cost(amount: float | None, is_partial: bool) -> str:
    return f"at least {dollars(amount)}" if is_partial and amount is not None else dollars(amount)


def _count_of(field: str) -> Callable[[TurnStats], str]:
    return lambda each: f"{getattr(each, field):,}"


def _sampled(profile: TokenProfile) -> list[TurnStats]:
    stats = profile.per_turn_stats
    if len(stats) <= _ROWS:
        return stats
    even = stats[:: -(-2 * len(stats) // _ROWS)]
    notable = [*profile.compaction_turns[:_FINDINGS], *profile.eviction_turns[:_FINDINGS], profile.peak_turn]
    wanted = {*notable, *(each.turn_number for each in [*even, stats[-1]])}
    return [stat for stat in stats if stat.turn_number in wanted]


def _totals(profile: TokenProfile) -> Iterator[Text]:
    stats = profile.per_turn_stats
    peak = next(stat for stat in stats if stat.turn_number == profile.peak_turn)
    yield line(("Size    ", BOLD), (profile.sparkline, "blue"))
    yield line(
        ("Peak    ", BOLD),
        f"{peak.total_tokens:,} at step {peak.turn_number}: {peak.proximity_to_limit:.1f}% of "
        f"{limit_of(peak.model_limit, peak.limit_source)}, {peak.distance_to_limit:,} to go",
    )
    yield line(("Growth  ", BOLD), f"{profile.average_growth_rate:+,.0f} tokens a step")
    sources = " and ".join(dict.fromkeys(stat.token_source for stat in stats))
    yield line(
        ("Tokens  ", BOLD),
        f"{profile.input_tokens:,} in ({profile.cached_tokens:,} cached), {profile.output_tokens:,} out",
        (f" · {sources}", DIM),
    )
    how = " and ".join(dict.fromkeys(stat.cost_source for stat in stats if stat.cost))
    remedy = "; --price gives one" * any(step.cost is None and step.total_tokens for step in stats)
    notes = "; ".join(profile.cost_notes) + remedy
    yield line(
        ("Cost    ", BOLD),
        _cost(profile.total_cost, profile.is_cost_partial),
        *((f" · {each}", DIM) for each in (how, notes) if each),
    )
    if simulated := [stat.turn_number for stat in stats if stat.provenance == "simulated"]:
        yield line((f"Eviction is simulated, not recorded, at {step_ranges(simulated)}.", CHANGED))


def _findings(profile: TokenProfile, width: int, how_to_unfold: str | None) -> Iterator[Text]:
    def section(title: str, items: Sequence[T], view: Callable[[T], Iterator[Text]]) -> Iterator[Text]:
        if items:
            yield Text()
            yield line((title, BOLD))
        for item in items[:_FINDINGS] if how_to_unfold else items:
            yield from view(item)
        if how_to_unfold and len(items) > _FINDINGS:
            yield line((f"… {len(items) - _FINDINGS:,} more; {how_to_unfold} shows them", DIM))

    def said(text: str) -> Iterator[Text]:
        yield line((text, CHANGED))

    misses: dict[str | None, list[CacheMiss]] = {}
    for miss in profile.cache_misses:
        misses.setdefault(miss.first_change.describe() if miss.first_change else None, []).append(miss)
    truncations = [
        f"step {each.step}: about {each.sent_tokens:,} tokens were sent, and the provider counted "
        f"{each.reported_tokens:,}. The rest were sent, but perhaps not seen."
        for each in profile.truncations
    ]
    orphans = [
        f"{step_ranges(each.steps)}: the tool {each.kind} {each.call_id} has no "
        f"{'result' if each.kind == 'call' else 'call'}"
        for each in profile.orphans
    ]
    loops = [
        f"{step_ranges(each.steps)}: {each.name}({squeeze(each.arguments, 80)}), {each.count} times"
        for each in profile.loops
    ]
    most = _MESSAGES if how_to_unfold else None
    yield from section("Left the context", profile.evictions, lambda loss: _loss(loss, width, most))
    yield from section("Likely truncated by the server", truncations, said)
    yield from section("Orphaned tool calls and results", orphans, said)
    yield from section("Loops of one tool call", loops, said)
    yield from section("Prompt-cache misses", list(misses.values()), lambda alike: _miss(alike, width))
    yield from section("Largest messages", profile.largest_messages, lambda each: _excerpt("", each, width))


def _loss(loss: Loss, width: int, most: int | None) -> Iterator[Text]:
    label = f"{'simulated ' * loss.simulated}{loss.kind.replace('_', ' ')}"
    what = plural(len(loss.removed), "message") if loss.removed else "nothing whole"
    removed = "the server does not say what" if loss.kind == "server_edit" else what
    yield line(
        (f"step {loss.step}: {label}", REMOVED), f" of {plural(loss.tokens_removed, 'token')} ({removed})"
    )
    listed = [*(("  - ", each) for each in loss.removed), *(("  ~ ", each) for each in loss.shortened)]
    for mark, excerpt in listed[:most]:
        yield from _excerpt(mark, excerpt, width)
    if most and len(listed) > most:
        yield line((f"    … {len(listed) - most:,} more", DIM))
    if loss.summary:
        yield from _excerpt("  + ", loss.summary, width)


def _excerpt(mark: str, excerpt: Excerpt, width: int) -> Iterator[Text]:
    place = "never given" if excerpt.position is None else f"at {excerpt.step}:{excerpt.position}"
    where = f" ({plural(excerpt.token_count, 'token')}, {place})"
    yield between(
        line(mark, role_tag(excerpt.role), " "), excerpt.content, line((where, DIM)), width, quoted=True
    )


def _miss(alike: list[CacheMiss], width: int) -> Iterator[Text]:
    first, change = alike[0], alike[0].first_change
    steps = step_ranges(each.step for each in alike)
    cached = (
        "no counts reported"
        if first.cached_tokens is None
        else f"{first.cached_tokens:,} of {first.expected_tokens:,} cached"
    )
    if change is None:
        wait = f", {seconds(first.seconds_since_previous)} after it" * (first.seconds_since_previous > 0)
        yield line(
            (f"{steps}: the request begins as the previous one did{wait}", CHANGED), (f" ({cached})", DIM)
        )
        return
    yield line((f"{steps}: {change.describe()} changed first", CHANGED), (f" ({cached})", DIM))
    yield line(("  was ", DIM), squeeze(change.before) or "(absent)", width=width)
    yield line(("  now ", DIM), squeeze(change.after) or "(absent)", width=width)
