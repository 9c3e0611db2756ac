"""The flags of `diagnose`, which the command and the shell share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common, experiments
from context_time_machine.cli.flags.common import flag
from context_time_machine.cli.flags.fork import RESTART_FLAGS
from context_time_machine.common.errors import BadInput, TimeMachineError

if TYPE_CHECKING:
    from context_time_machine.reports.diagnosis.result import RunDiagnosis

DIAGNOSE_FLAGS: list[click.Parameter] = [
    flag("against", "A run of the same task that passed. Repeatable.", "REC", multiple=True),
    flag("prove", "With --against and no check, test the good run's action by experiment."),
    *experiments.CHECKS,
    flag("agent", "Check this agent's last reply.  [default: the one that spoke last]", "NAME"),
    flag(
        "samples", "How often a step is sent to confirm a fix.  [default: until it is clear]", "K", type=int
    ),
    *experiments.SPENDING,
    flag("direct", "Only send single steps again: start no program, and run no tool."),
    flag("max-steps", "Stop each fork after N live steps.  [default: twice those left]", "N", type=int),
    flag("model", "The model that made an imported log, if the log does not say.", "NAME"),
    flag("provider", "Send single steps through this vendor or API family, such as anthropic.", "NAME"),
    *common.DESTINATION,
    flag("redact", "In forks, also mask text that matches.", "REGEX", multiple=True),
    # In place, each fork would find the files as the one before left them.
    *(option for option in RESTART_FLAGS if option.name != "in_place"),
]


def refuse_stray_words(words: Sequence[str], command: Sequence[str]) -> None:
    """A second record, given without its flag, must not be started as the agent's program."""
    if command and list(words[-len(command) - 1 :]) != ["--", *command]:
        raise BadInput(
            f"{command[0]!r} is not a flag; name a run that passed with --against, "
            "or put a command to fork after --"
        )


def run_diagnosis(
    show_unfinished: Callable[[RunDiagnosis], object], *, yes: bool, reads_pipe: bool, **flags: Any
) -> RunDiagnosis:
    """Before an error, such as that of a refused plan, what was found so far goes to `show_unfinished`."""
    from context_time_machine.cli.callbacks import for_samples, trust_asker
    from context_time_machine.operations.diagnose import DiagnoseRequest, plan, run

    flags["prove"] = flags["prove"] or yes
    planned = plan(DiagnoseRequest.from_keywords(**common.keywords_from(flags)), trust_asker())
    try:
        with for_samples(yes=yes, reads_pipe=reads_pipe) as callbacks:
            found = run(planned, callbacks)
        if planned.refusal:
            raise planned.refusal
    except (TimeMachineError, OSError, KeyboardInterrupt):
        show_unfinished(planned.partial_result)
        raise
    return found
