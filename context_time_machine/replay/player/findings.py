"""What happened during a rerun or a fork, as plain data that can be passed on to another process."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

Kind = Literal[
    # The number of a recorded call that the agent asked for, or that was nested in a frozen tool.
    "used",
    "skipped",
    # docs/reference/rerun.md describes these.
    "mismatches",
    "ignored",
    "changed",
    "unverified_masks",
    "uncompared",
    "children",
    "blocked",
    "notes",
    # How the recorded code ended: the type of its exception, or None.
    "ended",
    # For a fork: its folder, that something ran for real, and why it stopped early.
    "record",
    "live",
    "stopped",
    # How `Restart.verify` ended: its `exit_code`, which is None if it ran out of time, and its `output`.
    "verified",
    # A tool's result that a direct fork took from the record.
    "reused",
]


class Findings:
    def __init__(self, pass_on: Callable[[Kind, Any], None] | None = None) -> None:
        self._pass_on = pass_on
        self._found: defaultdict[Kind, list[Any]] = defaultdict(list)

    def __getitem__(self, kind: Kind) -> list[Any]:
        return self._found[kind]

    def add(self, kind: Kind, finding: Any) -> None:
        # An SDK retries a refused request, and a loop repeats a remark.
        if kind in ("mismatches", "blocked", "notes") and finding in self._found[kind]:
            return
        self._found[kind].append(finding)
        if self._pass_on is not None:
            self._pass_on(kind, finding)
