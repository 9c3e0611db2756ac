"""A place in another library where a hook goes."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.players import Player
from context_time_machine.recorder.core.recording import Recording

_UPGRADE = "upgrade context-time-machine"

# Called as wrapt calls a wrapper: with the original, its object, and the arguments and keywords.
Hook = Callable[..., Any]


class PatchPoint(NamedTuple):
    module: str
    # A class, or "" for the module itself.
    owner: str
    method: str
    make_hook: Callable[[ModuleType], Hook]
    # What escapes if a release has moved it, such as "its calls". Empty if nothing important does.
    guards: str = ""
    # Older releases have neither its module nor what it guards.
    is_recent: bool = False
    # Any other hook is put under `faults.guarded_hook`, and must reach the original through `wrapped` alone.
    guards_itself: bool = False

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.method}".lstrip(".")


def report_lack(cause: str, calls: str) -> None:
    """A library's calls get past the hooks: every recording warns, and every rerun refuses."""
    _report(active.players.copy(), active.recordings.copy(), f"{cause}, so {calls}")


def report_escaping_call(cause: str, calls: str) -> None:
    """The same, for the one that the running code belongs to."""
    playing, recording = playback_scope(), recording_scope().recording
    _report([playing[0]] if playing else [], [recording] if recording else [], f"{cause}, so {calls}")


def _report(players: list[Player], recordings: list[Recording], subject: str) -> None:
    for player in players:
        player.cannot_intercept(f"{subject} would go live; {_UPGRADE}")
    for recording in recordings:
        recording.report_missed("unsupported", f"{subject} are not recorded; {_UPGRADE}")
