"""The commands that open the shell."""

import os
from typing import Any

import click

from context_time_machine.cli.commands.common import RECORD_HELP, argument, directory, directory_option
from context_time_machine.cli.commands.limits import limit_options, open_session


@click.command()
@argument("reference", "[REC]", f"{RECORD_HELP}  [default: last]", default="last")
@limit_options
@directory_option
def replay(reference: str, **limits: Any) -> None:
    """Walk through a record in the shell.

    Commands are read from a pipe too.
    """
    from context_time_machine.cli.shell.loop import run_shell

    if reference == "-":
        raise click.UsageError(
            "the shell reads its commands from stdin; pipe the log to `timemachine load -`"
        )
    run_shell(open_session(reference, **limits), directory())


@click.command()
@directory_option
def demo() -> None:
    """Record an example agent twice, and open the run that went wrong.

    It needs no key and no network: the model is a scripted stand-in on this machine.
    """
    from context_time_machine.analysis.session.loader import load
    from context_time_machine.cli.shell.loop import run_shell
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.demo.story import record_both_runs, tell

    # The demo promises no download, not even tiktoken's vocabulary.
    os.environ["TIMEMACHINE_OFFLINE"] = "1"
    good, bad = record_both_runs(directory())
    Terminal().show(tell(good, bad))
    run_shell(load(bad.run.path), directory())
