"""`timemachine fork`."""

from typing import Any

import click

from context_time_machine.cli.commands.common import (
    INTERRUPTED,
    MISMATCH,
    directory,
    directory_option,
    json_option,
    record_argument,
    show_report,
)
from context_time_machine.cli.flags.common import SET
from context_time_machine.cli.flags.fork import FORK_FLAGS, is_comparison, plan_fork, run_comparison


@click.command()
@record_argument
@click.option("--step", type=int, required=True, metavar="N", help="The first step to go live.")
@click.option(
    "--system", metavar="TEXT", multiple=True, help="Replace the system prompt. Several are compared."
)
@click.option("--model", metavar="NAME", multiple=True, help="Use another model. Several are compared.")
@click.option("--edit", type=(int, str), metavar="I TEXT", multiple=True, help="Replace message I's text.")
@click.option("--drop", type=int, metavar="I", multiple=True, help="Remove message I.")
@click.option(
    "--insert", type=(int, str, str), metavar="I ROLE TEXT", multiple=True, help="Add a message at I."
)
@click.option("--restore", metavar="STEP:I", multiple=True, help="Bring back message I of an earlier step.")
@click.option(
    "--tool-result", type=(str, str), metavar="CALL_ID TEXT", multiple=True, help="Replace a tool's result."
)
@json_option
@directory_option
def fork(reference: str, as_json: bool, **flags: Any) -> int:
    """Serve a record up to step N, then go live with edits.

    I is the position that `show --step N` prints. Edits can be repeated, and hold for every later
    request of that agent. CMD replaces the recorded command.

    With --samples, a check or several variants, it shows its plan, asks, and gives a table.
    """
    from context_time_machine.cli.callbacks import for_one_run
    from context_time_machine.operations.fork import run
    from context_time_machine.replay.fork.result import is_interruption
    from context_time_machine.reports.forks.result import fork_report

    flags |= {"record": reference, "dir": directory()}
    for name in ("system", "model"):
        if values := flags.pop(name):
            flags |= {f"{name}s": values} if values[1:] else {name: values[0]}
    if is_comparison(flags):
        from context_time_machine.reports.forks.comparison import comparison_report

        comparison = run_comparison(**flags, reads_pipe=True)
        show_report(comparison, comparison_report, as_json)
        return MISMATCH if comparison.error else 0
    plan = plan_fork(**flags)
    try:
        error = run(plan, for_one_run(keeps_stdout=as_json)).error
    finally:
        if plan.partial_result is not None:
            show_report(plan.partial_result, fork_report, as_json)
    return INTERRUPTED if is_interruption(error) else MISMATCH if error else 0


fork.params.insert(4, SET)
fork.params += FORK_FLAGS
