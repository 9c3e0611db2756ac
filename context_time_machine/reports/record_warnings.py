"""What a reader should know before trusting a record to be the whole run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.records.values.decoder import cause_of_failure


@dataclass(frozen=True, slots=True)
class Caution:
    level: Literal["error", "warning", "note"]
    text: str


def cautions_about(session: Session) -> Iterator[Caution]:
    metadata = session.index.record.metadata
    if metadata.status == "failed":
        yield Caution("error", f"The run failed: {squeeze(cause_of_failure(metadata))}")
    elif metadata.status == "incomplete":
        yield Caution("warning", "The record is incomplete: its process died, or its end was cut off.")
    if metadata.gaps:
        yield Caution("warning", f"The record has gaps: the recorder failed {plural(metadata.gaps, 'time')}.")
    for text in session.notes:
        yield Caution("warning" if text == session.missed_calls_note else "note", text)
    notes = (event.fields for event in session.index.record.notes)
    yield from (
        Caution("warning", f"Note: {note['text']}")
        for note in notes
        if note["kind"] not in ("gap", "missed", "tear-down", "logged")
    )
