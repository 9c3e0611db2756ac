"""A place in another library where a hook goes."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from context_time_machine.recorder.players import live_players
from context_time_machine.recorder.scope import live_recordings

# Called as wrapt calls a wrapper: with the original, its object, and the arguments and keywords.
Hook = Callable[..., Any]


class Seam(NamedTuple):
    module: str
    # A class, or "" for the module itself.
    owner: str
    method: str
    make_hook: Callable[[ModuleType], Hook]
    # What escapes if a release has moved the seam, such as "its calls". Empty if nothing important does.
    guards: str = ""
    # Older releases have neither its module nor what it guards.
    is_recent: bool = False

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.method}".lstrip(".")


def report_escape(cause: str, calls: str, fix: str = "upgrade context-time-machine") -> None:
    """Some calls get past the hooks: a recording warns, and a rerun refuses."""
    for player in live_players.copy():
        player.cannot_intercept(f"{cause}, so {calls} would go live; {fix}")
    for recording in live_recordings.copy():
        recording.report_missed("unsupported", f"{cause}, so {calls} are not recorded; {fix}")
