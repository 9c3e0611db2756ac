"""When each version of each file was first found, by any process of a run."""

import math
from collections import defaultdict

from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import relatives
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import differences


class FileVersionsInRerun:
    def __init__(self, record: Record) -> None:
        self._first_found: defaultdict[str, dict[str, float]] = defaultdict(dict)
        own = Timeline(record)
        others = (Timeline(Record(relative)) for relative in relatives(record.folder, record.metadata))
        changes = [
            (change.event.time if change.event else math.inf, timeline.store, change)
            for timeline in (own, *others)
            if timeline.folder == own.folder
            for change in timeline.changes
        ]
        for time, store, change in sorted(changes, key=lambda each: each[0]):
            for path, before, after in differences(store, change.before, change.after):
                if before:
                    self._first_found[path].setdefault(before.id, -math.inf)
                if after:
                    self._first_found[path].setdefault(after.id, time)

    def first_found(self, path: str, blob: str) -> float | None:
        return self._first_found[path].get(blob)
