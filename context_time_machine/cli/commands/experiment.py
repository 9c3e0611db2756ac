"""Commands that explain a step that went wrong, and test the explanation."""

from typing import Any

import click

from context_time_machine.cli.commands.common import (
    MISMATCH,
    argument,
    command_on,
    directory,
    directory_option,
    given_once,
    json_option,
    record_argument,
    show_report,
    usage_error,
)
from context_time_machine.cli.commands.limits import limit_options, open_session
from context_time_machine.cli.flags.experiments import BLAME_FLAGS, WHY_FLAGS, run_blame, run_why

_step_option = click.option(
    "--step", type=int, metavar="N", help="The step that went wrong, which `diagnose` finds.  [required]"
)


@click.command()
@record_argument
@argument("text", "[TEXT]", "What the model should have known, in quotes.", required=False)
@_step_option
@click.option("-f", "--fact", metavar="TEXT", help="Another way to give TEXT.")
@json_option
@limit_options
@directory_option
def why(reference: str, text: str | None, as_json: bool, **flags: Any) -> int:
    """Say what had become of a fact by a step, and test whether that is the cause.

    With no check it is offline. With one, such as --expect, it sends the step again with the fact put
    back, repeated or uncovered, and compares how often the reply passes. No tool is run.
    """
    from context_time_machine.reports.forks.causes import why_report

    flags["fact"] = given_once("TEXT", "--fact", text, flags["fact"])
    if flags["fact"] is None:
        raise usage_error('the fact is missing; give it after the record, as in `why last "the deadline"`')
    report = run_why(**_opened(reference, **flags))
    show_report(report, why_report, as_json)
    return MISMATCH if report.error else 0


@click.command()
@record_argument
@argument("good", "[GOOD]", "Another way to give --against.", required=False)
@_step_option
@json_option
@limit_options
@directory_option
def blame(reference: str, good: str | None, as_json: bool, **flags: Any) -> int:
    """Search for the messages whose return or removal fixes a step.

    It needs a check, such as --expect, and makes at most 150 calls unless told otherwise. No tool is run.
    """
    from context_time_machine.reports.forks.causes import blame_report

    flags["against"] = given_once("GOOD", "--against", good, flags["against"])
    report = run_blame(**_opened(reference, **flags))
    show_report(report, blame_report, as_json)
    return MISMATCH if report.error else 0


def _opened(
    reference: str, limit: int | None, strategy: str | None, window: tuple[str, ...], **flags: Any
) -> dict[str, Any]:
    if flags["step"] is None:
        finder = command_on("diagnose", reference)
        raise usage_error(
            f"Missing option '--step': give the step that went wrong, or find it with `{finder}`"
        )
    session = open_session(reference, limit, strategy, window)
    return flags | {"record": session, "dir": directory(), "reads_pipe": True}


why.params[4:4] = WHY_FLAGS
blame.params[3:3] = BLAME_FLAGS
