"""Stop the effects of Python code before they happen."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from context_time_machine.replay.playback.player import BasePlayer


def contain(player: "BasePlayer") -> None:
    """Called when a player starts."""


def lift(player: "BasePlayer") -> None:
    """Called when a fork goes live, before the first thing that runs for real."""
