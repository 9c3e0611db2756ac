"""Which recorded tools are entered: their code runs again, contained, and their own calls are served."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import descendants
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedTool, tools_among

_STARTS = ("run", "process", "fork", "exec")


def is_needed(recorded_call: RecordedCall) -> bool:
    """Whether the agent cannot go on as it did without this tool's own doing, in a fork as in a rerun."""
    if recorded_call.enter in ("always", "memory"):
        return True
    # Nobody asked for a plain tool to be frozen, so it does not hide one that has to run.
    return recorded_call.is_plain and any(
        inner.is_live or is_needed(inner) for inner in recorded_call.children
    )


def holding_steps(record: Record, recorded_calls: list[RecordedCall]) -> set[int]:
    """The tools that must be entered for each step to be checked, those of child processes too."""
    tools = {call.number: call for call in tools_among(recorded_calls) if not call.is_protocol}
    holders = [call.place[1] for call in recorded_calls if call.step]
    holders += _with_steps_in_children(record, tools) if tools else []
    entered: set[int] = set()
    for number in holders:
        while (tool := tools.get(number or 0)) and number not in entered:
            # The work of an MCP tool is its server's, which a rerun does not ask.
            if tool.start.framework == "mcp":
                break
            entered.add(tool.number)
            number = tool.place[1]
    return entered


def children_of(folder: Path, metadata: Metadata) -> Iterator[Record]:
    """One that is damaged is left out, so its calls are refused like any that were never recorded."""
    for child in descendants(folder, metadata):
        with suppress(DamagedRecord):
            yield Record(child)


def ran_at(recorded_call: RecordedCall, moment: float) -> bool:
    call = recorded_call.call
    return call.start.time <= moment and (call.end is None or moment <= call.end.time)


def _with_steps_in_children(record: Record, tools: dict[int, RecordedTool]) -> Iterator[int]:
    children = [child for child in children_of(record.folder, record.metadata) if child.attempts]
    starts = record.system_call_events() if children else ()
    starters = {start.parent for start in starts if start.operation in _STARTS}
    for child in children:
        # A pool's worker is older than most of its jobs.
        is_worker = child.metadata.made_by == "host"
        steps = [attempts[0].start.time for attempts in child.attempts.values()] if is_worker else []
        began = child.metadata.started.timestamp()
        for tool in tools.values():
            # Another tool may have been running at the same time.
            may_start = tool.number in starters or not record.metadata.system_calls
            if (may_start and ran_at(tool, began)) or any(ran_at(tool, moment) for moment in steps):
                yield tool.number
