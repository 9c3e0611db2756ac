"""Two runs lined up, and any pair of their steps side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from context_time_machine.analysis.changes.words import Words
from context_time_machine.analysis.divergence.finder import DivergenceFinder
from context_time_machine.analysis.divergence.results import AlignedStep, Cause, Row
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput
from context_time_machine.reports.blocks import Page
from context_time_machine.reports.context_items import LONGEST_TEXT, Marked, marked

_AGREEING = ("same", "reworded")
_DIFFERENCES_SHOWN = 4


@dataclass(frozen=True, kw_only=True)
class DivergencePanel:
    summary: str
    cause: Cause | None
    step_a: int | None
    step_b: int | None
    # The step of A at which the runs first make different calls.
    action_step: int | None
    aligned_steps: list[AlignedStep]
    uncompared_steps: list[int]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class SideRow:
    """A's text is the words that are not `added`, and B's those that are not `removed`."""

    change: Literal["same", "reworded", "changed", "only_a", "only_b", "folded"]
    # A role, a setting, or for `folded` how many messages the row stands for.
    label: str
    position_a: int | None = None
    position_b: int | None = None
    words: list[Marked]
    cause: Cause | None = None


@dataclass(frozen=True)
class SidePage:
    rows: list[SideRow]
    total: int


class ComparedSessions:
    def __init__(self, finder: DivergenceFinder, a: Session, b: Session) -> None:
        self.result, self._runs = finder.line_up(a, b)
        self._rows: BoundedDict[int, list[Row] | None] = BoundedDict(8)

    def panel(self) -> DivergencePanel:
        result, action = self.result, self.result.first_different_action
        return DivergencePanel(
            summary=result.summary,
            cause=result.cause,
            step_a=result.divergence_turn,
            step_b=result.divergence_turn_b,
            action_step=action.action_a.step if action and action.action_a else None,
            aligned_steps=result.aligned_steps,
            uncompared_steps=result.uncompared_steps,
            notes=result.notes,
        )

    def sides(self, step_a: int, page: Page, *, unfolded: bool) -> SidePage:
        rows = self._rows.get(step_a) or self._rows.put(step_a, self._runs.rows_at(step_a))
        if rows is None:
            raise BadInput(f"step {step_a} of the first session is lined up with no step of the second")
        groups = [[row] for row in rows] if unfolded else list(folded(rows))
        # Later steps differ because of this one, so only here does a row have a cause.
        causes = {_place(row): row.cause for row in self.result.rows if step_a == self.result.divergence_turn}
        return SidePage([_side_row(group, causes) for group in page.of(groups)], len(groups))


def folded(rows: list[Row], *, brief: bool = False) -> Iterator[list[Row]]:
    """Each row alone, but the middle of a long run of like rows as one group.

    If `brief`, a reworded row counts as the same, and long runs of differences are folded too.
    """

    def agrees(row: Row) -> bool:
        return row.change in _AGREEING if brief else row.change == "same" and row.place != "reply"

    for is_agreed, found in groupby(rows, agrees):
        run, head = list(found), 1 if is_agreed else _DIFFERENCES_SHOWN
        if (is_agreed or brief) and len(run) > head + 2:
            yield from [*([row] for row in run[:head]), run[head:-1], run[-1:]]
        else:
            yield from ([row] for row in run)


def describe_folded(group: list[Row]) -> str:
    return f"{len(group):,} {'messages that agree' if group[0].change in _AGREEING else 'more differences'}"


def _place(row: Row) -> tuple[object, ...]:
    return row.place, row.name, row.position_a, row.position_b


def _side_row(group: list[Row], causes: dict[tuple[object, ...], Cause | None]) -> SideRow:
    row = group[0]
    if len(group) > 1:
        return SideRow(change="folded", label=describe_folded(group), words=[])
    is_edited = row.change in ("reworded", "changed")
    words = row.words if is_edited else [Words("same", row.text_a or row.text_b or "")]
    return SideRow(
        change=row.change,
        label=" ".join(filter(None, [row.place, row.name])),
        position_a=row.position_a,
        position_b=row.position_b,
        words=marked(words, LONGEST_TEXT),
        cause=causes.get(_place(row)),
    )
