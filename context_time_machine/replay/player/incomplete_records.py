"""What a record lacks, of model calls or of events, and what that means for the verdict on its rerun."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.wording import plural
from context_time_machine.records.format.event_types import NoteEvent
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import descendants


class MissedCalls(NamedTuple):
    """Kinds of call. A tool's recorded result stands for the calls inside it, and nothing for the others."""

    in_tools: list[str]
    outside_tools: list[str]


def missed_calls_of(record: Record) -> MissedCalls:
    """Those of its child processes too."""
    family = [record]
    children = descendants(record.folder, record.metadata)
    for folder in children if any(map(_has_missed_calls, children)) else ():
        with suppress(DamagedRecord):
            family.append(Record(folder))
    kinds: dict[bool, dict[str, None]] = {True: {}, False: {}}
    for member in family:
        notes = member.notes("missed")
        others = [other for other in family if other is not member] if notes and member is not record else []
        tool_times = [times for other in others for times in _tool_times(other)]
        for note in notes:
            kinds[_is_in_a_tool(note, tool_times)][note.text] = None
    return MissedCalls(list(kinds[True]), list(kinds[False]))


def _has_missed_calls(folder: Path) -> bool:
    with suppress(DamagedRecord):
        return bool(read_metadata(folder).missed_calls)
    return False


def _is_in_a_tool(note: NoteEvent, tool_times: list[tuple[float, float]]) -> bool:
    """A child works for a tool of another process if it made the call while that one ran."""
    return note.parent is not None or any(start <= note.time <= end for start, end in tool_times)


def _tool_times(record: Record) -> list[tuple[float, float]]:
    return [(run.start.time, run.end.time) for run in record.tool_runs() if run.end and not run.start.effect]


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
