"""What the steps changed in the workspace, and the diff of each file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from context_time_machine.analysis.files.change import ChangeKind, FileChange, explain
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.common.wording import safe, some_of
from context_time_machine.reports.blocks import ASIDE, CAUTION, STRONG, Line, Page

# A minified file is one line of megabytes.
_LONGEST_LINE = 2000
_MOST_NAMED = 8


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


def on_one_line(text: str) -> str:
    """A file's name may hold anything but a slash."""
    return safe(text.replace("\n", "\\n").replace("\t", "\\t"))


def file_row(change: FileChange) -> FileRow:
    path = on_one_line(change.path) + "/" * (change.kind == "folder")
    return FileRow(path, change.change, on_one_line(", ".join(change.remarks)))


def step_title(step: int) -> str:
    return f"Step {step}" if step else "Before the first step"


def step_files(session: Session, step: int) -> Iterator[Line]:
    """One line, or none if the step changed nothing. Damaged snapshots must not hide the step itself."""
    try:
        history = session.file_history
        if rows := list(map(file_row, history.changes(step))):
            yield changed_files_line("Files: ", [(row.path, row.change) for row in rows])
        if history.exists and not history.is_known(step):
            yield from ([(note, ASIDE)] for note in history.notes(step))
    except DamagedRecord as error:
        yield [("Files: ", STRONG), (f"unknown, since {error}", CAUTION)]


def changed_files_line(label: str, changes: Sequence[tuple[str, str]]) -> Line:
    """`changes` are paths, and what became of them."""
    return [(label, STRONG), some_paths([f"{path} ({change})" for path, change in changes])]


def left_out_lines(reasons: Mapping[str, str]) -> Iterator[Line]:
    """`reasons` are by path."""
    for reason in dict.fromkeys(reasons.values()):
        paths = [path for path, why in reasons.items() if why == reason]
        yield [(f"Left out, since {explain(reason)}: {some_paths(paths)}", CAUTION)]


def some_paths(names: list[str]) -> str:
    return on_one_line(some_of(names, _MOST_NAMED))


def files_panel(session: Session, step: int, page: Page) -> FilesPanel:
    changes = changes_shown_at(session, step)
    rows = list(map(_viewer_row, page.of(changes)))
    return FilesPanel(rows, len(changes), list(map(safe, session.file_history.notes(step))))


def diff_page(session: Session, step: int, place: int, page: Page) -> DiffPage:
    changes = changes_shown_at(session, step)
    if not 0 <= place < len(changes):
        raise BadInput(f"file {place} is out of range: step {step} changed {len(changes):,}")
    return diff_of(changes[place], page)


def diff_of(change: FileChange, page: Page) -> DiffPage:
    lines = _lines_of(change)
    return DiffPage(list(map(_shortened, page.of(lines))), len(lines))


def changes_shown_at(session: Session, step: int) -> list[FileChange]:
    """The first step also has what came before it, for which the viewer has no other place."""
    history, is_first = session.file_history, session.turn(step) is session.turns[0]
    return [*(history.changes(0) if is_first and step else ()), *history.changes(step)]


def _viewer_row(change: FileChange) -> FileRow:
    row = file_row(change)
    return replace(
        row, remarks=", ".join(filter(None, ["before the first step" * (not change.step), row.remarks]))
    )


@lru_cache(maxsize=2)
def _lines_of(change: FileChange) -> list[str]:
    """Each page of a long diff would otherwise work it out again."""
    return change.diff_lines() or []


def _shortened(line: str) -> str:
    more = f" … {len(line) - _LONGEST_LINE:,} more characters" if len(line) > _LONGEST_LINE else ""
    return safe(line[:_LONGEST_LINE]) + more
