"""What `--all` adds to `fact` and `profile`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    from context_time_machine.analysis.session.session import Session

_STDOUT = "-"


def _csv_option(flag: str, what: str) -> Callable[[Any], Any]:
    help = f"With --all, write {what} as CSV, to a file or else to stdout."
    return click.option(flag, metavar="[FILE]", is_flag=False, flag_value=_STDOUT, help=help)


fleet_options = together(
    comparing_limit_options,
    click.option(
        "--all", "every_record", is_flag=True, help="Analyse every record, or all that the filters keep."
    ),
    selection_options,
    click.option("--forks", is_flag=True, help="With --all, count forks and experiments' samples too."),
    _csv_option("--csv", "the table"),
    _csv_option("--curve-csv", "the curve"),
    click.option(
        "--jobs",
        "-j",
        type=int,
        metavar="N",
        help="With --all, use N processes.  [default: one a core, up to 8]",
    ),
    click.option("--cluster", metavar="ADDRESS", help="With --all, use the Dask cluster of this scheduler."),
)


def open_one(
    reference: str, limit: int | None, strategies: tuple[str, ...], window: tuple[str, ...], **for_all: Any
) -> "Session":
    for name, value in for_all.items():
        if value is not False and value not in (None, ()):
            raise BadInput(f"--{name.replace('_', '-')} applies across records; add --all, or leave it out")
    return open_session(reference, limit, strategies[-1] if strategies else None, window)


def report_on_all(
    analyse: "Callable[..., FleetReport]",
    reference: str | None,
    *,
    full: bool,
    as_json: bool,
    csv: str | None,
    curve_csv: str | None,
    strategies: tuple[str, ...],
    window: tuple[str, ...],
    **options: Any,
) -> None:
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.fleet import fleet_view
    from context_time_machine.reports.fleet import remarks_on

    if reference is not None:
        raise BadInput(f"--all takes no record; to choose by name, give --name {reference}")
    _check_outputs([each for each in (_STDOUT if as_json else None, csv, curve_csv) if each is not None])
    with _progress() as progress:
        report = analyse(
            **options, strategy=strategies, window=windows_of(window), progress=progress, dir=directory()
        )
    for path, text in ((csv, report.to_csv), (curve_csv, report.curve_to_csv)):
        if path is not None:
            _write_csv(path, text())
    if as_json or _STDOUT in (csv, curve_csv):
        print_notes(remarks_on(report, full=True))
        if as_json:
            print_json(report.to_dict())
    else:
        terminal = Terminal()
        terminal.show(fleet_view(report, terminal.width, full=full))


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
