"""Options and output that the commands share."""

import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import click

if TYPE_CHECKING:
    from rich.text import Text

MISMATCH, BAD_INPUT, INTERRUPTED = 1, 2, 130

_DIRECTORY = "timemachine.directory"


class _Report(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=_Report)


def _remember_directory(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        context.meta[_DIRECTORY] = value


# Accepted before the command's name and after it.
directory_option = click.option(
    "--dir",
    metavar="DIR",
    expose_value=False,
    callback=_remember_directory,
    help="Where records are kept.  [default: $TIMEMACHINE_DIR, else .timemachine]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
record_argument = click.argument("reference", metavar="REC")


def directory() -> str | None:
    chosen: str | None = click.get_current_context().meta.get(_DIRECTORY)
    return chosen


def replay_command(record_id: str) -> str:
    chosen = directory()
    return shlex.join(["timemachine", "replay", record_id, *(["--dir", chosen] if chosen else [])])


def show_report(report: R, view: "Callable[[R, int], Iterable[Text]]", as_json: bool) -> None:
    from context_time_machine.replay.terminal import Terminal

    if as_json:
        print_json(report.to_dict())
    else:
        terminal = Terminal()
        terminal.show(view(report, terminal.width))


def print_notes(notes: list[str]) -> None:
    """Beside a JSON document, so on stderr."""
    for note in notes:
        from context_time_machine.replay.views.text import safe

        click.echo(safe(note), err=True)


def print_json(document: Any) -> None:
    from context_time_machine.records.jsonio import dumps_strictly

    # ASCII, so that recorded escape sequences and half emojis are inert in any terminal.
    click.echo(dumps_strictly(document, indent=2).replace("\x7f", "\\u007f"))
