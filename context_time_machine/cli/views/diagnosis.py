"""A diagnosis on one screen."""

from rich.text import Text

from context_time_machine.cli.views.text import lay_out
from context_time_machine.reports.diagnosis.result import RunDiagnosis
from context_time_machine.reports.diagnosis.screen import SHORTER, WHOLE, diagnosis_report

# A screen of 24 rows also holds the prompt.
_ROWS = 23
# Longer rows of prose are hard to read.
_WIDEST = 120


def diagnosis_view(found: RunDiagnosis, width: int, *, full: bool, in_shell: bool = False) -> list[Text]:
    """The longest form that fits. The next command is never cut, so the rest gives way to it."""
    for detail in (WHOLE,) if full else SHORTER:
        lines = list(lay_out(diagnosis_report(found, detail, in_shell=in_shell), min(width, _WIDEST)))
        if sum(max(1, -(-line.cell_len // width)) for line in lines) <= _ROWS:
            break
    return lines
