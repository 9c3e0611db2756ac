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
from context_time_machine.cli.flags.common import SET, settings
from context_time_machine.cli.flags.fork import FORK_FLAGS, compare, is_comparison, prepare, start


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
def fork(reference: str, step: int, as_json: bool, **given: Any) -> int:
    """Serve a record up to step N, then go live with edits.

    I is the position that `show --step N` prints. Edits can be repeated, and hold for every later
    request of that agent. CMD replaces the recorded command.

    With --samples, a check or several variants, it shows its plan, asks, and gives a table.
    """
    from context_time_machine.analysis.session.loader import load
    from context_time_machine.cli.views.fork import fork_view
    from context_time_machine.history.edits import collect
    from context_time_machine.replay.fork.draft import Draft
    from context_time_machine.replay.fork.report import was_interrupted

    varied = {name: given[name] if len(given[name]) > 1 else () for name in ("system", "model")}
    shared = {name: given[name][0] for name in varied if len(given[name]) == 1}
    shared |= {name: given[name] for name in ("edit", "drop", "insert", "restore", "tool_result")}
    edits = [*collect(**shared), *settings(given["set"])]
    draft = Draft(load(reference, dir=directory()), step)
    draft.add(*edits)
    if is_comparison(given) or any(varied.values()):
        from context_time_machine.cli.views.comparison import comparison_view

        comparison = compare(draft, given, directory(), varied["system"], varied["model"], reads_pipe=True)
        show_report(comparison, comparison_view, as_json)
        return MISMATCH if comparison.error else 0
    prepared = prepare(draft, given, directory())
    try:
        start(prepared, draft, given, stdout_to_stderr=as_json)
    finally:
        if prepared.report is not None:
            show_report(prepared.report, fork_view, as_json)
    assert prepared.report is not None
    if was_interrupted(prepared.report):
        return INTERRUPTED
    return MISMATCH if prepared.report.error else 0


fork.params.insert(4, SET)
fork.params += FORK_FLAGS
