"""`why` and `blame` at the prompt. They take the flags of the commands."""

from collections.abc import Iterable

import click
from rich.text import Text

from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.cli.flags.common import flag
from context_time_machine.cli.flags.experiments import BLAME_FLAGS, WHY_FLAGS, run_blame, setup_from
from context_time_machine.cli.shell.registry import (
    ShellState,
    UsageError,
    parse_flags,
    split_at_flags,
    split_words,
    unquote,
)
from context_time_machine.cli.views.experiments import blame_view, why_view
from context_time_machine.replay.experiments.why.run import explain

_STEP = flag("step", "", "N", type=int)
_WHY: list[click.Parameter] = [_STEP, flag("fact", "", "TEXT"), *WHY_FLAGS]


def run_why(state: ShellState, arguments: str) -> Iterable[Text]:
    text, flags = split_at_flags(arguments)
    given = parse_flags(split_words(flags), [*_WHY, click.Argument(["words"], nargs=-1)])
    if not (fact := given["fact"] or unquote(text) or " ".join(given["words"])):
        raise UsageError("the fact is missing")
    if given["words"] and (given["fact"] or text):
        raise UsageError(f"{given['words'][0]!r} is not a flag; put a text with spaces in quotes")
    tracker = FactTracker(embedding_model=state.embedder(given["embedding_model"]))
    setup = setup_from(given, state.directory, reads_pipe=False)
    report = explain(
        state.cursor.session,
        _step(state, given["step"]),
        fact,
        tracker,
        setup,
        regex=given["regex"],
        embedding_model=given["embedding_model"],
    )
    return why_view(report, state.width, in_shell=True)


def search_for_blame(state: ShellState, arguments: str) -> Iterable[Text]:
    given = parse_flags(split_words(arguments), [_STEP, *BLAME_FLAGS])
    setup = setup_from(given, state.directory, reads_pipe=False)
    report = run_blame(state.cursor.session, _step(state, given["step"]), given, setup)
    return blame_view(report, state.width, in_shell=True)


def _step(state: ShellState, given: int | None) -> int:
    return state.cursor.turn.turn_number if given is None else given
