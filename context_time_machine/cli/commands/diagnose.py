"""The command that goes from a failed run to the step at which it went wrong."""

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.commands.common import (
    MISMATCH,
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)
from context_time_machine.cli.commands.limits import open_session
from context_time_machine.cli.flags.diagnose import DIAGNOSE_FLAGS, run_diagnosis

if TYPE_CHECKING:
    from context_time_machine.reports.diagnosis.result import RunDiagnosis


@click.command()
@record_argument
@click.option("--full", is_flag=True, help="Show every suspect, quotation and note, and not one screen.")
@json_option
@directory_option
def diagnose(reference: str, full: bool, as_json: bool, **flags: Any) -> int:
    """Find where a failed run went wrong, and why."""

    def show(found: "RunDiagnosis") -> None:
        if as_json:
            print_json(found.to_dict())
            return
        from context_time_machine.cli.terminal import Terminal
        from context_time_machine.cli.views.diagnosis import diagnosis_view

        terminal = Terminal()
        terminal.show(diagnosis_view(found, terminal.screen_width, full=full))

    session = open_session(reference, None, None, ())
    found = run_diagnosis(show, record=session, dir=directory(), reads_pipe=True, **flags)
    return MISMATCH if found.error else 0


diagnose.params[1:1] = DIAGNOSE_FLAGS
