"""All that the viewer would ask a server about one session, with each message held once."""

import tempfile
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Generic, TypeVar

from context_time_machine.analysis.session import Session
from context_time_machine.records import jsonio
from context_time_machine.replay.panels.context import ContextHead, Outline, RowKind
from context_time_machine.replay.panels.facts import FactPanel
from context_time_machine.replay.panels.files import (
    DiffPage,
    FilesPanel,
    changes_shown_at,
    diff_of,
    files_panel,
)
from context_time_machine.replay.panels.paging import EVERYTHING, Page
from context_time_machine.replay.panels.texts import Item, Marked
from context_time_machine.replay.panels.timeline import Overview, StepRow, Survey, step_rows

T = TypeVar("T", bound=Hashable)

# A generated file would otherwise outweigh the rest of the page.
_DIFF_LINES = Page(0, 5000)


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


@dataclass(frozen=True)
class StepFiles:
    step: int
    panel: FilesPanel
    # The start of the diff of each of the panel's rows.
    diffs: list[DiffPage]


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
    # Empty unless they were asked for.
    files: list[StepFiles]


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


class _ArrayOnDisk:
    """A JSON array that waits on the disk, since a long run's would not fit in memory."""

    def __init__(self, files: ExitStack) -> None:
        self._file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._count = 0
        self._places: dict[int, int] = {}

    def append(self, entry: object) -> int:
        self._file.write(b"," * (self._count > 0) + _spelled(entry))
        self._count += 1
        return self._count - 1

    def place_of(self, entry: Hashable) -> int:
        if (key := hash(entry)) not in self._places:
            self._places[key] = self.append(entry)
        return self._places[key]

    def pieces(self) -> Iterator[bytes]:
        self._file.seek(0)
        return chain([b"["], iter(partial(self._file.read, 1 << 20), b""), [b"]"])


def offline_report(
    survey: Survey, overview: Overview, facts: list[FactPanel], step: int | None, has_files: bool
) -> Iterator[bytes]:
    """An `OfflineReport` as JSON, in pieces. The whole session is read before the first."""
    with ExitStack() as files:
        arrays = {name: _ArrayOnDisk(files) for name in ("steps", "contexts", "items")}
        tables = _fill(survey, **arrays)
        arrays["files"] = _ArrayOnDisk(files)
        for each in _step_files(survey.session) if has_files else ():
            arrays["files"].append(each)
        report = OfflineReport(
            overview=overview,
            step=step,
            steps=[],
            contexts=[],
            tables=tables,
            items=[],
            facts=facts,
            files=[],
        )
        for at, (name, value) in enumerate(vars(report).items()):
            yield (b"," if at else b"{") + _spelled(name) + b":"
            yield from arrays[name].pieces() if name in arrays else [_spelled(value)]
        yield b"}"


def _fill(
    survey: Survey, steps: _ArrayOnDisk, contexts: _ArrayOnDisk, items: _ArrayOnDisk
) -> list[list[SharedRow]]:
    """Returns the tables: one for each agent's messages, which then stay together, and one for other rows."""
    tables: dict[str | None, tuple[int, _Table[SharedRow]]] = {}
    for turn in survey.session.turns:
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
        steps.append(*step_rows(survey.session, [turn]))
    return [table.entries for _, table in tables.values()]


def _step_files(session: Session) -> Iterator[StepFiles]:
    for step in (turn.turn_number for turn in session.turns):
        panel = files_panel(session, step, EVERYTHING)
        if panel.total or panel.notes:
            yield StepFiles(
                step, panel, [diff_of(each, _DIFF_LINES) for each in changes_shown_at(session, step)]
            )


def _spelled(value: object) -> bytes:
    return jsonio.dumps_strictly(value).encode()
