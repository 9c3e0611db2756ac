"""What one run of the agent is to do, and what is to befall it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Job:
    store: str
    steps: int
    # It keeps this run's marks apart from all others.
    number: int = 0
    seed: int = 0
    threads: int = 1
    # It also runs a tool that starts a process, yields objects and fails.
    is_varied: bool = False
    # After each step, it reports how long the record's files are.
    tells_sizes: bool = False
    # After its last step, it waits to be killed.
    lingers: bool = False
    # It kills itself at this call to the system, while "creating" or "closing" the record.
    dies_while: str = ""
    dies_at_call: int = 0
    # Before these steps, from 0, the disk is filled but for `room` bytes, and freed. -1 is before the record.
    full_at: int | None = None
    freed_at: int | None = None
    room: int = 0
