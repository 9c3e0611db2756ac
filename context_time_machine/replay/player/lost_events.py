"""A record that lacks events cannot say what a rerun should have asked for."""

from collections.abc import Iterator

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.wording import plural
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import descendants


def describe_lost_events(record: Record) -> Iterator[str]:
    """Those of its child processes too."""
    yield from _losses(record, "The record")
    for folder in descendants(record.folder, record.metadata):
        try:
            yield from _losses(Record(folder), f"The record of the child {folder.name}")
        except DamagedRecord as error:
            yield f"A child's record cannot be read, so no rerun can match it: {error}."


def _losses(record: Record, subject: str) -> Iterator[str]:
    if record.lost_events:
        yield (
            f"{subject} has lost {plural(record.lost_events, 'event')}, so no rerun can match it; "
            "restore it from a copy, or record the run again."
        )
    if record.metadata.gaps:
        yield (
            f"{subject} has gaps, so no rerun can match it: the recorder failed "
            f"{plural(record.metadata.gaps, 'time')}. Record the run again."
        )
