"""The workspace: what the steps changed in it, and a checkout of it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text

from context_time_machine.analysis.files.change import FileChange, explain
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import ADDED, BOLD, CHANGED, DIM, REMOVED, line
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.wording import plural, safe

if TYPE_CHECKING:
    from context_time_machine.analysis.files.listing import FileChanges
    from context_time_machine.operations.checkout import Checkout

_STYLES = {"added": ADDED, "modified": CHANGED, "deleted": REMOVED}
_LINE_STYLES = {"+": ADDED, "-": REMOVED, "@": "cyan", " ": ""}
_MOST_NAMED = 8


def on_one_line(text: str) -> str:
    """A file's name may hold anything but a slash."""
    return safe(text.replace("\n", "\\n").replace("\t", "\\t"))


def name_of(change: FileChange) -> str:
    return on_one_line(change.path) + "/" * (change.kind == "folder")


def remarks_on(change: FileChange) -> str:
    return on_one_line(", ".join(change.remarks))


def step_title(step: int) -> str:
    return f"Step {step}" if step else "Before the first step"


def files_view(changes: "FileChanges", step: int | None, *, diff: bool) -> Iterator[Text]:
    for number, group in groupby(changes, lambda each: each.step):
        yield line((step_title(number), BOLD))
        for each in group:
            remarks = remarks_on(each)
            row = line(
                (f"  {each.change:<9}", _STYLES[each.change]),
                name_of(each),
                (remarks and f" ({remarks})", DIM),
            )
            row.no_wrap = True
            yield row
            if diff and (lines := each.diff_lines()):
                yield from (line((text, _LINE_STYLES.get(text[:1], DIM))) for text in lines)
                yield Text()
    if not changes:
        yield line("No file changed." if step is None else f"No file changed in step {step}.")
    yield from (line((note, CHANGED)) for note in changes.notes)


def step_files_view(session: Session, step: int) -> Iterator[Text]:
    """One line, or none if the step changed nothing. Damaged snapshots must not hide the step itself."""
    try:
        history = session.file_history
        changes = history.changes(step)
        if changes:
            yield changed_files_line("Files: ", [(name_of(change), change.change) for change in changes])
        if history.exists and not history.is_known(step):
            yield from (line((note, DIM)) for note in history.notes(step))
    except DamagedRecord as error:
        yield line(("Files: ", BOLD), (f"unknown, since {error}", CHANGED))


def changed_files_line(label: str, changes: Sequence[tuple[str, str]]) -> Text:
    """Each is a path, and what became of it."""
    return line((label, BOLD), _some([f"{path} ({change})" for path, change in changes]))


def checkout_view(result: "Checkout", width: int) -> Iterator[Text]:
    moments = {None: "the run ended", 0: "the run began"}
    moment = moments.get(result.step, f"step {result.step} began")
    yield line(f"Wrote {plural(len(result.files), 'file')} to {on_one_line(str(result.path))}, as {moment}.")
    for reason in dict.fromkeys(result.left_out.values()):
        paths = [path for path, each in result.left_out.items() if each == reason]
        yield line((f"Left out, since {explain(reason)}: {_some(paths)}", CHANGED))
    if result.masked:
        yield line((f"A secret was not found, so its mask stays in: {_some(result.masked)}", CHANGED))
    yield from (line((note, CHANGED)) for note in result.notes)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return on_one_line(", ".join(names[:_MOST_NAMED])) + more
