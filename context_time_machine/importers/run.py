"""What every importer reads a file into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.history import History
from context_time_machine.providers.content import flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.records.format.import_provenance import LogFacts
from context_time_machine.records.format.outcome import Outcome


@dataclass(slots=True, kw_only=True)
class LoggedCall:
    """A call of a model or of a tool."""

    agent: str | None = None
    started: float | None = None
    ended: float | None = None
    # For a log that gives a call's seconds, but not its start and end.
    duration: float | None = None
    error: str | None = None


@dataclass(slots=True, kw_only=True)
class ImportedStep(LoggedCall):
    """`history`, `parameters` and `reply` have the shapes of `api`."""

    api: str
    history: History
    parameters: Json
    reply: Json | None = None
    usage: Usage | None = None
    # Only where the file has its own numbers.
    number: int | None = None
    # The log's own id for the call, such as its span's.
    id: str | None = None
    facts: LogFacts = field(default_factory=LogFacts)


@dataclass(slots=True, kw_only=True)
class ToolUse(LoggedCall):
    name: str
    arguments: Any
    result: Any


@dataclass(slots=True, kw_only=True)
class Remark:
    """Something in the log that no step holds, such as a message that was never sent."""

    text: str
    started: float | None = None

    @classmethod
    def of_unsent(cls, message: Json, time: float | None) -> "Remark":
        return cls(text=f"No reply followed: {flatten(message.get('content'))}", started=time)


Happening = ImportedStep | ToolUse | Remark


@dataclass(slots=True, kw_only=True)
class ImportedRun:
    """`happenings` is read once, before the next run is asked for. It may add to `notes` as it goes."""

    happenings: Iterable[Happening]
    # The file's own id and name for the run.
    id: str | None = None
    name: str | None = None
    # The ids of the sessions whose text it may share, as a fork does its original's. They share their masks.
    kin: list[str] = field(default_factory=list)
    # What the user first typed, whole, where the log tells that from the other messages. It names the run.
    prompt: str | None = None
    metadata: Json = field(default_factory=dict)
    error: str | None = None
    outcome: Outcome | None = None
    notes: list[str] = field(default_factory=list)
