"""What the agent and its tools do to the world: files, subprocesses and the network."""

from context_time_machine.recorder.system_calls import http, processes
from context_time_machine.recorder.system_calls.audit import listen

__all__ = ["SEAMS", "listen"]

SEAMS = (*processes.SEAMS, *http.SEAMS)
