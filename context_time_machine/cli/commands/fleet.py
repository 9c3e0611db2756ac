"""What `--all` adds to `fact`, `profile` and `diagnose`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from context_time_machine.cli.commands.common import (
    directory,
    print_json,
    print_notes,
    selection_options,
    together,
)
from context_time_machine.cli.commands.limits import comparing_limit_options, open_session, windows_of
from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.analysis.fleet.results import FleetReport
    from context_time_machine.analysis.fleet.suspect_groups import FleetDiagnosis
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.cli.views.text import Shown

R = TypeVar("R", bound="FleetReport | FleetDiagnosis")

_STDOUT = "-"


def _csv_option(flag: str, what: str) -> Callable[[Any], Any]:
    help = f"With --all, write {what} as CSV, to a file or else to stdout."
    return click.option(flag, metavar="[FILE]", is_flag=False, flag_value=_STDOUT, help=help)


all_options = together(
    click.option(
        "--all", "every_record", is_flag=True, help="Analyse every record, or all that the filters keep."
    ),
    selection_options,
    click.option("--forks", is_flag=True, help="With --all, count forks and experiments' samples too."),
    _csv_option("--csv", "the table"),
    click.option(
        "--jobs",
        "-j",
        type=int,
        metavar="N",
        help="With --all, use N processes.  [default: one a core, up to 8]",
    ),
    click.option("--cluster", metavar="ADDRESS", help="With --all, use the Dask cluster of this scheduler."),
)
fleet_options = together(comparing_limit_options, all_options, _csv_option("--curve-csv", "the curve"))


def given_flags(values: dict[str, Any]) -> list[str]:
    given = (name for name, value in values.items() if value is not False and value not in (None, ()))
    return [f"--{name.replace('_', '-')}" for name in given]


def refuse_without_all(for_all: dict[str, Any]) -> None:
    if flags := given_flags(for_all):
        raise BadInput(f"{flags[0]} applies across records; add --all, or leave it out")


def open_one(
    reference: str, limit: int | None, strategies: tuple[str, ...], window: tuple[str, ...], **for_all: Any
) -> "Session":
    refuse_without_all(for_all)
    return open_session(reference, limit, strategies[-1] if strategies else None, window)


def report_on_retention(
    analyse: "Callable[..., FleetReport]",
    reference: str | None,
    *,
    full: bool,
    strategies: tuple[str, ...],
    **options: Any,
) -> None:
    from context_time_machine.cli.views.fleet import fleet_view

    report_on_all(analyse, partial(fleet_view, full=full), reference, strategy=strategies, **options)


def report_on_all(
    analyse: Callable[..., R],
    view: "Callable[[R, int], Iterable[Shown]]",
    reference: str | None,
    *,
    as_json: bool,
    csv: str | None,
    curve_csv: str | None = None,
    window: tuple[str, ...],
    **options: Any,
) -> None:
    """`view` is given the report and the terminal's width."""
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.reports.fleet import remarks_on

    if reference is not None:
        raise BadInput(f"--all takes no record; to choose by name, give --name {reference}")
    _check_outputs([each for each in (_STDOUT if as_json else None, csv, curve_csv) if each is not None])
    with _progress() as progress:
        report = analyse(**options, window=windows_of(window), progress=progress, dir=directory())
    if csv is not None:
        _write_csv(csv, report.to_csv())
    if curve_csv is not None:
        _write_csv(curve_csv, cast("FleetReport", report).curve_to_csv())
    if as_json or _STDOUT in (csv, curve_csv):
        print_notes(remarks_on(report, full=True))
        if as_json:
            print_json(report.to_dict())
    else:
        terminal = Terminal()
        terminal.show(view(report, terminal.width))


def _check_outputs(paths: list[str]) -> None:
    """Before the work, which may take minutes."""
    from context_time_machine.records.store.output import refuse_stored_file

    if len({each if each == _STDOUT else os.path.realpath(each) for each in paths}) < len(paths):
        raise BadInput(
            "two of --json, --csv and --curve-csv would write to one place; give each CSV its own file"
        )
    for path in set(paths) - {_STDOUT}:
        place = path if os.path.exists(path) else os.path.dirname(path) or os.curdir
        if not path or os.path.isdir(path) or not os.access(place, os.W_OK):
            raise BadInput(f"cannot write a file at {path!r}; check the path")
        refuse_stored_file(Path(path))


def _write_csv(path: str, text: str) -> None:
    from context_time_machine.common.wording import safe
    from context_time_machine.records.store.output import write_output

    if path != _STDOUT:
        write_output(Path(path), [text.encode()], is_private=False)
    elif sys.stdout.isatty():
        click.echo(safe(text), nl=False)
    else:
        click.echo(text.encode(), nl=False)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None] | None]:
    """A plain count, since a bar's thread would be running when the workers are forked."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda done, total: click.echo(f"\r{done:,} of {total:,} records", nl=False, err=True)
    finally:
        click.echo("\r\x1b[K", nl=False, err=True)
