"""`tm.files`: what the steps changed in the workspace."""

from collections.abc import Iterable

from context_time_machine.analysis.files.change import FileChange
from context_time_machine.analysis.session.loader import Importable, load
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.layout import Directory


class FileChanges(list[FileChange]):
    """By step, and then by path. `notes` say what may be lacking."""

    def __init__(self, changes: Iterable[FileChange], notes: list[str], *, diff: bool) -> None:
        super().__init__(changes)
        self.notes = notes
        self._has_diffs = diff

    def to_dict(self) -> list[Json]:
        """What `timemachine files --json` prints, which is a list."""
        return [change.to_dict(diff=self._has_diffs) for change in self]


def files(
    record: Importable | Session, *, step: int | None = None, diff: bool = False, dir: Directory = None
) -> FileChanges:
    """What each step changed in the workspace, or one step. With `diff`, `to_dict()` has the diffs too."""
    session = record if isinstance(record, Session) else load(record, dir=dir)
    history = session.file_history
    history.require()
    if step is not None and step != 0:
        session.turn(step)
    steps = history.steps if step is None else [step]
    changes = [change for number in steps for change in history.changes(number)]
    if step is not None and not changes and not history.is_known(step):
        raise BadInput(f"what step {step} changed is unknown: the {history.stop}")
    return FileChanges(changes, history.notes(step), diff=diff)
