"""Commands that look inside one record."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.commands.common import (
    RECORD_HELP,
    argument,
    directory_option,
    json_option,
    print_json,
    print_notes,
    record_argument,
    usage_error,
)
from context_time_machine.cli.commands.fleet import fleet_options, open_one, report_on_retention
from context_time_machine.cli.commands.limits import check_models, limit_options, open_session
from context_time_machine.cli.flags.common import PRICE, prices

if TYPE_CHECKING:
    from context_time_machine.analysis.session.session import Session


@click.command()
@record_argument
@click.option("--step", type=int, metavar="N", help="The step to show.  [default: the last]")
@click.option("--brief", is_flag=True, help="Show each message on one line.")
@json_option
@limit_options
@directory_option
def show(reference: str, step: int | None, brief: bool, as_json: bool, **limits: Any) -> None:
    """Show what the model saw at a step, and its reply."""
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.steps import step_view
    from context_time_machine.reports.files import step_files
    from context_time_machine.reports.record import preamble

    session = open_session(reference, **limits)
    if step is None:
        step = session.turns[-1].turn_number if session.turns else 1
    turn = session.turn(step)
    if as_json:
        _print_report(session, turn.to_dict())
    else:
        terminal = Terminal()
        shown = step_view(session, turn, terminal.width, full=not brief)
        terminal.show([*preamble(session), *shown, *step_files(session, step)])


@click.command()
@record_argument
@argument("before", "A", "The number of the step to compare from.", type=int)
@argument("after", "B", "The number of the step to compare to.", type=int)
@click.option("--full", is_flag=True, help="List every change, and show edited messages in full.")
@json_option
@limit_options
@directory_option
def diff(reference: str, before: int, after: int, full: bool, as_json: bool, **limits: Any) -> None:
    """Show how the context changed from step A to step B."""
    from context_time_machine.analysis.changes.diff import diff as compare
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.reports.diff import diff_report
    from context_time_machine.reports.record import preamble

    session = open_session(reference, **limits)
    changes = compare(session, before, after)
    if as_json:
        _print_report(session, changes.to_dict())
    else:
        Terminal().show([*preamble(session), *diff_report(changes, full=full, how_to_unfold="--full")])


@click.command()
@argument("reference", "[REC]", f"{RECORD_HELP} Leave it out with --all.", required=False)
@click.option("--full", is_flag=True, help="List every step and every finding, or with --all every record.")
@json_option
@fleet_options
@click.option(
    "--agent", metavar="NAME", help="With --all, the agent whose opening context to follow.  [default: main]"
)
@directory_option
def profile(
    reference: str | None,
    full: bool,
    as_json: bool,
    price: tuple[str, ...],
    every_record: bool,
    **options: Any,
) -> None:
    """Show where the tokens and the money went, and what left the context.

    With --all, show how long the opening context lasts, across many records.
    """
    by_model = prices(price)
    if every_record:
        from context_time_machine.operations.fleet import profile_all

        report_on_retention(
            partial(profile_all, price=by_model), reference, full=full, as_json=as_json, **options
        )
        return
    if reference is None:
        raise usage_error("Missing argument 'REC': give a record, or --all")
    from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.step_tables import profile_view
    from context_time_machine.reports.record import preamble

    analyzer = TokenAnalyzer(price=by_model)
    session = open_one(reference, **options)
    check_models(session, by_model, "--price")
    found = analyzer.analyze_session(session)
    if as_json:
        _print_report(session, found.to_dict())
    else:
        terminal = Terminal()
        shown = profile_view(found, terminal.width, full=full, how_to_unfold="--full")
        terminal.show([*preamble(session), *shown])


def _print_report(session: "Session", fields: dict[str, Any]) -> None:
    print_notes(session.notes)
    print_json(
        {
            "id": session.session_id,
            "outcome": session.outcome.to_dict() if session.outcome else None,
            **fields,
        }
    )


profile.params.append(PRICE)
