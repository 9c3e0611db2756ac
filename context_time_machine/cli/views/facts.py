"""A fact's life: a presence bar for each agent, then each entry and exit. Marks carry what colours do."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from context_time_machine.analysis.facts.results import Difference, FactResult, Near, Passage, Presence
from context_time_machine.cli.views.text import (
    ADDED,
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    Piece,
    between,
    heading,
    line,
    role_tag,
)
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.fact_story import (
    FactChange,
    changes_in,
    describe_difference,
    entries_by_agent,
    telling_agents,
    verdict_on,
    when_repeated,
    where,
)

# Where steps must share a mark it shows the first of these among them, so that no gap is hidden.
_MARKS: dict[str, tuple[str, str]] = {
    "altered": ("x", REMOVED),
    "absent": ("░", REMOVED),
    "unknown": ("?", CHANGED),
    "unsure": ("±", CHANGED),
    "paraphrase": ("≈", ADDED),
    "verbatim": ("█", ADDED),
}
_LONGEST_BAR = 100
_HEAD, _TAIL, _MOST_AGENTS = 8, 4, 8
_SIGNS = {"+": ADDED, "~": ADDED, "-": REMOVED, "x": REMOVED, "±": CHANGED, "?": CHANGED}


def facts_view(results: list[FactResult], width: int, *, full: bool, how_to_unfold: str) -> Iterator[Text]:
    for result in results:
        yield from _fact(result, width, full, how_to_unfold)
        yield Text()
    shown = {entry.status for result in results for entry in result.presence_entries}
    legend = (line(mark, (f" {status}", DIM)) for status, mark in reversed(_MARKS.items()) if status in shown)
    if shown:
        yield Text("  ").join(legend)
    yield from (
        line((note, CHANGED)) for note in dict.fromkeys(note for each in results for note in each.notes)
    )


def _fact(result: FactResult, width: int, full: bool, how_to_unfold: str) -> Iterator[Text]:
    yield heading(f"Fact: {squeeze(result.fact_text, width - 15)}")
    yield line((verdict_on(result), BOLD))
    by_agent = entries_by_agent(result)
    telling = telling_agents(result, by_agent)
    shown = list(by_agent) if full else telling[:_MOST_AGENTS]
    for agent in shown:
        if len(by_agent) > 1:
            yield line((f"Agent {squeeze(agent, 60)}", BOLD))
        yield from _bar(by_agent[agent], width)
        events = [list(_lines(each, width)) for each in changes_in(result, by_agent[agent])]
        hidden = [] if full else events[_HEAD:-_TAIL]
        if len(hidden) > 1:
            events[_HEAD:-_TAIL] = [
                [line((f"  … {len(hidden):,} more changes; {how_to_unfold} shows them", DIM))]
            ]
        yield from (each for event in events for each in event)
    if others := len(by_agent) - len(shown):
        why = "never had it" if len(shown) == len(telling) else f"not shown; {how_to_unfold} shows them"
        yield line((f"{plural(others, 'other agent')} {why}.", DIM))
    yield from nearest_view(result.nearest, width)


def nearest_view(nearest: Sequence[Near], width: int) -> Iterator[Text]:
    if nearest:
        yield line(("Nearest passages:", BOLD))
    for near in nearest:
        tail = f"step {near.passage.step}, {where(near.passage)}, score {near.score:.2f}"
        yield from quote(near.passage, width, tail)
        yield from difference_view(near.difference)


def _bar(entries: list[Presence], width: int) -> Iterator[Text]:
    first, last = f"{entries[0].turn_number} ", f" {entries[-1].turn_number}"
    share = math.ceil(len(entries) / max(10, min(_LONGEST_BAR, width - len(first + last))))
    marks: list[Piece] = []
    for start in range(0, len(entries), share):
        statuses = {entry.status for entry in entries[start : start + share]}
        before, after = (
            entries[min(max(at, 0), len(entries) - 1)].status for at in (start - 1, start + share)
        )
        # A short spell, of presence too, shows even though it fills no mark.
        spell = statuses - {before, after}
        marks.append(next(mark for status, mark in _MARKS.items() if status in (spell or statuses)))
    yield line((first, DIM), *marks, (last, DIM))
    if share > 1:
        yield line((f"{'':{len(first)}}each mark is {share} steps", DIM))


def _lines(change: FactChange, width: int) -> Iterator[Text]:
    at, simulated = (f"step {change.step}", BOLD), (" (simulated)" * change.simulated, DIM)
    yield line((f"{change.sign} ", _SIGNS[change.sign]), at, f": {change.text}", simulated)
    for passage in change.passages:
        yield from quote(passage, width, f"{where(passage)} of step {passage.step}" * change.is_exit)
    yield from difference_view(change.difference)
    for call in change.repeated_calls:
        head, tail = line("    ", ("repeated ", CHANGED), f"{call.name}("), line(f") {when_repeated(call)}")
        yield between(head, call.arguments, tail, width)


def quote(passage: Passage, width: int, tail: str | None = None) -> Iterator[Text]:
    head, place = line("    ", role_tag(passage.place), " "), line((f" ({tail or where(passage)})", DIM))
    yield between(head, passage.text, place, 2 * width - 10, quoted=True)


def difference_view(difference: Difference | None) -> Iterator[Text]:
    if said := describe_difference(difference):
        yield line("    ", (said, CHANGED))
