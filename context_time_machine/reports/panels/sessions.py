"""The list of sessions."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.outcome import Outcome
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store import catalog as store
from context_time_machine.records.store.catalog import RecordSummary
from context_time_machine.records.store.record_tree import family_tree
from context_time_machine.records.store.selection import RecordSelection
from context_time_machine.reports.panels.paging import Page

# The first step is nearly always among so many events.
_OPENING_EVENTS = 20


@dataclass(frozen=True, kw_only=True)
class SessionRow:
    session_id: str
    name: str
    status: str
    outcome: Outcome | None
    source_format: str
    model_id: str | None
    created_at: str
    turn_count: int
    tokens: int
    duration: float | None
    intent: str | None
    parent: str | None
    fork_step: int | None
    spawned_by: str | None
    # Its child records and theirs, which are deleted with it.
    child_count: int
    # The kinds of model call that it, or one of those, did not record.
    missed_calls: list[str]
    # How many times the recorder failed, in it or in one of those.
    gaps: int
    # Why the record cannot be read.
    problem: str | None
    # How far down the tree of forks and children it is, in this list.
    depth: int


@dataclass(frozen=True)
class SessionList:
    sessions: list[SessionRow]
    # How many match, and how many the store holds.
    total: int
    stored: int


def list_sessions(
    directory: Directory, search: str, status: str | None, page: Page, outcome: str | None = None
) -> SessionList:
    records, words = store.sessions(dir=directory), search.casefold().split()
    selection = RecordSelection.checked(None, None, None, outcome or None)
    matching = [
        record
        for record in records
        if status in (None, record.status)
        and selection.has_outcome(record.outcome)
        and _has_all(record, words)
    ]
    tree = list(family_tree(matching, every_sample=True))
    rows = [session_row(record, _first_model(record), len(lasts)) for (record,), lasts in page.of(tree)]
    return SessionList(rows, len(tree), len(records))


def session_row(record: RecordSummary, model: str | None, depth: int = 0) -> SessionRow:
    return SessionRow(
        session_id=record.id,
        name=record.name,
        status=record.status,
        outcome=record.outcome,
        source_format=record.source_format,
        model_id=model,
        created_at=record.started_at.isoformat(),
        turn_count=record.steps,
        tokens=record.tokens,
        duration=record.duration,
        intent=record.intent,
        parent=record.parent,
        fork_step=record.fork_step,
        spawned_by=record.spawned_by,
        child_count=len(record.children),
        missed_calls=record.missed_calls,
        gaps=record.gaps,
        problem=record.problem,
        depth=depth,
    )


def _has_all(record: RecordSummary, words: list[str]) -> bool:
    facts = (record.id, record.name, record.intent, record.source_format, record.status, record.outcome)
    text = " ".join(str(fact) for fact in facts if fact)
    return all(word in text.casefold() for word in words)


def _first_model(record: RecordSummary) -> str | None:
    with suppress(DamagedRecord, RecursionError):
        return _read_first_model(record.path, record.started_at) if record.steps else None
    return None


@lru_cache(maxsize=10_000)
def _read_first_model(folder: Path, started: object) -> str | None:
    """`started` tells a record from an earlier one that had its id."""
    record = Record(folder, _OPENING_EVENTS)
    return Session(RecordIndex(record if record.attempts else Record(folder))).model_id
