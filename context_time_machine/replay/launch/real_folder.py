"""The workspace of a rerun or a fork that works in place."""

from context_time_machine.common.jsonio import Json
from context_time_machine.replay.launch.origin import Origin
from context_time_machine.replay.player.settings import PlayerSettings


class RealFolder:
    """A private copy has the same attributes and methods."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        # The workspace, and the folder to start in, as the program sees them.
        self.folder, self.cwd = origin.folder, origin.cwd
        # Where this process must start it.
        self.start_in = origin.cwd
        self.writable = [origin.folder, origin.cwd]
        self.notes: list[str] = []
        # The terms of a fork's own snapshots.
        self.snapshots: Json = {"folder": origin.folder}

    def settings(self, settings: PlayerSettings) -> PlayerSettings:
        return settings

    def command(self, words: list[str]) -> list[str]:
        return words

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        return variables

    def way_to(self, store: str) -> str:
        """The path at which the program can write to the real store."""
        return store
