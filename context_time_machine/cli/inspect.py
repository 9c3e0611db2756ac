"""Commands that look inside one record."""

import click

from context_time_machine.cli.common import (
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)


@click.command()
@click.argument("reference", metavar="[REC]", default="last")
@directory_option
def replay(reference: str) -> None:
    """Walk through a record in the shell.

    Commands are read from a pipe too. REC is the newest record unless given.
    """
    from context_time_machine.analysis.session import load
    from context_time_machine.replay.shell.loop import run_shell

    run_shell(load(reference, dir=directory()), directory())


@click.command()
@record_argument
@click.option("--step", type=int, metavar="N", help="The step to show.  [default: the last]")
@click.option("--brief", is_flag=True, help="One line a message.")
@json_option
@directory_option
def show(reference: str, step: int | None, brief: bool, as_json: bool) -> None:
    """Show what the model saw at a step, and its reply."""
    from context_time_machine.analysis.session import load
    from context_time_machine.replay.terminal import Terminal
    from context_time_machine.replay.views.records import cautions
    from context_time_machine.replay.views.steps import step_view

    session = load(reference, dir=directory())
    if step is None:
        step = session.turns[-1].turn_number if session.turns else 1
    turn = session.turn(step)
    if as_json:
        print_json({"id": session.session_id, **turn.to_dict()})
    else:
        terminal = Terminal()
        terminal.show([*cautions(session), *step_view(turn, terminal.width, full=not brief)])


@click.command()
@record_argument
@click.argument("before", metavar="A", type=int)
@click.argument("after", metavar="B", type=int)
@click.option("--full", is_flag=True, help="List every message, and edited ones whole.")
@json_option
@directory_option
def diff(reference: str, before: int, after: int, full: bool, as_json: bool) -> None:
    """Show how the context changed from step A to step B."""
    from context_time_machine.analysis.diff import diff as compare
    from context_time_machine.analysis.session import load
    from context_time_machine.replay.terminal import Terminal
    from context_time_machine.replay.views.diff import diff_view

    session = load(reference, dir=directory())
    changes = compare(session, before, after)
    if as_json:
        print_json({"id": session.session_id, **changes.to_dict()})
    else:
        terminal = Terminal()
        terminal.show(diff_view(changes, terminal.width, full=full, how_to_unfold="--full"))
