"""What every process of a rerun or a fork is told: the user's options, and the bounds of the run."""

import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from context_time_machine.common.jsonio import Json


@dataclass(frozen=True, kw_only=True)
class PlayerSettings:
    ignore: Sequence[str] = ()
    live_tools: bool = False
    allow_hosts: Sequence[str] = ()
    allow_masks: bool = False
    allow_effects: bool = False
    in_place: bool = False
    # For a fork that is one of many which nobody chose singly: the sandbox keeps watch once it is live.
    stays_guarded: bool = False
    # What the launcher tells each process about the sandbox, and about the private copy.
    containment: Json = field(default_factory=dict)
    workspace: Json = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Terms:
    """It travels as `PlayerSettings.containment`."""

    # It is in the environment of each process of the run.
    id: str = field(default_factory=lambda: f"contained-{os.urandom(8).hex()}")
    started: float = field(default_factory=time.time)
    writable: list[str]
    # The user's own folders, which are not written even if they are in a temporary one.
    protected: list[str]
    # The user's patterns for secrets.
    redact: list[str] = field(default_factory=list)
    is_fork: bool = False
    stays_guarded: bool = False
    # For a restarted program: a file that is made when its fork goes live. A block has none.
    live_file: str = ""
    # For a block: its process, and what was there before it and so is no part of the run.
    owner: int = 0
    newest_process: Sequence[int] = ()
    older_sockets: Sequence[str] = ()
    is_test: bool = False
    # While a marked test's fixtures are set up or torn down.
    is_suspended: bool = False

    @property
    def is_block(self) -> bool:
        return not self.live_file

    @property
    def has_no_copy(self) -> bool:
        """A live tool then has nowhere else to work, and may write."""
        return self.is_block and not self.is_fork

    def to_dict(self) -> Json:
        return asdict(self)
