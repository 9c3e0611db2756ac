"""The workspace: what the steps changed in it, and a checkout of it."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text

from context_time_machine.cli.views.text import ADDED, BOLD, CHANGED, DIM, REMOVED, lay_out, line
from context_time_machine.common.wording import plural
from context_time_machine.reports.files import file_row, left_out_lines, on_one_line, some_paths, step_title

if TYPE_CHECKING:
    from context_time_machine.analysis.files.listing import FileChanges
    from context_time_machine.operations.checkout import Checkout

_STYLES = {"added": ADDED, "modified": CHANGED, "deleted": REMOVED}
_LINE_STYLES = {"+": ADDED, "-": REMOVED, "@": "cyan", " ": ""}


def files_view(changes: "FileChanges", step: int | None, *, diff: bool) -> Iterator[Text]:
    for number, group in groupby(changes, lambda change: change.step):
        yield line((step_title(number), BOLD))
        for change in group:
            row = file_row(change)
            remarks = row.remarks and f" ({row.remarks})"
            shown = line((f"  {row.change:<9}", _STYLES[row.change]), row.path, (remarks, DIM))
            shown.no_wrap = True
            yield shown
            if diff and (lines := change.diff_lines()):
                yield from (line((text, _LINE_STYLES.get(text[:1], DIM))) for text in lines)
                yield Text()
    if not changes:
        yield line("No file changed." if step is None else f"No file changed in step {step}.")
    yield from (line((note, CHANGED)) for note in changes.notes)


def checkout_view(result: "Checkout", width: int) -> Iterator[Text]:
    moments = {None: "the run ended", 0: "the run began"}
    moment = moments.get(result.step, f"step {result.step} began")
    yield line(f"Wrote {plural(len(result.files), 'file')} to {on_one_line(str(result.path))}, as {moment}.")
    yield from lay_out(left_out_lines(result.left_out), width)
    if result.masked:
        yield line((f"A secret was not found, so its mask stays in: {some_paths(result.masked)}", CHANGED))
    yield from (line((note, CHANGED)) for note in result.notes)
