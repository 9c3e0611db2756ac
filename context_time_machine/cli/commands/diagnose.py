"""The command that goes from a failed run to the step at which it went wrong."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.commands.common import (
    MISMATCH,
    RECORD_HELP,
    argument,
    directory,
    directory_option,
    json_option,
    print_json,
    usage_error,
)
from context_time_machine.cli.commands.fleet import (
    all_options,
    given_flags,
    refuse_without_all,
    report_on_all,
)
from context_time_machine.cli.commands.limits import open_session, window_option
from context_time_machine.cli.flags.diagnose import DIAGNOSE_FLAGS, refuse_stray_words, run_diagnosis
from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.reports.diagnosis.result import RunDiagnosis


class _WithCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)
        rest = super().parse_args(ctx, args)
        refuse_stray_words(words, ctx.params["command"])
        return rest


@click.command(cls=_WithCommand)
@argument("reference", "[REC]", f"{RECORD_HELP} Leave it out with --all.", required=False)
@click.option("--full", is_flag=True, help="Show every suspect, quotation and note, and not one screen.")
@json_option
@window_option
@all_options
@directory_option
def diagnose(
    reference: str | None,
    full: bool,
    as_json: bool,
    window: tuple[str, ...],
    every_record: bool,
    **options: Any,
) -> int:
    """Find where a failed run went wrong, and why.

    By itself it is offline, and ranks the suspect steps. --against compares the run with runs that passed,
    and --judge has a model read it.

    With a check on the outcome, such as --expect, or with --against and --prove, it proves the step and
    the cause by experiment. It shows one plan for all its calls first. CMD replaces the recorded command.

    With --all, it counts the offline findings across many records.
    """
    flags = {flag.name or "": options.pop(flag.name or "") for flag in DIAGNOSE_FLAGS}
    if every_record:
        _diagnose_all(reference, flags, full=full, as_json=as_json, window=window, **options)
        return 0
    if reference is None:
        raise usage_error("Missing argument 'REC': give a record, such as `last`, or --all")
    refuse_without_all(options)
    session = open_session(reference, None, None, window)
    show = partial(_show, full=full, as_json=as_json)
    found = run_diagnosis(show, record=session, dir=directory(), reads_pipe=True, **flags)
    show(found)
    return MISMATCH if found.error else 0


def _show(found: "RunDiagnosis", *, full: bool, as_json: bool) -> None:
    if as_json:
        print_json(found.to_dict())
        return
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.diagnosis import diagnosis_view

    terminal = Terminal()
    terminal.show(diagnosis_view(found, terminal.screen_width, full=full))


def _diagnose_all(reference: str | None, for_one_run: dict[str, Any], *, full: bool, **options: Any) -> None:
    from context_time_machine.operations.fleet import diagnose_all
    from context_time_machine.reports.diagnosis.many_runs import groups_report

    if flags := given_flags(for_one_run):
        what = flags[0].replace("--command", "CMD")
        raise BadInput(
            f"{what} is for one run, and --all reads each run alone, offline; leave one of them out"
        )
    report_on_all(diagnose_all, lambda found, _: groups_report(found, full=full), reference, **options)


diagnose.params[1:1] = DIAGNOSE_FLAGS
