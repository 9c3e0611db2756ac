"""What a run's workspace is made from, and the workspace of a run that works in place."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.settings import PlayerSettings


@dataclass(frozen=True)
class Origin:
    """What a private copy is made from: a snapshot, or else the folder as it is now."""

    record: Record
    timeline: Timeline
    # The real workspace, and the folder that the program starts in.
    folder: str
    cwd: str
    # A fork's.
    step: int | None
    tree: str | None = None
    # Why there is no tree.
    why_not: str = ""
    is_direct: bool = False

    @classmethod
    def of(cls, record: Record, cwd: str, step: int | None = None, *, is_direct: bool = False) -> "Origin":
        """A fork needs the snapshots up to its `step`. It begins with the first, unless it `is_direct`."""
        timeline, cwd, known_secrets = Timeline(record), os.path.realpath(cwd), KnownSecrets.of(record)
        folder, recorded_cwd = (
            known_secrets.reveal(timeline.folder),
            known_secrets.reveal(record.metadata.cwd),
        )
        is_its_place = cwd == os.path.realpath(recorded_cwd) or Path(cwd).is_relative_to(folder)
        if not (os.path.isabs(folder) and os.path.isdir(folder)):
            # The project has moved, or the record has come to another machine.
            folder = cwd
        elif not is_its_place:
            why_not = f"The snapshots are of another folder, {timeline.folder}"
            return cls(record, timeline, cwd, cwd, step, why_not=why_not)
        origin = cls(record, timeline, folder, cwd, step, is_direct=is_direct)
        if not timeline.start:
            return replace(
                origin, why_not=f"The record has no snapshots of its workspace, since {timeline.why_not}"
            )
        if step is not None and not timeline.at_step(step):
            why_not = f"The record's snapshots stopped before step {step}, since {timeline.why_not}"
            return replace(origin, why_not=why_not)
        return replace(origin, tree=timeline.at_step(step) if step and is_direct else timeline.start)

    @property
    def cautions(self) -> list[str]:
        return [] if self.tree else [f"{self.why_not}, so the files are a copy of the folder as it is now."]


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
