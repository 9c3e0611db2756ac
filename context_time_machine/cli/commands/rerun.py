"""`timemachine rerun`."""

from typing import Any

import click

from context_time_machine.cli.commands.common import (
    MISMATCH,
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)
from context_time_machine.cli.flags.fork import RESTART_FLAGS


@click.command()
@record_argument
@click.option("--live-tools", is_flag=True, help="Run the tools for real, and report results that changed.")
@click.option(
    "--allow-host",
    "allow_hosts",
    metavar="HOST",
    multiple=True,
    help="Allow other HTTP requests to it. Repeatable.",
)
@json_option
@directory_option
def rerun(reference: str, as_json: bool, **flags: Any) -> int:
    """Run the agent's code again, offline, from a record.

    CMD replaces the recorded command. The exit status is 1 if the run does not match the record.
    """
    from context_time_machine.cli.callbacks import for_one_run, trust_asker
    from context_time_machine.common.wording import safe
    from context_time_machine.operations.rerun import RerunRequest, plan, run

    request = RerunRequest(record=reference, dir=directory(), **flags)
    report = run(plan(request, trust_asker()), for_one_run(keeps_stdout=as_json))
    # On stderr, so that stdout is the program's own, as it is under `record`.
    click.echo(safe(str(report)), err=True)
    if as_json:
        print_json(report.to_dict())
    return 0 if report.matched else MISMATCH


rerun.params += RESTART_FLAGS
