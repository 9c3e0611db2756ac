"""`timemachine rerun`."""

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
    "hosts",
    metavar="HOST",
    multiple=True,
    help="Allow other HTTP requests to it. Repeatable.",
)
@json_option
@directory_option
def rerun(
    reference: str,
    live_tools: bool,
    hosts: tuple[str, ...],
    ignore: tuple[str, ...],
    setup: str | None,
    current: tuple[str, ...],
    in_place: bool,
    allow_effects: bool,
    allow_masks: bool,
    trust: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> int:
    """Run the agent's code again, offline, from a record.

    CMD replaces the recorded command. The exit status is 1 if the run does not match the record.
    """
    from context_time_machine.cli.questions import confirmer
    from context_time_machine.common.wording import safe
    from context_time_machine.operations.rerun import rerun as prepare
    from context_time_machine.replay.launch.restart import Restart

    prepared = prepare(
        reference,
        ignore=ignore,
        live_tools=live_tools,
        allow_hosts=hosts,
        allow_masks=allow_masks,
        allow_effects=allow_effects,
        in_place=in_place,
        dir=directory(),
    )
    report = prepared.restart(
        Restart(
            command=command, setup=setup, current=current, confirm=confirmer(trust), stdout_to_stderr=as_json
        )
    )
    # On stderr, so that stdout is the program's own, as it is under `record`.
    click.echo(safe(str(report)), err=True)
    if as_json:
        print_json(report.to_dict())
    return 0 if report.matched else MISMATCH


rerun.params += RESTART_FLAGS
