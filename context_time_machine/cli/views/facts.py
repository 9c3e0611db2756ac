"""A fact's life: a presence bar for each agent, then each entry and exit. Marks carry what colours do."""

import math
from collections.abc import Iterable, Iterator

from rich.text import Text

from context_time_machine.analysis.facts.results import FactResult, Passage
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import ADDED, BOLD, CHANGED, DIM, REMOVED, heading, lay_out, line
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.blocks import Phrase, quotation
from context_time_machine.reports.facts import FactEvent, FactPanel, Stretch, fact_panel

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


def facts_view(
    results: list[FactResult], session: Session, width: int, *, full: bool, how_to_unfold: str
) -> Iterator[Text]:
    for result in results:
        yield from _fact(
            fact_panel(result, session, every_agent=full), width, None if full else how_to_unfold
        )
        yield Text()
    shown = {entry.status for result in results for entry in result.presence_entries}
    legend = (line(mark, (f" {status}", DIM)) for status, mark in reversed(_MARKS.items()) if status in shown)
    if shown:
        yield Text("  ").join(legend)
    notes = dict.fromkeys(note for result in results for note in result.notes)
    yield from (line((note, CHANGED)) for note in notes)


def nearest_view(nearest: list[FactEvent], width: int) -> Iterator[Text]:
    if nearest:
        yield line(("Nearest passages:", BOLD))
    for event in nearest:
        for near in event.quotes:
            yield from quote(near.passage, width, f"step {event.step}, {near.where}, {event.text}")
        yield from remarks_view(event.remarks)


def quote(passage: Passage, width: int, place: str) -> Iterator[Text]:
    return lay_out([quotation("    ", passage.place, passage.text, place, rows=2)], width)


def remarks_view(remarks: Iterable[str | None]) -> Iterator[Text]:
    return (line("    ", (remark, CHANGED)) for remark in remarks if remark)


def _fact(panel: FactPanel, width: int, how_to_unfold: str | None) -> Iterator[Text]:
    yield heading(f"Fact: {squeeze(panel.fact_text, width - 15)}")
    yield line((panel.verdict, BOLD))
    lanes = panel.lanes[: _MOST_AGENTS if how_to_unfold else None]
    for lane in lanes:
        if len(panel.lanes) + panel.other_agents > 1:
            yield line((f"Agent {squeeze(lane.agent, 60)}", BOLD))
        yield from _bar(lane.stretches, width)
        hidden = range(_HEAD, len(lane.events) - _TAIL if how_to_unfold else 0)
        for at, event in enumerate(lane.events):
            if at not in hidden or len(hidden) == 1:
                yield line(
                    (f"{event.sign} ", _SIGNS[event.sign]), (f"step {event.step}", BOLD), f": {event.text}"
                )
                for shown in event.quotes:
                    yield from quote(shown.passage, width, shown.where)
                yield from remarks_view(event.remarks)
            elif at == _HEAD:
                yield line((f"  … {len(hidden):,} more changes; {how_to_unfold} shows them", DIM))
    if others := len(panel.lanes) - len(lanes) + panel.other_agents:
        why = "never had it" if others == panel.other_agents else f"not shown; {how_to_unfold} shows them"
        yield line((f"{plural(others, 'other agent')} {why}.", DIM))
    yield from nearest_view(panel.nearest, width)


def _bar(stretches: list[Stretch], width: int) -> Iterator[Text]:
    first, last = f"{stretches[0].first} ", f" {stretches[-1].last}"
    steps = [stretch.status for stretch in stretches for _ in range(stretch.step_count)]
    share = math.ceil(len(steps) / max(10, min(_LONGEST_BAR, width - len(first + last))))
    marks: list[Phrase] = []
    for start in range(0, len(steps), share):
        statuses = set(steps[start : start + share])
        before, after = (steps[min(max(at, 0), len(steps) - 1)] for at in (start - 1, start + share))
        # A short spell, of presence too, shows even though it fills no mark.
        spell = statuses - {before, after}
        marks.append(next(mark for status, mark in _MARKS.items() if status in (spell or statuses)))
    yield line((first, DIM), *marks, (last, DIM))
    if share > 1:
        yield line((f"{'':{len(first)}}each mark is {share} steps", DIM))
