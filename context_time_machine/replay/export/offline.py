"""All that the viewer would ask a server about one session, with each message held once."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from context_time_machine.replay.panels.context import ContextHead, ContextRow, Outline, RowKind
from context_time_machine.replay.panels.facts import FactPanel
from context_time_machine.replay.panels.paging import EVERYTHING
from context_time_machine.replay.panels.texts import Item, Marked
from context_time_machine.replay.panels.timeline import Overview, StepRow, Survey, step_rows

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True, slots=True)
class SharedRow:
    """A context's row, with its items as places in the report's. A `messages` row has no position here."""

    kind: RowKind
    position: int | None
    label: str
    items: tuple[int, ...]
    words: tuple[Marked, ...]


@dataclass(frozen=True)
class SharedContext:
    head: ContextHead
    # Each is the start and the end of some of the report's rows.
    ranges: list[tuple[int, int]]


@dataclass(frozen=True, kw_only=True)
class OfflineReport:
    overview: Overview
    # The step to open at.
    step: int | None
    steps: list[StepRow]
    contexts: list[SharedContext]
    rows: list[SharedRow]
    items: list[Item]
    facts: list[FactPanel]


class _Table(Generic[T]):
    def __init__(self) -> None:
        self.entries: list[T] = []
        self._places: dict[tuple[T, object], int] = {}

    def place_of(self, entry: T, after: object = None) -> int:
        place = self._places.setdefault((entry, after), len(self.entries))
        if place == len(self.entries):
            self.entries.append(entry)
        return place


def offline_report(survey: Survey, facts: list[FactPanel], step: int | None) -> OfflineReport:
    session, items, rows = survey.session, _Table[Item](), _Table[SharedRow]()

    def shared(row: ContextRow) -> SharedRow:
        position = None if row.kind == "messages" else row.position
        return SharedRow(row.kind, position, row.label, tuple(map(items.place_of, row.items)), row.words)

    contexts = []
    for turn in session.turns:
        outline, ranges, previous = Outline(survey, turn.turn_number), list[tuple[int, int]](), None
        for row in map(shared, outline.rows(EVERYTHING, None)):
            # Placed by what it follows, so that an "ok" that recurs does not break a range.
            at, previous = rows.place_of(row, previous), row
            start = ranges.pop()[0] if ranges and ranges[-1][1] == at else at
            ranges.append((start, at + 1))
        contexts.append(SharedContext(outline.head(), ranges))
    return OfflineReport(
        overview=survey.overview(),
        step=step,
        steps=step_rows(session, session.turns),
        contexts=contexts,
        rows=rows.entries,
        items=items.entries,
        facts=facts,
    )
