"""`tm.outcome`."""

import os
from pathlib import Path
from typing import Protocol, SupportsFloat

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.active import active, current_recording, playback_scope
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.outcome import Outcome, checked_parts, read_outcome
from context_time_machine.records.store.catalog import Reference, find
from context_time_machine.records.store.given_outcome import change_outcome
from context_time_machine.records.store.ownership import is_record


class HasRecord(Protocol):
    """A session, a row of `sessions` or `store`, or what `tm.record` gives."""

    @property
    def path(self) -> Path: ...


def outcome(
    record: Reference | HasRecord | None = None,
    *,
    passed: bool | None = None,
    score: SupportsFloat | None = None,
    label: str | None = None,
    clear: bool = False,
    dir: Directory = None,
) -> Outcome | None:
    """Say how well a run did its task, and return its outcome as it then stands.

    With no `record`, it is the run that is being recorded. The parts that are not given stay as they
    were, unless `clear`. Nothing is written during a rerun, or where nothing is being recorded.
    """
    parts = checked_parts(passed, score, label)
    playing = playback_scope()
    if playing and not playing[0].is_fork and (parts or clear):
        return read_outcome(parts)
    if record is None:
        recording = current_recording()
        return _change_while_recording(recording, parts, clear) if recording else read_outcome(parts)
    folder = folder_of(record, dir, to_change=bool(parts or clear))
    for recording in active.recordings.copy():
        if recording.path == folder:
            return _change_while_recording(recording, parts, clear)
    return change_outcome(folder, parts, clear=clear)


def _change_while_recording(recording: Recording, parts: Json, clear: bool) -> Outcome | None:
    """With the secrets that the recording knows, and no failure that could reach the agent."""
    results = [read_outcome(parts)]
    recording.write(
        lambda writer: results.append(
            change_outcome(writer.folder, parts, clear=clear, redactor=recording.redactor)
        )
    )
    return results[-1]


def folder_of(record: Reference | HasRecord, directory: Directory, *, to_change: bool) -> Path:
    if isinstance(record, str | os.PathLike):
        try:
            return find(record, directory, to_change=to_change)
        except BadInput:
            if not os.path.isfile(record):
                raise
    elif not isinstance(getattr(record, "path", None), Path):
        raise BadInput(f"{record!r:.60} is not a record; give the outcome by keyword, as in `passed=True`")
    elif is_record(record.path):
        return record.path
    raise BadInput("this is not a stored record; store the file with `timemachine load` first")
