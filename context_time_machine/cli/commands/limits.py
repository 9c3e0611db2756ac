"""The options that simulate a limit, or correct a model's window and price."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from context_time_machine.cli.commands.common import directory, together
from context_time_machine.cli.flags.common import by_model

if TYPE_CHECKING:
    from context_time_machine.analysis.session.session import Session

_STRATEGIES = "oldest-first, sliding-window, local-global or module:function."
_LIMIT = click.option("--limit", type=int, metavar="N", help="Simulate eviction down to N tokens.")
window_option = click.option(
    "--window", metavar="[MODEL=]N", multiple=True, help="The model's context window. Repeatable."
)

limit_options = together(
    _LIMIT,
    click.option("--strategy", metavar="S", help=f"{_STRATEGIES}  [default: the model's]"),
    window_option,
)
comparing_limit_options = together(
    _LIMIT,
    click.option(
        "--strategy",
        "strategies",
        metavar="S",
        multiple=True,
        help=f"{_STRATEGIES} With --all, repeat it or say `all` to compare.  [default: the model's]",
    ),
    window_option,
)


def windows_of(given: tuple[str, ...]) -> dict[str, int] | None:
    return by_model(given, int, "--window takes a number of tokens, as in 8192 or llama3.2=8192")


def open_session(
    reference: str, limit: int | None, strategy: str | None, window: tuple[str, ...]
) -> "Session":
    from context_time_machine.analysis.session.loader import load

    windows = windows_of(window)
    session = load(reference, dir=directory(), limit=limit, strategy=strategy, window=windows)
    check_models(session, windows, "--window")
    return session


def check_models(session: "Session", given: Mapping[str, object] | None, flag: str) -> None:
    if named := set(given or ()) - {"*"}:
        for model in sorted(named - {turn.model_id for turn in session.turns}):
            click.echo(
                f"warning: {flag} names {model!r}, which no step uses; `info` lists the models", err=True
            )
