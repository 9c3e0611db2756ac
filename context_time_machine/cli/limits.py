"""The options that simulate a limit, or correct a model's window and price."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from context_time_machine.cli.common import directory
from context_time_machine.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.analysis.session import Session

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_OPTIONS = (
    click.option("--limit", type=int, metavar="N", help="Simulate eviction down to N tokens."),
    click.option(
        "--strategy",
        metavar="S",
        help="oldest-first, sliding-window, local-global or module:function.  [default: the model's]",
    ),
    click.option(
        "--window", metavar="[MODEL=]N", multiple=True, help="The model's context window. Repeatable."
    ),
)
price_option = click.option(
    "--price",
    metavar="[MODEL=]IN,OUT",
    multiple=True,
    help="Dollars a million tokens; cache reads and writes may follow. Repeatable.",
)


def limit_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_session(
    reference: str, limit: int | None, strategy: str | None, window: tuple[str, ...]
) -> "Session":
    from context_time_machine.analysis.loader import load

    windows = _by_model(window, int, "--window takes a number of tokens, as in 8192 or llama3.2=8192")
    session = load(reference, dir=directory(), limit=limit, strategy=strategy, window=windows)
    check_models(session, windows, "--window")
    return session


def check_models(session: "Session", given: Mapping[str, object] | None, flag: str) -> None:
    if named := set(given or ()) - {"*"}:
        for model in sorted(named - {turn.model_id for turn in session.turns}):
            click.echo(
                f"warning: {flag} names {model!r}, which no step uses; `info` lists the models", err=True
            )


def prices(given: tuple[str, ...]) -> dict[str, list[float]] | None:
    usage = "--price takes dollars a million tokens, as in 2.5,10 or gpt-4o=2.5,10,1.25"
    return _by_model(given, lambda text: [float(each) for each in text.split(",")], usage)


def _by_model(given: tuple[str, ...], read: Callable[[str], T], usage: str) -> dict[str, T] | None:
    try:
        return {
            model or "*": read(text) for model, _, text in (each.rpartition("=") for each in given)
        } or None
    except ValueError:
        raise BadInput(usage) from None
