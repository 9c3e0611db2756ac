"""The prompt that a person types at: completion, history and a status bar."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from context_time_machine.cli.shell.registry import CommandTable, ShellState
from context_time_machine.common.errors import TimeMachineError
from context_time_machine.common.user_files import state_dir
from context_time_machine.common.wording import plural, safe, squeeze
from context_time_machine.records.store.catalog import sessions


def ask(state: ShellState, registry: Callable[[], CommandTable]) -> Iterator[str]:
    """Each command that is entered. Ctrl-C drops the line, and Ctrl-D ends."""
    session: PromptSession[str] = PromptSession(
        lambda: registry().prompt,
        history=_history(),
        completer=_Commands(state, registry),
        complete_while_typing=False,
        reserve_space_for_menu=4,
        bottom_toolbar=lambda: _status(state),
    )
    while True:
        try:
            if entered := session.prompt().strip():
                yield entered
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _status(state: ShellState) -> str:
    cursor = state.cursor
    turns = cursor.session.turns
    step = f"step {cursor.step or 0}/{turns[-1].turn_number if turns else 0}"
    name = safe(squeeze(cursor.session.name, 24))
    if state.draft is not None:
        edits = plural(len(state.draft.edits), "edit")
        return f" {name} · fork at step {state.draft.point.step} · {edits} · continue, cancel, help"
    return f" {name} · {step} · event {cursor.position}/{len(cursor.events)} · help, Tab, Ctrl-D"


def _history() -> History:
    path = state_dir() / "history"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What a person searches for is as private as the record.
        path.touch(mode=0o600)
    except OSError:
        return InMemoryHistory()
    return _ForgivingHistory(path)


class _ForgivingHistory(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError):
            super().store_string(string)


class _Commands(Completer):
    def __init__(self, state: ShellState, registry: Callable[[], CommandTable]) -> None:
        self._state = state
        self._registry = registry

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        *earlier, word = document.text_before_cursor.lstrip().split(" ")
        with suppress(TimeMachineError):
            for option, note in self._options(earlier[0] if earlier else None).items():
                if option.startswith(word) and option == safe(option):
                    yield Completion(option, -len(word), display_meta=safe(note))

    def _options(self, name: str | None) -> dict[str, str]:
        command = None if name is None else self._registry().find(name)
        if command is None or command.usage.endswith("[COMMAND]"):
            return {each.name: each.summary for each in self._registry().commands}
        if command.usage.endswith("REC"):
            records = sessions(dir=self._state.directory)
            names = {record.name: "newest with this name" for record in records if record.name}
            return {"last": "newest", **names, **{record.id: record.name for record in records}}
        return dict.fromkeys(command.words, "")
