"""`timemachine rerun`, and the options that it shares with `fork`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from context_time_machine.cli.common import (
    MISMATCH,
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)

F = TypeVar("F", bound=Callable[..., Any])

_RESTART_OPTIONS = (
    click.option(
        "--ignore",
        metavar="RULE",
        multiple=True,
        help="Let text that matches a regular expression differ, or the value at a JSON path such as "
        "$.metadata.id. Repeatable.",
    ),
    click.option(
        "--setup", metavar="CMD", help="A shell command to run first, to put the agent's files back."
    ),
    click.option("--allow-masks", is_flag=True, help="Pass on a mask whose real value is not known."),
    click.option("--trust", is_flag=True, help="Use the command or URL of a record that somebody else made."),
    json_option,
    directory_option,
    click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]"),
)


def restart_options(function: F) -> F:
    for option in reversed(_RESTART_OPTIONS):
        function = option(function)
    return function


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
@restart_options
def rerun(
    reference: str,
    live_tools: bool,
    hosts: tuple[str, ...],
    ignore: tuple[str, ...],
    setup: str | None,
    allow_masks: bool,
    trust: bool,
    as_json: bool,
    command: tuple[str, ...],
) -> int:
    """Run the agent's code again, offline, from a record.

    CMD replaces the recorded command. The exit status is 1 if the run does not match the record.
    """
    from context_time_machine.replay.questions import confirmer
    from context_time_machine.replay.rerun import rerun as prepare
    from context_time_machine.replay.restart import Restart
    from context_time_machine.replay.views.text import safe

    prepared = prepare(
        reference,
        ignore=ignore,
        live_tools=live_tools,
        allow_hosts=hosts,
        allow_masks=allow_masks,
        dir=directory(),
    )
    report = prepared.restart(
        Restart(command=command, setup=setup, confirm=confirmer(trust), stdout_to_stderr=as_json)
    )
    # On stderr, so that stdout is the program's own, as it is under `record`.
    click.echo(safe(str(report)), err=True)
    if as_json:
        print_json(report.to_dict())
    return 0 if report.matched else MISMATCH
