"""The commands under the `(fork)` prompt. Each docstring is its line in `help`."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import click

from context_time_machine.analysis.session.loader import load
from context_time_machine.cli.callbacks import for_one_run, is_attended
from context_time_machine.cli.flags.fork import FORK_FLAGS, is_comparison, plan_fork, run_comparison
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import (
    CommandTable,
    ShellState,
    UsageError,
    numbers,
    parse_flags,
    quoted_text,
    spellings,
    split_words,
)
from context_time_machine.cli.views.text import Shown
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import (
    AppendMessage,
    DropMessage,
    Edit,
    InsertMessage,
    ReplaceResult,
    ReplaceText,
    describe,
    parse_setting,
    restoration,
)
from context_time_machine.operations.fork import run
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.reports.blocks import ASIDE, CAUTION, Clipped, lines_in
from context_time_machine.reports.forks.draft import draft_report
from context_time_machine.reports.forks.result import fork_report

FORK = CommandTable("(fork) ")

_ROLES = ("user", "assistant", "system")


def begin_fork(state: ShellState, step: int) -> list[Shown]:
    state.draft = Draft(state.cursor.session, step)
    state.registry = FORK
    hint = "Make edits, then `continue`. `show` lists the messages, and `help` the commands."
    effects = "From there on, tools run for real in a private copy of the workspace, and may use the network."
    return [[f"Forking at step {step}. ", (hint, ASIDE)], [(effects, ASIDE)]]


@FORK.command("set PATH VALUE", words=("context.system_prompt", "model", "temperature", "max_tokens"))
def _set(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Set context.system_prompt, model, or a parameter"""
    match = re.fullmatch(r"([^\s=]+)(?:\s*=\s*|\s+)(.+)", arguments, re.DOTALL)
    if match is None:
        raise UsageError("the value is missing")
    text = match[2]
    return _add(state, parse_setting(match[1], quoted_text(text) if text.startswith("'") else text))


@FORK.command("edit I [TEXT]")
def _edit(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Replace message I's text; with no text, in $EDITOR"""
    word, text = _split(arguments, 1)
    (position,) = numbers(word, least=1)
    typed = quoted_text(text) if text else _from_editor(_draft(state), position)
    return [[("Unchanged.", ASIDE)]] if typed is None else _add(state, ReplaceText(position, typed))


@FORK.command("drop I...")
def _drop(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Remove messages"""
    return _add(state, *(DropMessage(number) for number in numbers(arguments, least=1, most=10_000)))


@FORK.command("insert I ROLE TEXT", words=_ROLES)
def _insert(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Add a message before message I"""
    word, role, text = _split(arguments, 2)
    if not text:
        raise UsageError("the text is missing")
    return _add(state, InsertMessage(numbers(word)[0], role, quoted_text(text)))


@FORK.command("append [ROLE] TEXT", words=_ROLES)
def _append(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Add a message at the end, by default the user's"""
    role, text = _split(arguments, 1)
    if role not in _ROLES:
        role, text = "user", arguments
    if not text:
        raise UsageError("the text is missing")
    return _add(state, AppendMessage(role, quoted_text(text)))


@FORK.command("restore STEP:I")
def _restore(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Bring back message I of an earlier step"""
    return _add(state, restoration(":".join(arguments.split())))


@FORK.command("tool-result ID TEXT")
def _tool_result(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Replace the result of the tool call with that id"""
    call_id, text = _split(arguments, 1)
    if not text:
        raise UsageError("the text is missing")
    return _add(state, ReplaceResult(call_id, quoted_text(text)))


@FORK.command("show [I]", "context", "c")
def _show(state: ShellState, arguments: str) -> Iterable[Shown]:
    """The context with the edits, or message I in full"""
    draft = _draft(state)
    return (
        lines_in(draft.editor.text_at(*numbers(arguments), whole=True)) if arguments else draft_report(draft)
    )


@FORK.command("undo")
def _undo(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Take back the last edit"""
    numbers(arguments, most=0)
    return [Clipped([("Undone: ", ASIDE), describe(_draft(state).undo().to_dict())])]


@FORK.command("continue [FLAGS]", words=spellings(FORK_FLAGS))
def _continue(state: ShellState, arguments: str) -> Iterator[Shown]:
    """Go live. Flags as for `timemachine fork`, such as --direct"""
    draft = _draft(state)
    flags = _flags(arguments)
    flags.update(record=draft, step=draft.point.step, dir=state.directory)
    # Piped input holds the shell's next commands, and is neither an answer nor the program's.
    if is_comparison(flags):
        from context_time_machine.reports.forks.comparison import comparison_report

        yield from comparison_report(run_comparison(**flags, reads_pipe=False))
        yield [("The edits stand. Change them and `continue` again, or `cancel`.", ASIDE)]
        return
    plan = plan_fork(**flags)
    try:
        result = run(plan, for_one_run(keeps_stdin=not is_attended()))
    except KeyboardInterrupt:
        if plan.partial_result is None:
            raise
        result = plan.partial_result
    yield from fork_report(result)
    _leave(state)
    state.cursor = Cursor(load(result.path))
    if draft.point.step in state.cursor.session.record.attempts:
        state.cursor.goto_step(draft.point.step)
    yield [(f"You are now in the fork. `open {result.parent}` goes back.", ASIDE)]


@FORK.command("cancel")
def _cancel(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Forget the edits, and go back"""
    _leave(state)
    return [[("Nothing was sent.", ASIDE)]]


FORK.add_help_and_quit()


def _draft(state: ShellState) -> Draft:
    assert state.draft is not None
    return state.draft


def _leave(state: ShellState) -> None:
    state.draft = state.registry = None


def _add(state: ShellState, *edits: Edit) -> Iterator[Shown]:
    draft = _draft(state)
    known = draft.notes()
    draft.add(*edits)
    yield Clipped([(f"{plural(len(draft.edits), 'edit')}: ", ASIDE), describe(edits[-1].to_dict())])
    yield from ([(note, CAUTION)] for note in draft.notes() if note not in known)


def _split(arguments: str, words: int) -> list[str]:
    """That many words, and the rest."""
    return [*arguments.split(None, words), *[""] * (words + 1)][: words + 1]


def _flags(arguments: str) -> dict[str, Any]:
    words = split_words(arguments)
    with_values = spellings([flag for flag in FORK_FLAGS if not getattr(flag, "is_flag", False)])
    words = [
        "--direct" if word == "direct" and before not in with_values else word
        for before, word in pairwise(["", *words])
    ]
    if words and "--" not in words and not words[0].startswith("-"):
        raise UsageError(f"{words[0]!r} is not a flag")
    return parse_flags(words, FORK_FLAGS)


def _from_editor(draft: Draft, position: int) -> str | None:
    text = draft.editor.text_at(position)
    if not is_attended() and not (os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise BadInput("there is no terminal for an editor; give the text after the position")
    try:
        typed = click.edit(text, require_save=False)
    except (click.ClickException, UnicodeError) as error:
        raise BadInput(
            f"the editor failed ({error}); set $EDITOR, or give the text after the position"
        ) from None
    typed = typed if typed is None or text.endswith("\n") else typed.removesuffix("\n")
    return None if typed == text else typed
