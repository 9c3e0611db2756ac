"""The temporary folders that a run has made for itself.

A rerun makes its own, which no snapshot fills. So whatever changed one has to run again.
"""

import os
import weakref
from contextlib import suppress
from typing import Any

from context_time_machine.recorder.core.active import current_recording
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.records.format import layout

_MOST_FOLDERS, _MOST_ENTRIES = 16, 5000

_folders: weakref.WeakKeyDictionary[Recording, list[str]] = weakref.WeakKeyDictionary()


class Scratch:
    """How they were when it was made."""

    def __init__(self, recording: Recording | None) -> None:
        made = _folders.get(recording, ()) if recording else ()
        self._before = {folder: _state(folder) for folder in made if os.path.isdir(folder)}

    def has_changed(self) -> bool:
        return any(_state(folder) != state for folder, state in self._before.items())


def _state(folder: str) -> dict[str, tuple[int, int]]:
    """The nearest files first."""
    state: dict[str, tuple[int, int]] = {}
    folders = [folder]
    for parent in folders:
        with suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if len(state) >= _MOST_ENTRIES:
                    return state
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in ("__pycache__", ".git", layout.DEFAULT_STORE):
                        state[entry.path] = (0, 0)
                        folders.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    state[entry.path] = (status.st_size, status.st_mtime_ns)
    return state


def _made_hook(wrapped: Hook, instance: Any, args: Any, kwargs: Any) -> Any:
    made = wrapped(*args, **kwargs)
    recording = current_recording()
    if recording and not os.path.basename(folder := os.fsdecode(made)).startswith("timemachine"):
        folders = [known for known in _folders.get(recording, ()) if os.path.isdir(known)]
        _folders[recording] = [*folders, os.path.abspath(folder)][-_MOST_FOLDERS:]
    return made


PATCH_POINTS = (
    PatchPoint("tempfile", "", "mkdtemp", lambda _: _made_hook),
    PatchPoint("_pytest.tmpdir", "TempPathFactory", "mktemp", lambda _: _made_hook),
)
