"""Carry a recording, a rerun or a fork into the Python processes that the agent starts."""

import os

from context_time_machine.recorder.scope import live_recordings
from context_time_machine.recorder.seams import Seam

SEAMS: tuple[Seam, ...] = ()


def _after_fork() -> None:
    for recording in live_recordings:
        recording.restart_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
