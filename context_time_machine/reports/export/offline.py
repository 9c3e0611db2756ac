"""All that the viewer would ask a server about one session, with each message held once."""

import tempfile
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from context_time_machine.analysis.session.session import Session
from context_time_machine.common import jsonio
from context_time_machine.reports.blocks import EVERYTHING, Page
from context_time_machine.reports.context import ContextHead, Outline, OutlineBasis
from context_time_machine.reports.context_items import Item, Marked, MessageRows, message_item
from context_time_machine.reports.facts import FactPanel
from context_time_machine.reports.files import DiffPage, FilesPanel, changes_shown_at, diff_of, files_panel
from context_time_machine.reports.step_lines import RowKind
from context_time_machine.reports.timeline import Overview, StepRow, TimelineScan, step_rows

# A generated file would otherwise outweigh the rest of the page.
_DIFF_LINES = Page(0, 5000)


@dataclass(frozen=True, slots=True)
class SharedRow:
    """A context's row, with its items as places in the report's."""

    kind: RowKind
    position: int | None
    label: str
    items: tuple[int, ...]
    words: tuple[Marked, ...]
    is_error: bool


@dataclass(frozen=True)
class SharedMessage:
    # Its place among the report's items.
    item: int
    opens_row: bool


@dataclass(frozen=True)
class Splice:
    """From `start` on, so many messages are `removed`, and those `added` take their place."""

    start: int
    removed: int
    added: list[SharedMessage]


@dataclass(frozen=True)
class SharedContext:
    """It is as small as the step's change, so the page grows only with what is new."""

    head: ContextHead
    # Made in order, they turn the messages of the step in `head.since`, if any, into this step's.
    splices: list[Splice]
    # The other rows: the position of the message that follows each, and its place among the report's rows.
    inserts: list[tuple[int, int]]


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
    rows: list[SharedRow]
    items: list[Item]
    facts: list[FactPanel]
    # Empty unless they were asked for.
    files: list[StepFiles]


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
    scan: TimelineScan, overview: Overview, facts: list[FactPanel], step: int | None, has_files: bool
) -> Iterator[bytes]:
    """An `OfflineReport` as JSON, in pieces. The whole session is read before the first."""
    with ExitStack() as files:
        arrays = {name: _ArrayOnDisk(files) for name in ("steps", "contexts", "rows", "items")}
        _fill(scan, **arrays)
        arrays["files"] = _ArrayOnDisk(files)
        for changed in _step_files(scan.session) if has_files else ():
            arrays["files"].append(changed)
        report = OfflineReport(
            overview=overview, step=step, steps=[], contexts=[], rows=[], items=[], facts=facts, files=[]
        )
        for at, (name, value) in enumerate(vars(report).items()):
            yield (b"," if at else b"{") + _spelled(name) + b":"
            yield from arrays[name].pieces() if name in arrays else [_spelled(value)]
        yield b"}"


def _fill(
    scan: TimelineScan, steps: _ArrayOnDisk, contexts: _ArrayOnDisk, rows: _ArrayOnDisk, items: _ArrayOnDisk
) -> None:
    following = {
        earlier.turn_number: step
        for step, earlier in (scan.previous or {}).items()
        if earlier and not scan.session.turn(step).context.is_unlogged
    }
    # By the step that will build on it.
    bases: dict[int, OutlineBasis] = {}
    for turn in scan.session.turns:
        outline = Outline(scan, turn.turn_number, bases.pop(turn.turn_number, None))
        if turn.turn_number in following:
            bases[following[turn.turn_number]] = outline.basis
        inserts = []
        for place, row in outline.inserted_rows():
            held = tuple(map(items.place_of, row.items))
            shared = SharedRow(row.kind, row.position, row.label, held, row.words, row.is_error)
            inserts.append((place, rows.place_of(shared)))
        splices = list(_splices(outline.basis.message_rows, items))
        contexts.append(SharedContext(outline.head(), splices, inserts))
        steps.append(*step_rows(scan.session, [turn]))


def _splices(rows: MessageRows, items: _ArrayOnDisk) -> Iterator[Splice]:
    for gone, came in rows.carried.gaps():
        added = [
            SharedMessage(items.place_of(message_item(rows.messages[at], None)), bool(rows.opens[at]))
            for at in came
        ]
        yield Splice(came.start, len(gone), added)


def _step_files(session: Session) -> Iterator[StepFiles]:
    for step in (turn.turn_number for turn in session.turns):
        panel = files_panel(session, step, EVERYTHING)
        if panel.total or panel.notes:
            yield StepFiles(
                step, panel, [diff_of(change, _DIFF_LINES) for change in changes_shown_at(session, step)]
            )


def _spelled(value: object) -> bytes:
    return jsonio.dumps_strictly(value).encode()
