"""`diagnose`, `why` and `blame` at the prompt. They take the flags of the commands."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import click

from context_time_machine.cli.flags import experiments
from context_time_machine.cli.flags.common import flag
from context_time_machine.cli.flags.diagnose import DIAGNOSE_FLAGS, refuse_stray_words, run_diagnosis
from context_time_machine.cli.flags.experiments import BLAME_FLAGS, WHY_FLAGS
from context_time_machine.cli.shell.registry import (
    ShellState,
    UsageError,
    parse_flags,
    split_at_flags,
    split_words,
    unquote,
)
from context_time_machine.cli.terminal import Terminal
from context_time_machine.cli.views.diagnosis import diagnosis_view
from context_time_machine.cli.views.text import Shown
from context_time_machine.reports.forks.causes import blame_report, why_report

_STEP = flag("step", "", "N", type=int)
_WHY: list[click.Parameter] = [_STEP, flag("fact", "", "TEXT"), *WHY_FLAGS]


def diagnose_run(state: ShellState, arguments: str) -> Iterable[Shown]:
    words = split_words(arguments)
    given = parse_flags(list(words), [flag("full", ""), *DIAGNOSE_FLAGS])
    refuse_stray_words(words, given["command"])
    view = partial(diagnosis_view, width=state.width, full=given.pop("full"), in_shell=True)
    given |= {"record": state.cursor.session, "dir": state.directory, "reads_pipe": False}
    return view(run_diagnosis(lambda unfinished: Terminal().show(view(unfinished)), **given))


def run_why(state: ShellState, arguments: str) -> Iterable[Shown]:
    text, flags = split_at_flags(arguments)
    given = parse_flags(split_words(flags), [*_WHY, click.Argument(["words"], nargs=-1)])
    if not (fact := given["fact"] or unquote(text) or " ".join(given["words"])):
        raise UsageError("the fact is missing")
    if given["words"] and (given["fact"] or text):
        raise UsageError(f"{given['words'][0]!r} is not a flag; put a text with spaces in quotes")
    given = _at_the_cursor(state, given) | {
        "fact": fact,
        "embedding_model": state.embedder(given["embedding_model"]),
    }
    del given["words"]
    return why_report(experiments.run_why(**given), in_shell=True)


def search_for_blame(state: ShellState, arguments: str) -> Iterable[Shown]:
    given = parse_flags(split_words(arguments), [_STEP, *BLAME_FLAGS])
    return blame_report(experiments.run_blame(**_at_the_cursor(state, given)), in_shell=True)


def _at_the_cursor(state: ShellState, flags: dict[str, Any]) -> dict[str, Any]:
    step = state.cursor.turn.turn_number if flags["step"] is None else flags["step"]
    # Piped input holds the shell's next commands.
    return flags | {"record": state.cursor.session, "step": step, "dir": state.directory, "reads_pipe": False}
