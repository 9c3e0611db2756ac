"""Commands about the files of a run's workspace."""

import click

from context_time_machine.cli.commands.common import (
    argument,
    directory,
    directory_option,
    json_option,
    print_json_rows,
    print_notes,
    record_argument,
    show_report,
)


@click.command()
@record_argument
@click.option("--step", type=int, metavar="N", help="Show only step N's changes.  [default: every step's]")
@click.option("--diff", is_flag=True, help="Show each change as a unified diff.")
@json_option
@directory_option
def files(reference: str, step: int | None, diff: bool, as_json: bool) -> None:
    """Show what each step changed in the workspace."""
    from context_time_machine.analysis.changes.files import files as changed_files

    changes = changed_files(reference, step=step, diff=diff, dir=directory())
    if as_json:
        print_notes(changes.notes)
        print_json_rows(changes.to_dict())
    else:
        from context_time_machine.cli.terminal import Terminal
        from context_time_machine.cli.views.files import files_view

        Terminal().show(files_view(changes, step, diff=diff))


@click.command()
@record_argument
@argument("folder", "DIR", "The folder to write into, which must be new or empty.")
@click.option(
    "--step",
    type=int,
    metavar="N",
    help="Write the files as they were when step N began.  [default: as the run ended]",
)
@json_option
@directory_option
def checkout(reference: str, folder: str, step: int | None, as_json: bool) -> None:
    """Write the workspace's files into a new or empty folder."""
    from context_time_machine.cli.views.files import checkout_view
    from context_time_machine.operations.checkout import checkout as write

    show_report(write(reference, folder, step=step, dir=directory()), checkout_view, as_json)
