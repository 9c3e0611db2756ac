"""What the agent and its tools do to the world: files, subprocesses and the network."""

from context_time_machine.recorder.seams import Seam

SEAMS: tuple[Seam, ...] = ()


def listen() -> None:
    """Called whenever a recording or a player has started."""
