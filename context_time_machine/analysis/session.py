"""A record, loaded for analysis."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from context_time_machine.analysis.index import RecordIndex
from context_time_machine.analysis.tool_runs import ToolRun
from context_time_machine.analysis.turn import Turn
from context_time_machine.errors import BadInput
from context_time_machine.records.jsonio import Json
from context_time_machine.records.layout import Directory
from context_time_machine.records.reader import Record
from context_time_machine.records.store import Reference, find


def load(record: Reference, *, dir: Directory = None) -> "Session":
    """Open a record by its id, a unique prefix of that, its name, `last`, or its folder."""
    return Session(Record(find(record, dir)))


class Session:
    """Get one from `load`. A record that is still being written shows as it was at that moment."""

    source_format = "record"

    def __init__(self, record: Record) -> None:
        # For this package's front ends, not part of the public API.
        self.index = RecordIndex(record)
        self._turns = {step: Turn(self.index, step) for step in sorted(record.attempts)}
        self.session_id: str = record.metadata.id
        self.name: str = record.metadata.name
        self.status: str = record.metadata.status
        self.path: Path = record.folder
        self.created_at: datetime = record.metadata.started
        self.turns: list[Turn] = list(self._turns.values())

    @property
    def metadata(self) -> Json:
        return asdict(self.index.record.metadata)

    @property
    def turn_count(self) -> int:
        return len(self.turns)

    @property
    def model_id(self) -> str | None:
        return self.turns[0].model_id if self.turns else None

    @property
    def tool_runs(self) -> list[ToolRun]:
        return list(self.index.tool_runs.values())

    def turn(self, number: int) -> Turn:
        """The step with this number. Steps count from 1."""
        if number in self._turns:
            return self._turns[number]
        if not self.turns:
            raise BadInput(
                f"record {self.session_id} ({self.status}) holds no model call, so it has no steps"
            )
        first, last = self.turns[0].turn_number, self.turns[-1].turn_number
        if 1 <= number < last:
            raise BadInput(f"step {number} is missing: it could not be written; try a neighbouring step")
        raise BadInput(f"step {number} is out of range: record {self.session_id} has steps {first} to {last}")

    def __repr__(self) -> str:
        return f"Session({self.session_id}, {self.name!r}, {self.turn_count} steps)"
