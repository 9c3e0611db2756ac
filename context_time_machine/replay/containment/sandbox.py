"""The system's own sandbox around a restarted program."""

import subprocess
from typing import Any, Self

from context_time_machine.records.jsonio import Json
from context_time_machine.replay.playback.findings import Findings
from context_time_machine.replay.playback.player import Settings


class Sandbox:
    def __init__(self, settings: Settings, *, writable: list[str], protected: str, private: str) -> None:
        """`writable` are folders as the program sees them, and `protected` is the user's workspace."""
        # For `Settings.containment`, which every Python process of the run is given.
        self.terms: Json = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        pass

    def start(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(command, **options)

    def collect(self, findings: Findings) -> None:
        """Add what was blocked."""
