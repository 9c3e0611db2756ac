"""All that the viewer would ask a server about one session, with each message held once."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from context_time_machine.replay.panels.context import ContextHead, Outline, RowKind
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
    is_error: bool


@dataclass(frozen=True)
class SharedContext:
    head: ContextHead
    # Each is one of the report's tables, and the start and the end of some of its rows.
    ranges: list[tuple[int, int, int]]


@dataclass(frozen=True, kw_only=True)
class OfflineReport:
    overview: Overview
    # The step to open at.
    step: int | None
    steps: list[StepRow]
    contexts: list[SharedContext]
    tables: list[list[SharedRow]]
    items: list[Item]
    facts: list[FactPanel]


class _Table(Generic[T]):
    def __init__(self) -> None:
        self.entries: list[T] = []
        self._places: dict[T, int] = {}

    def place_of(self, entry: T, wished: int | None = None) -> int:
        """An entry that recurs, such as "ok", is held again if that keeps a range whole."""
        entries = self.entries
        if wished is not None and entries[wished : wished + 1] == [entry]:
            return wished
        if wished == len(entries) or entry not in self._places:
            self._places.setdefault(entry, len(entries))
            entries.append(entry)
            return len(entries) - 1
        return self._places[entry]


def offline_report(
    survey: Survey, overview: Overview, facts: list[FactPanel], step: int | None
) -> OfflineReport:
    session, items = survey.session, _Table[Item]()
    # One for each agent's messages, which then stay together, and one for all other rows.
    tables: dict[str | None, tuple[int, _Table[SharedRow]]] = {}
    contexts = []
    for turn in session.turns:
        outline, ranges = Outline(survey, turn.turn_number), list[tuple[int, int, int]]()
        for row in outline.rows(EVERYTHING, None):
            owner, position = (turn.agent_name, None) if row.kind == "messages" else (None, row.position)
            number, table = tables.setdefault(owner, (len(tables), _Table()))
            wished = ranges[-1][2] if ranges and ranges[-1][0] == number else None
            shared = SharedRow(
                row.kind, position, row.label, tuple(map(items.place_of, row.items)), row.words, row.is_error
            )
            at = table.place_of(shared, wished)
            ranges.append((number, ranges.pop()[1] if at == wished else at, at + 1))
        contexts.append(SharedContext(outline.head(), ranges))
    return OfflineReport(
        overview=overview,
        step=step,
        steps=step_rows(session, session.turns),
        contexts=contexts,
        tables=[table.entries for _, table in tables.values()],
        items=items.entries,
        facts=facts,
    )
