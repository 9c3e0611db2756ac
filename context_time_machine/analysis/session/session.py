"""A record or an imported file, loaded for analysis."""

from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path

from context_time_machine.analysis.files.history import FileHistory
from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.simulation import Limits, Simulator
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.memory_record import MemoryRecord
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.format.outcome import Outcome, read_outcome
from context_time_machine.records.store.child_records import descendants
from context_time_machine.records.store.import_metadata import successor_beside

_NO_LIMITS = Limits()


class Session:
    """Get one from `load`. A record that is still being written shows as it was at that moment."""

    def __init__(self, index: RecordIndex, limits: Limits = _NO_LIMITS) -> None:
        # These three are for this package's front ends, not part of the public API.
        self.index, self.limits = index, limits
        self.record = record = index.record
        self._source = as_dict(record.metadata.source)
        simulator = Simulator(record, index.contexts, limits)
        self._turns = {step: Turn(index, simulator, step) for step in sorted(record.attempts)}
        self._latest_view = self
        self.source_format: str = as_text(self._source.get("format")) or "record"
        is_unstored_database = isinstance(record, MemoryRecord) and self.source_format == "livecontext"
        self.session_id: str = record.metadata.name if is_unstored_database else record.metadata.id
        self.name: str = record.metadata.name
        self.status: str = record.metadata.status
        self.outcome: Outcome | None = read_outcome(record.metadata.outcome)
        self.path: Path = record.folder
        self.created_at: datetime = record.metadata.started
        self.turns: list[Turn] = list(self._turns.values())

    @property
    def metadata(self) -> Json:
        """The record's, or what an imported file says about its run."""
        return as_dict(self._source.get("metadata")) if self._source else asdict(self.record.metadata)

    @property
    def notes(self) -> list[str]:
        """What the record lacks, and how an imported file was read."""
        notes = list(map(as_text, as_list(self._source.get("notes"))))
        if successor := successor_beside(self.record.metadata, self.path):
            notes.insert(0, f"This is an earlier form of the run, which {successor} has replaced.")
        return [self.missed_calls_note, *notes] if self.missed_calls else notes

    @cached_property
    def missed_calls(self) -> list[str]:
        """The kinds of model call that the run, or a child process of it, made and no record holds."""
        kinds = list(self.record.metadata.missed_calls)
        for folder in self.child_folders():
            with suppress(DamagedRecord):
                kinds += read_metadata(folder).missed_calls
        return list(dict.fromkeys(kinds))

    def child_folders(self) -> list[Path]:
        """The records of its child processes, and of theirs. Not part of the public API."""
        return [] if self._source else descendants(self.path, self.record.metadata)

    @property
    def missed_calls_note(self) -> str:
        """Not part of the public API."""
        return f"The record missed some model calls: {'; '.join(self.missed_calls)}."

    @property
    def opens_by_path(self) -> bool:
        """Whether a command that is given `path` opens this run. Not part of the public API."""
        return not isinstance(self.record, MemoryRecord) or self.record.runs_in_file == 1

    @cached_property
    def file_history(self) -> FileHistory:
        """Not part of the public API."""
        return FileHistory(self.record)

    @property
    def turn_count(self) -> int:
        return len(self.turns)

    @property
    def model_id(self) -> str | None:
        return self.turns[0].model_id if self.turns else None

    @property
    def max_tokens(self) -> int:
        """The size of the largest context."""
        return max((turn.total_tokens for turn in self.turns), default=0)

    @property
    def tool_runs(self) -> list[ToolRun]:
        return list(map(self.index.tool_run, self.record.numbers.tools))

    @property
    def system_calls(self) -> list[SystemCall]:
        """All of them, in order."""
        return [SystemCall(self.record, call) for call in self.record.system_calls.values()]

    def turn(self, number: int) -> Turn:
        """The step with this number. Steps count from 1, unless an imported file has its own numbers."""
        if number in self._turns:
            return self._turns[number]
        if not self.turns:
            missed = f"; it missed {' and '.join(self.missed_calls)}" if self.missed_calls else ""
            raise BadInput(
                f"record {self.session_id} ({self.status}) holds no model call, so it has no steps{missed}"
            )
        first, last = self.turns[0].turn_number, self.turns[-1].turn_number
        if isinstance(number, int) and (first if self._source else 1) <= number < last:
            cause = "the file has no such turn" if self._source else "it could not be written"
            cause += ", or was cut from this incomplete record" * (self.status == "incomplete")
            raise BadInput(f"step {number} is missing: {cause}; try a neighbouring step")
        state = " is incomplete, and" * (self.status == "incomplete")
        raise BadInput(
            f"step {number!r} is out of range: record {self.session_id}{state} has steps {first} to {last}"
        )

    def turns_of(self, agent: str | None) -> list[Turn]:
        """One agent's steps, or with None all of them. Not part of the public API."""
        turns = [turn for turn in self.turns if agent in (None, turn.agent_name)]
        if agent is not None and not turns:
            names = ", ".join(dict.fromkeys(turn.agent_name for turn in self.turns)) or "none"
            raise BadInput(f"record {self.session_id} has no agent {agent!r}; its agents: {names}")
        return turns

    def under(self, limits: Limits) -> "Session":
        """The same run under other limits. Not part of the public API."""
        view = self._latest_view
        if limits != view.limits:
            view = self._latest_view = self if limits == self.limits else Session(self.index, limits)
        return view

    def __repr__(self) -> str:
        missed = ", some model calls missed" * bool(self.missed_calls)
        return f"Session({self.session_id}, {self.name!r}, {self.turn_count} steps{missed})"
