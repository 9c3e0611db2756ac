"""The options that simulate a limit, or correct a model's window and price."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from context_time_machine.cli.common import directory
from context_time_machine.replay.flags.common import by_model

if TYPE_CHECKING:
    from context_time_machine.analysis.session import Session

F = TypeVar("F", bound=Callable[..., Any])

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


def limit_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_session(
    reference: str, limit: int | None, strategy: str | None, window: tuple[str, ...]
) -> "Session":
    from context_time_machine.analysis.loader import load

    windows = by_model(window, int, "--window takes a number of tokens, as in 8192 or llama3.2=8192")
    session = load(reference, dir=directory(), limit=limit, strategy=strategy, window=windows)
    check_models(session, windows, "--window")
    return session


def check_models(session: "Session", given: Mapping[str, object] | None, flag: str) -> None:
    if named := set(given or ()) - {"*"}:
        for model in sorted(named - {turn.model_id for turn in session.turns}):
            click.echo(
                f"warning: {flag} names {model!r}, which no step uses; `info` lists the models", err=True
            )
