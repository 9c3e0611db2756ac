"""The list of records: forks and children under their parents, and what a reader should know of them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.outcome import Outcome
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store import catalog as store
from context_time_machine.records.store.catalog import RecordSummary
from context_time_machine.records.store.record_tree import Group, family_tree
from context_time_machine.records.store.selection import RecordSelection
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    GOOD,
    STRONG,
    VERDICT_TONES,
    Line,
    Page,
    Phrase,
)

# The first step is nearly always among so many events.
_OPENING_EVENTS = 20
_STATUS_TONES = {"completed": GOOD, "recording": STRONG, "incomplete": CAUTION}
_OUTCOME_ROOM, _MOST_REMARKS = 16, 5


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


def listing_remarks(records: list[RecordSummary], groups: list[Group], every_sample: bool) -> Iterator[Line]:
    runs = [record for record in records if not record.replaced_by]
    verdicts = Counter(record.outcome.verdict if record.outcome else "unknown" for record in runs)
    if len(runs) > 1 and verdicts["unknown"] < len(runs):
        counts = (f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICT_TONES if verdicts[verdict])
        yield [(f"Outcomes: {', '.join(counts)}.", ASIDE)]
    if any(len(group) > 1 for group in groups):
        yield [("A line of samples shows their means; --all lists each.", ASIDE)]
    if not every_sample and (replaced := sum(len(record.replaces) for record in records)):
        yield [(f"Imports that a later load replaced are left out ({replaced:,}); --all lists them.", ASIDE)]
    yield from ([(record.problem, ASIDE)] for record in records if record.problem)
    missing = [record for record in records if record.missed_calls]
    for record in missing[:_MOST_REMARKS]:
        yield [(f"* {record.id} missed some model calls: {'; '.join(record.missed_calls)}.", CAUTION)]
    if more := missing[_MOST_REMARKS:]:
        yield [(f"* So did {len(more):,} more; --json says which calls.", CAUTION)]
    gapped = [record for record in records if record.gaps]
    for record in gapped[:_MOST_REMARKS]:
        yield [(f"* {record.id} has gaps: the recorder failed {plural(record.gaps, 'time')}.", CAUTION)]
    if more := gapped[_MOST_REMARKS:]:
        yield [(f"* The recorder failed in {len(more):,} more; --json says which.", CAUTION)]


def outcome_cell(group: Group) -> tuple[str, str]:
    outcomes = [record.outcome for record in group if record.outcome]
    if len(group) > 1:
        verdicts = [outcome.passed for outcome in outcomes if outcome.passed is not None]
        return f"{sum(verdicts)}/{len(verdicts)} passed" if verdicts else "", ""
    if not outcomes:
        return "", ""
    (outcome,) = outcomes
    text = str(outcome) if outcome.passed is None else outcome.verdict
    return squeeze(text, _OUTCOME_ROOM), VERDICT_TONES[outcome.verdict]


def status_cell(group: Group) -> Phrase:
    statuses = {record.status for record in group}
    status = group[0].status if len(statuses) == 1 else "mixed"
    tone = _STATUS_TONES.get(status, BAD)
    has_missed = any(record.missed_calls or record.gaps for record in group)
    return (f"{status}*", CAUTION if tone == GOOD else tone) if has_missed else (status, tone)


def size_cells(group: Group) -> list[Phrase]:
    durations = [record.duration for record in group if record.duration is not None]
    counts = [
        f"{sum(getattr(record, name) for record in group) / len(group):,.0f}" for name in ("steps", "tokens")
    ]
    # No tokens means that none were reported, not that none were used.
    counts[1] = "" if counts[1] == "0" else counts[1]
    return [
        *(["", ""] if group[0].problem else counts),
        (seconds(sum(durations) / len(durations)) if durations else "", ASIDE),
    ]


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
    # Here, so that the command's listing loads no analysis.
    from context_time_machine.analysis.session.index import RecordIndex
    from context_time_machine.analysis.session.session import Session

    record = Record(folder, _OPENING_EVENTS)
    return Session(RecordIndex(record if record.attempts else Record(folder))).model_id
