"""Commands that explain a step that went wrong, and test the explanation."""

from typing import Any

import click

from context_time_machine.cli.commands.common import (
    MISMATCH,
    directory,
    directory_option,
    json_option,
    record_argument,
    show_report,
)
from context_time_machine.cli.commands.limits import limit_options, open_session
from context_time_machine.cli.flags.experiments import BLAME_FLAGS, WHY_FLAGS, run_blame, setup_from

_step_option = click.option("--step", type=int, required=True, metavar="N", help="The step that went wrong.")


@click.command()
@record_argument
@_step_option
@click.option("-f", "--fact", required=True, metavar="TEXT", help="What the model should have known.")
@json_option
@limit_options
@directory_option
def why(reference: str, step: int, fact: str, as_json: bool, **given: Any) -> int:
    """Say what had become of a fact by a step, and test whether that is the cause.

    With no check it is offline. With one, such as --expect, it sends the step again with the fact put
    back, repeated or uncovered, and compares how often the reply passes. No tool is run.
    """
    from context_time_machine.analysis.facts.tracker import FactTracker
    from context_time_machine.cli.views.experiments import why_view
    from context_time_machine.replay.experiments.why.run import explain

    setup = setup_from(given, directory(), reads_pipe=True)
    session = open_session(reference, given["limit"], given["strategy"], given["window"])
    tracker = FactTracker(embedding_model=given["embedding_model"])
    report = explain(
        session, step, fact, tracker, setup, regex=given["regex"], embedding_model=given["embedding_model"]
    )
    show_report(report, why_view, as_json)
    return MISMATCH if report.error else 0


@click.command()
@record_argument
@_step_option
@json_option
@limit_options
@directory_option
def blame(reference: str, step: int, as_json: bool, **given: Any) -> int:
    """Search for the messages whose return or removal fixes a step.

    It needs a check, such as --expect, and makes at most 150 calls unless told otherwise. No tool is run.
    """
    from context_time_machine.cli.views.experiments import blame_view

    setup = setup_from(given, directory(), reads_pipe=True)
    session = open_session(reference, given["limit"], given["strategy"], given["window"])
    report = run_blame(session, step, given, setup)
    show_report(report, blame_view, as_json)
    return MISMATCH if report.error else 0


why.params[3:3] = WHY_FLAGS
blame.params[2:2] = BLAME_FLAGS
