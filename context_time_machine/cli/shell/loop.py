"""Read commands, from a person or from a pipe, and show what they give."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator

from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import CommandTable, ShellState
from context_time_machine.cli.terminal import Terminal
from context_time_machine.common.errors import TimeMachineError
from context_time_machine.records.format.layout import Directory
from context_time_machine.reports.blocks import ASIDE, BAD
from context_time_machine.reports.record import banner


def run_shell(session: Session, directory: Directory) -> None:
    state = ShellState(Cursor(session), directory)

    def registry() -> CommandTable:
        return state.registry or REPLAY

    terminal = Terminal()
    terminal.show(banner(session))
    if sys.stdin is None:
        return
    is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
    commands: Iterable[str]
    if is_interactive:
        from context_time_machine.cli.shell.prompt import ask

        commands = ask(state, registry)
    else:
        commands = _from_pipe(terminal, registry)
    for entered in _without_pauses(commands, state):
        state.width = terminal.width
        try:
            terminal.show(registry().dispatch(state, entered))
        except TimeMachineError as error:
            terminal.show([[(f"error: {error.worded('flag')}", BAD)]])
        except KeyboardInterrupt:
            if not is_interactive:
                raise
            terminal.show([[("Cancelled.", ASIDE)]])
        if state.finished:
            return


def _without_pauses(commands: Iterable[str], state: ShellState) -> Iterator[str]:
    """A collection of all that a long run has cached would be felt, so it only looks at what is new."""
    try:
        gc.freeze()
        for entered in commands:
            shown = id(state.cursor.session)
            yield entered
            if id(state.cursor.session) != shown:
                gc.unfreeze()
            gc.collect()
            gc.freeze()
    finally:
        gc.unfreeze()


def _from_pipe(terminal: Terminal, registry: Callable[[], CommandTable]) -> Iterator[str]:
    for raw in sys.stdin.buffer:
        entered = raw.decode("utf-8-sig", errors="replace").strip()
        if entered and not entered.startswith("#"):
            # Echoed, so that the output reads like a session at the prompt.
            terminal.show([[(registry().prompt, ASIDE), entered]])
            yield entered
