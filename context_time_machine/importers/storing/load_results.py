"""What a load reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from context_time_machine.common.jsonio import Json, as_plain
from context_time_machine.records.format.outcome import Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Stored:
    """One row of `timemachine load`."""

    id: str
    name: str
    steps: int
    format: str
    outcome: Outcome | None
    # False if the store had all of it already.
    is_new: bool
    # Whether the store had the run in an earlier form.
    is_updated: bool
    notes: list[str]
    path: Path
    # The ids of the child records that an export brought along.
    children: list[str] = field(default_factory=list)

    def to_dict(self) -> Json:
        return as_plain(self)


class PassedOver(NamedTuple):
    """Something in a folder that gave no run of its own. `reason` begins with its path, or names it."""

    path: Path
    kind: Literal["unreadable", "no_log", "part_of_a_run"]
    reason: str


class StoredRuns(list[Stored]):
    def __init__(self, rows: Iterable[Stored], passed_over: list[PassedOver]) -> None:
        super().__init__(rows)
        self.passed_over = passed_over
