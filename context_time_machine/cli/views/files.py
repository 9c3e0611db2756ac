"""The workspace: what the steps changed in it, and a checkout of it."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text

from context_time_machine.cli.views.text import Shown, line
from context_time_machine.common.wording import plural
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, GOOD, STRONG
from context_time_machine.reports.files import file_row, left_out_lines, on_one_line, some_paths, step_title

if TYPE_CHECKING:
    from context_time_machine.analysis.changes.files import FileChanges
    from context_time_machine.operations.checkout import Checkout

_STYLES = {"added": GOOD, "modified": CAUTION, "deleted": BAD}
_LINE_STYLES = {"+": GOOD, "-": BAD, "@": "cyan", " ": ""}


def files_view(changes: "FileChanges", step: int | None, *, diff: bool) -> Iterator[Shown]:
    for number, group in groupby(changes, lambda change: change.step):
        yield line((step_title(number), STRONG))
        for change in group:
            row = file_row(change)
            remarks = row.remarks and f" ({row.remarks})"
            shown = line((f"  {row.change:<9}", _STYLES[row.change]), row.path, (remarks, ASIDE))
            shown.no_wrap = True
            yield shown
            if diff and (lines := change.diff_lines()):
                yield from (line((text, _LINE_STYLES.get(text[:1], ASIDE))) for text in lines)
                yield Text()
    if not changes:
        yield line("No file changed." if step is None else f"No file changed in step {step}.")
    yield from (line((note, CAUTION)) for note in changes.notes)


def checkout_view(result: "Checkout") -> Iterator[Shown]:
    moments = {None: "the run ended", 0: "the run began"}
    moment = moments.get(result.step, f"step {result.step} began")
    yield line(f"Wrote {plural(len(result.files), 'file')} to {on_one_line(str(result.path))}, as {moment}.")
    yield from left_out_lines(result.left_out)
    if result.masked:
        yield line((f"A secret was not found, so its mask stays in: {some_paths(result.masked)}", CAUTION))
    yield from (line((note, CAUTION)) for note in result.notes)
