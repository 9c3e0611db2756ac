"""A fact's life: a presence bar for each agent, then each entry and exit. Marks carry what colours do."""

import math
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.facts.results import FactResult
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import Shown, line
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, GOOD, STRONG, Phrase, Title
from context_time_machine.reports.facts import (
    FactPanel,
    Stretch,
    fact_panel,
    nearest_lines,
    passage_line,
    remark_lines,
)

# Where steps must share a mark it shows the first of these among them, so that no gap is hidden.
_MARKS: dict[str, tuple[str, str]] = {
    "altered": ("x", BAD),
    "absent": ("░", BAD),
    "unknown": ("?", CAUTION),
    "unsure": ("±", CAUTION),
    "paraphrase": ("≈", GOOD),
    "verbatim": ("█", GOOD),
}
_LONGEST_BAR = 100
_HEAD, _TAIL, _MOST_AGENTS = 8, 4, 8
_SIGNS = {"+": GOOD, "~": GOOD, "-": BAD, "x": BAD, "±": CAUTION, "?": CAUTION}


def facts_view(
    results: list[FactResult], session: Session, width: int, *, full: bool, how_to_unfold: str
) -> Iterator[Shown]:
    for result in results:
        yield from _fact(
            fact_panel(result, session, every_agent=full), width, None if full else how_to_unfold
        )
        yield Text()
    shown = {entry.status for result in results for entry in result.presence_entries}
    legend = (
        line(mark, (f" {status}", ASIDE)) for status, mark in reversed(_MARKS.items()) if status in shown
    )
    if shown:
        yield Text("  ").join(legend)
    notes = dict.fromkeys(note for result in results for note in result.notes)
    yield from (line((note, CAUTION)) for note in notes)


def _fact(panel: FactPanel, width: int, how_to_unfold: str | None) -> Iterator[Shown]:
    yield Title("Fact: ", panel.fact_text)
    yield line((panel.verdict, STRONG))
    lanes = panel.lanes[: _MOST_AGENTS if how_to_unfold else None]
    for lane in lanes:
        if len(panel.lanes) + panel.other_agents > 1:
            yield line((f"Agent {squeeze(lane.agent, 60)}", STRONG))
        yield from _bar(lane.stretches, width)
        hidden = range(_HEAD, len(lane.events) - _TAIL if how_to_unfold else 0)
        for at, event in enumerate(lane.events):
            if at not in hidden or len(hidden) == 1:
                yield line(
                    (f"{event.sign} ", _SIGNS[event.sign]), (f"step {event.step}", STRONG), f": {event.text}"
                )
                for shown in event.quotes:
                    yield passage_line(shown.passage, shown.where)
                yield from remark_lines(event.remarks)
            elif at == _HEAD:
                yield line((f"  … {len(hidden):,} more changes; {how_to_unfold} shows them", ASIDE))
    if others := len(panel.lanes) - len(lanes) + panel.other_agents:
        why = "never had it" if others == panel.other_agents else f"not shown; {how_to_unfold} shows them"
        yield line((f"{plural(others, 'other agent')} {why}.", ASIDE))
    yield from nearest_lines(panel.nearest)


def _bar(stretches: list[Stretch], width: int) -> Iterator[Shown]:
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
    yield line((first, ASIDE), *marks, (last, ASIDE))
    if share > 1:
        yield line((f"{'':{len(first)}}each mark is {share} steps", ASIDE))
