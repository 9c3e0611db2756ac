"""A fact's life: a presence bar for each agent, then each entry and exit. Marks carry what colours do."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from context_time_machine.analysis.facts.results import Difference, Exit, FactResult, Near, Passage, Presence
from context_time_machine.replay.views.text import (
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
    squeeze,
)
from context_time_machine.replay.wording import plural, step_ranges

# Where steps must share a mark it shows the first of these among them, so that no gap is hidden.
_MARKS: dict[str, tuple[str, str]] = {
    "altered": ("x", REMOVED),
    "absent": ("░", REMOVED),
    "unknown": ("?", CHANGED),
    "paraphrase": ("≈", ADDED),
    "verbatim": ("█", ADDED),
}
_LONGEST_BAR = 100
_HEAD, _TAIL, _MOST_AGENTS = 8, 4, 8
_REASONS = {
    "dropped": "its message was dropped",
    "truncated": "its message was cut short",
    "summarised": "it was summarised away",
    "edited": "it was edited",
}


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
    yield line((_verdict(result), BOLD))
    by_agent: dict[str, list[Presence]] = {result.agent: []} if result.agent else {}
    for entry in result.presence_entries:
        by_agent.setdefault(entry.agent, []).append(entry)
    telling = [
        name
        for name, own in by_agent.items()
        if name == result.agent or any(each.status != "absent" for each in own)
    ]
    shown = list(by_agent) if full else telling[:_MOST_AGENTS]
    for agent in shown:
        if len(by_agent) > 1:
            yield line((f"Agent {squeeze(agent, 60)}", BOLD))
        yield from _bar(by_agent[agent], width)
        events = list(_events(result, by_agent[agent], width))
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


def _verdict(result: FactResult) -> str:
    entries = [each for each in result.presence_entries if each.agent == result.agent]
    counts = Counter(each.status for each in entries)
    if not entries:
        return "This record has no steps."
    # Another agent's steps in between are no gap.
    spans = [each for each in result.intervals if each.agent == result.agent]
    if not spans:
        if counts["unknown"]:
            return f"Not seen at any step; unknown at {plural(counts['unknown'], 'step')}."
        return "Never present as stated." if counts["altered"] else "Never present."
    whose = f" for {squeeze(result.agent or '', 60)}" if len(entries) < len(result.presence_entries) else ""
    steps = step_ranges(step for each in spans for step in range(each.first_step, each.last_step + 1))
    said = f"Present{whose} at {steps}"
    if result.disappeared_at_turn is not None:
        lost = "first lost" if len(spans) > 1 else "lost"
        return f"{said}; {lost} at step {result.disappeared_at_turn}."
    return f"{said}; {'it is there at the end' if entries[-1].is_present else 'unknown after that'}."


def _bar(entries: list[Presence], width: int) -> Iterator[Text]:
    first, last = f"{entries[0].turn_number} ", f" {entries[-1].turn_number}"
    share = math.ceil(len(entries) / max(10, min(_LONGEST_BAR, width - len(first + last))))
    marks: list[Piece] = []
    for start in range(0, len(entries), share):
        statuses = {each.status for each in entries[start : start + share]}
        before, after = (
            entries[min(max(at, 0), len(entries) - 1)].status for at in (start - 1, start + share)
        )
        # A short spell, of presence too, shows even though it fills no mark.
        spell = statuses - {before, after}
        marks.append(next(mark for status, mark in _MARKS.items() if status in (spell or statuses)))
    yield line((first, DIM), *marks, (last, DIM))
    if share > 1:
        yield line((f"{'':{len(first)}}each mark is {share} steps", DIM))


def _events(result: FactResult, entries: list[Presence], width: int) -> Iterator[list[Text]]:
    """The lines for each step at which the status changes."""
    exits = {each.exit.step: each.exit for each in result.intervals if each.exit}
    has_entered, was_present = False, False
    for status, run in groupby(entries, lambda each: each.status):
        entry = next(run)
        at = f"step {entry.turn_number}"
        if entry.turn_number in exits:
            yield list(_exit(exits[entry.turn_number], entry, width))
        elif entry.is_present and entry.passage:
            verb = "is now" if was_present else "came back," if has_entered else "entered,"
            how = "verbatim" if status == "verbatim" else f"a paraphrase (score {entry.presence_score:.2f})"
            yield [
                line(("~ " if was_present else "+ ", ADDED), (at, BOLD), f": {verb} {how}"),
                *quote(entry.passage, width),
            ]
        elif status == "altered" and entry.passage:
            yield [
                line(("x ", REMOVED), (at, BOLD), ": altered"),
                *quote(entry.passage, width),
                *difference_view(entry.difference),
            ]
        elif status == "unknown":
            yield [line(("? ", CHANGED), (at, BOLD), f": unknown; {entry.doubt}")]
        elif entry is not entries[0]:
            yield [line(("- ", REMOVED), (at, BOLD), ": absent")]
        has_entered, was_present = has_entered or entry.is_present, entry.is_present


def _exit(left: Exit, entry: Presence, width: int) -> Iterator[Text]:
    at = (f"step {left.step}", BOLD)
    if left.reason == "unknown":
        yield line(("? ", CHANGED), at, f": unknown; {left.doubt}")
    else:
        reason = _REASONS[left.reason].replace(
            "message", left.held_by.place if left.held_by.position is None else "message"
        )
        yield line(("- ", REMOVED), at, f": left; {reason}", (" (simulated)" * left.simulated, DIM))
    for passage in dict.fromkeys(
        filter(None, [left.responsible, entry.passage if left.difference else None])
    ):
        yield from quote(passage, width, f"{where(passage)} of step {passage.step}")
    yield from difference_view(left.difference)
    for call in left.repeated_calls:
        before = "" if call.earlier_step is None else f", as at step {call.earlier_step}"
        head, tail = (
            line("    ", ("repeated ", CHANGED), f"{call.name}("),
            line(f") at {step_ranges(call.steps)}{before}"),
        )
        yield between(head, call.arguments, tail, width)


def quote(passage: Passage, width: int, tail: str | None = None) -> Iterator[Text]:
    head, place = line("    ", role_tag(passage.place), " "), line((f" ({tail or where(passage)})", DIM))
    yield between(head, passage.text, place, 2 * width - 10, quoted=True)


def where(passage: Passage) -> str:
    return squeeze(passage.name or "", 60) if passage.position is None else f"message {passage.position}"


def difference_view(difference: Difference | None) -> Iterator[Text]:
    if difference is None or (difference.kind == "unsaid" and not difference.expected):
        return
    expected, found = (f'"{squeeze(each or "", 60)}"' for each in (difference.expected, difference.found))
    said = {
        "value": f"the fact has {expected}; this has {found}",
        "negation": f"this denies it, with {found}"
        if difference.found
        else f"the fact has {expected}; this does not",
        "unsaid": f"the fact has {expected}; this does not",
        "planned": f"the fact has {expected}; this only intends it",
        "asked": "this only asks it",
    }
    yield line("    ", (said[difference.kind], CHANGED))
