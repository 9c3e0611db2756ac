"""`timemachine fork`."""

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.common import (
    INTERRUPTED,
    MISMATCH,
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)
from context_time_machine.errors import BadInput
from context_time_machine.replay.fork_flags import FORK_FLAGS, prepare, start

if TYPE_CHECKING:
    from context_time_machine.replay.forking.edits import Edit
    from context_time_machine.replay.forking.report import ForkReport


@click.command()
@record_argument
@click.option("--step", type=int, required=True, metavar="N", help="The first step to go live.")
@click.option("--system", metavar="TEXT", help="Replace the system prompt.")
@click.option("--model", metavar="NAME", help="Use another model.")
@click.option(
    "--set", "settings", metavar="PATH=JSON", multiple=True, help="Set a parameter; null removes it."
)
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
def fork(reference: str, step: int, as_json: bool, **given: Any) -> int:
    """Serve a record up to step N, then go live with edits.

    I is the position that `show --step N` prints. Edits can be repeated, and hold for every later
    request of that agent. CMD replaces the recorded command.
    """
    from context_time_machine.analysis.loader import load
    from context_time_machine.replay.forking.draft import Draft

    edits = _edits(given)
    draft = Draft(load(reference, dir=directory()), step)
    draft.add(*edits)
    prepared = prepare(draft, given, directory())
    try:
        start(prepared, given, stdout_to_stderr=as_json)
    finally:
        if prepared.report is not None:
            _show(prepared.report, as_json)
    assert prepared.report is not None
    if (prepared.report.error or "").startswith("KeyboardInterrupt"):
        return INTERRUPTED
    return MISMATCH if prepared.report.error else 0


fork.params += FORK_FLAGS


def _edits(given: dict[str, Any]) -> "list[Edit]":
    from context_time_machine.replay.forking.edits import collect, parse_setting

    settings = [each.partition("=") for each in given["settings"]]
    if any(not equals for _, equals, _ in settings):
        raise BadInput("--set takes PATH=JSON, as in --set temperature=0")
    edits = collect(
        **{
            name: given[name]
            for name in ("system", "model", "edit", "drop", "insert", "restore", "tool_result")
        }
    )
    return [*edits, *(parse_setting(path, text) for path, _, text in settings)]


def _show(report: "ForkReport", as_json: bool) -> None:
    from context_time_machine.replay.terminal import Terminal
    from context_time_machine.replay.views.fork import fork_view

    if as_json:
        print_json(report.to_dict())
    else:
        terminal = Terminal()
        terminal.show(fork_view(report, terminal.width))
