"""Options and output that the commands share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import click

from context_time_machine.common import command_lines

if TYPE_CHECKING:
    from context_time_machine.cli.views.text import Shown

MISMATCH, BAD_INPUT, INTERRUPTED = 1, 2, 130

_DIRECTORY = "timemachine.directory"


class _Report(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


T = TypeVar("T")
R = TypeVar("R", bound=_Report)
F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class _Argument(click.Argument):
    """Before 8.5, click takes no help for an argument."""

    def __init__(self, names: Sequence[str], *, help: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.help = help


def argument(name: str, metavar: str, help: str, **settings: Any) -> Callable[[F], F]:
    return click.argument(name, cls=_Argument, metavar=metavar, help=help, **settings)


def given_once(what: str, flag: str, positional: T | None, flagged: T | None) -> T | None:
    """For a value that may be an argument or a flag. `what` is the argument's name."""
    if positional is not None and flagged is not None:
        raise usage_error(f"{what} is given twice, as the argument {positional!r} and by {flag}; keep one")
    return flagged if positional is None else positional


def usage_error(message: str) -> click.UsageError:
    return click.UsageError(message, click.get_current_context())


def _remember_directory(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        context.meta[_DIRECTORY] = value


# Accepted before the command's name and after it.
directory_option = click.option(
    "--dir",
    metavar="DIR",
    expose_value=False,
    callback=_remember_directory,
    help="The folder where records are kept.  [default: $TIMEMACHINE_DIR, else .timemachine]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
RECORD_HELP = "The record: its id, its name, the start of either, `last`, its path, or a log file."
record_argument = argument("reference", "REC", RECORD_HELP)
redact_option = click.option(
    "--redact", metavar="REGEX", multiple=True, help="Also mask any text that matches REGEX. Repeatable."
)
selection_options = together(
    click.option(
        "--name", metavar="GLOB", multiple=True, help="Keep only records whose name matches GLOB. Repeatable."
    ),
    click.option(
        "--since", metavar="WHEN", help="Keep only runs since a date (2026-03-14) or an age (12h, 7d)."
    ),
    click.option("--until", metavar="WHEN", help="Keep only runs up to the end of a date, or up to an age."),
    click.option(
        "--outcome",
        metavar="WORD",
        multiple=True,
        help="Keep only runs whose outcome is passed, failed or unknown, or has this label. Repeatable.",
    ),
)


def directory() -> str | None:
    chosen: str | None = click.get_current_context().meta.get(_DIRECTORY)
    return chosen


def command_on(verb: str, reference: str) -> str:
    chosen = directory()
    return command_lines.join(["timemachine", verb, reference, *(["--dir", chosen] if chosen else [])])


def show_report(report: R, worded: "Callable[[R], Iterable[Shown]]", as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        from context_time_machine.cli.terminal import Terminal

        Terminal().show(worded(report))


def print_notes(notes: list[str]) -> None:
    """Beside a JSON document, so on stderr."""
    for note in notes:
        from context_time_machine.common.wording import safe

        click.echo(safe(note), err=True)


def print_json(document: Any) -> None:
    from context_time_machine.common.jsonio import pieces_strictly

    # All are made first, so that a failure leaves no half of a document.
    _print_ascii(*pieces_strictly(document, indent=2))


def print_json_rows(rows: Iterable[Any]) -> None:
    """A list, with one line a row. Indenting thousands of rows would take most of the command's time."""
    from context_time_machine.common.jsonio import dumps_strictly

    lines = ",\n  ".join(map(dumps_strictly, rows))
    _print_ascii(f"[\n  {lines}\n]" if lines else "[]")


def _print_ascii(*pieces: str) -> None:
    # ASCII, so that recorded escape sequences and half emojis are inert in any terminal.
    for piece in pieces:
        click.echo(piece.replace("\x7f", "\\u007f"), nl=False)
    click.echo()
