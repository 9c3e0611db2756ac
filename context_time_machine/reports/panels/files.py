"""What one step changed in the workspace, and the diff of each file."""

from dataclasses import dataclass
from functools import lru_cache

from context_time_machine.analysis.files.change import ChangeKind, FileChange
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.files import name_of, remarks_on
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import safe
from context_time_machine.reports.panels.paging import Page

# A minified file is one line of megabytes.
_LONGEST_LINE = 2000


@dataclass(frozen=True, slots=True)
class FileRow:
    path: str
    change: ChangeKind
    remarks: str


@dataclass(frozen=True)
class FilesPanel:
    """`rows` are one page of the `total`."""

    rows: list[FileRow]
    total: int
    notes: list[str]


@dataclass(frozen=True)
class DiffPage:
    lines: list[str]
    total: int


def files_panel(session: Session, step: int, page: Page) -> FilesPanel:
    changes = changes_shown_at(session, step)
    rows = [FileRow(name_of(each), each.change, _remarks(each)) for each in page.of(changes)]
    return FilesPanel(rows, len(changes), list(map(safe, session.file_history.notes(step))))


def diff_page(session: Session, step: int, place: int, page: Page) -> DiffPage:
    changes = changes_shown_at(session, step)
    if not 0 <= place < len(changes):
        raise BadInput(f"file {place} is out of range: step {step} changed {len(changes):,}")
    return diff_of(changes[place], page)


def diff_of(change: FileChange, page: Page) -> DiffPage:
    lines = _lines_of(change)
    return DiffPage([_shortened(each) for each in page.of(lines)], len(lines))


def changes_shown_at(session: Session, step: int) -> list[FileChange]:
    """The first step also has what came before it, for which the viewer has no other place."""
    history, is_first = session.file_history, session.turn(step) is session.turns[0]
    return [*(history.changes(0) if is_first and step else ()), *history.changes(step)]


def _remarks(change: FileChange) -> str:
    return ", ".join(filter(None, ["before the first step" * (change.step == 0), remarks_on(change)]))


@lru_cache(maxsize=2)
def _lines_of(change: FileChange) -> list[str]:
    """Each page of a long diff would otherwise work it out again."""
    return change.diff_lines() or []


def _shortened(line: str) -> str:
    more = f" … {len(line) - _LONGEST_LINE:,} more characters" if len(line) > _LONGEST_LINE else ""
    return safe(line[:_LONGEST_LINE]) + more
