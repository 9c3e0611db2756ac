"""The flags of `diagnose`, which the command and the shell share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common, experiments
from context_time_machine.cli.flags.common import flag

if TYPE_CHECKING:
    from context_time_machine.reports.diagnosis.result import RunDiagnosis

DIAGNOSE_FLAGS: list[click.Parameter] = [
    flag("against", "A run of the same task that passed. Repeatable.", "REC", multiple=True),
    *experiments.SPENDING,
]


def run_diagnosis(
    show: Callable[[RunDiagnosis], object], *, yes: bool, reads_pipe: bool, **flags: Any
) -> RunDiagnosis:
    from context_time_machine.cli.callbacks import for_samples, trust_asker
    from context_time_machine.operations.diagnose import DiagnoseRequest, plan, run

    planned = plan(DiagnoseRequest.from_keywords(**common.keywords_from(flags)), trust_asker())
    with for_samples(yes=yes, reads_pipe=reads_pipe) as callbacks:
        found = run(planned, callbacks)
    show(found)
    return found
