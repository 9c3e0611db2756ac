"""Keep a live fork out of the real workspace, where no private copy could be put in that folder's place."""

import filecmp
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import replace_folder
from context_time_machine.recorder.core.active import playback_scope
from context_time_machine.recorder.core.origin import is_agents_doing, is_called_from
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.scope import get_scope
from context_time_machine.recorder.system_calls import files
from context_time_machine.replay.refusals import Refusals

_STARTS = ("subprocess.Popen", "os.system", "os.chdir")
# Only the second path of these is changed, or for a link only the first.
_CHANGED = {"copy": ("to",), "symlink": ("path",)}

_HINT = "use paths from the working folder, or fork with `timemachine fork` on Linux, or pass --in-place"
_guards: dict[Recording, "RealFolderGuard"] = {}


class RealFolderGuard:
    """`terms` are those of the fork's snapshots."""

    def __init__(self, terms: Json, recording: Recording, refuse: Refusals) -> None:
        self._real, self._copy, self._ours = terms["shown_as"], terms["folder"], terms["own_folders"]
        self._recording = recording
        self._refuse = refuse

    def start(self) -> None:
        _guards[self._recording] = self
        _listen()

    def close(self) -> None:
        _guards.pop(self._recording, None)

    def check(self, event: str, arguments: tuple[Any, ...]) -> None:
        doing = self._starting(event, arguments) if event in _STARTS else self._with_a_file(event, arguments)
        if doing and not _is_in_a_session():
            text = (
                f"the fork was stopped before it could {doing}, which is in the real workspace and not in a "
                "private copy"
            )
            raise self._refuse.of_error(BadInput(self._recording.redactor.mask(text), hint=_HINT))

    def _with_a_file(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        try:
            operation, fields = files.EVENTS[event](*arguments) or ("", {})
        except TypeError:
            return None
        for path in filter(None, map(fields.get, _CHANGED.get(operation, ("path", "to", "database")))):
            if self._is_real(path) and (operation != "read" or self._would_mislead(path)):
                return f"{'open' if operation == 'sqlite' else operation} {path}"
        return None

    def _would_mislead(self, path: str) -> bool:
        """Whether a tool would see another version than that of the fork's step."""
        ours = self._copy + os.path.realpath(path).removeprefix(self._real)
        are_both = os.path.isfile(path) and os.path.isfile(ours)
        is_same = (
            filecmp.cmp(path, ours, shallow=False)
            if are_both
            else os.path.exists(path) == os.path.exists(ours)
        )
        return bool(get_scope().parent) and not is_same

    def _starting(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        if event == "os.chdir":
            is_leaving = not isinstance(arguments[0], int) and self._copy != self._real
            return (
                f"move to {os.fsdecode(arguments[0])}" if is_leaving and self._is_real(arguments[0]) else None
            )
        command, folder = (arguments[0], None) if event == "os.system" else arguments[1:3]
        if self._is_real(folder := os.fsdecode(folder or os.getcwd())):
            return f"run a program in {folder}"
        parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
        for word in (word for part in parts for word in os.fsdecode(part).split()):
            # An interpreter and its script are the agent's own code.
            is_code = word.endswith(".py") or os.path.basename(os.path.dirname(word)) in ("bin", "Scripts")
            if not is_code and self._copy not in word and replace_folder(word, self._real, "") != word:
                return f"run a program on {word}"
        return None

    def _is_real(self, path: Any) -> bool:
        name = os.path.abspath(os.fsdecode(path))
        if self._copy != self._real and Path(name).is_relative_to(self._copy):
            return False
        real = Path(os.path.realpath(name))
        return real.is_relative_to(self._real) and not any(map(real.is_relative_to, self._ours))


def _is_in_a_session() -> bool:
    """A session of the Agents SDK opens its database, but a fork's calls to it go to a copy in memory."""
    return is_called_from("agents.memory", "agents.extensions.memory")


@cache
def _listen() -> None:
    events, guards = {*files.EVENTS, *_STARTS}, _guards

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if guards and event in events and (playing := playback_scope()):
            recording = playing[0].live_recording()
            if recording in guards and is_agents_doing(sys._getframe().f_back):
                guards[recording].check(event, arguments)

    sys.addaudithook(hook)
