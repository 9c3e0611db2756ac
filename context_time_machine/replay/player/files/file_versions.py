"""Which recorded version of each file a private copy holds. A run's processes take turns to change it."""

import json
import math
import sys
from collections import ChainMap, defaultdict
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager

from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import relatives
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import differences


class FileVersions:
    """A version is when it was found, and its place in its record. Tools may be served in another order."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._times: dict[str, list[float]] = {}
        self._read = 0

    @contextmanager
    def held(self) -> Iterator[MutableMapping[str, list[float]]]:
        """Nobody else changes the copy meanwhile. What is put in the dict is passed on."""
        with open(self._path, "a+b") as file:
            if sys.platform != "win32":
                import fcntl

                # Unlike `flock`, this is not passed on to a child that is forked meanwhile.
                fcntl.lockf(file, fcntl.LOCK_EX)
            file.seek(self._read)
            for line in file:
                self._times |= json.loads(line)
            newer: dict[str, list[float]] = {}
            self._read = file.tell()
            yield ChainMap(newer, self._times)
            file.write(json.dumps(newer).encode() + b"\n")


class FileVersionTimes:
    """When each version of each file was first found, by any process of a run."""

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
        for time, store, change in sorted(changes, key=lambda timed: timed[0]):
            for path, before, after in differences(store, change.before, change.after):
                if before:
                    self._first_found[path].setdefault(before.id, -math.inf)
                if after:
                    self._first_found[path].setdefault(after.id, time)

    def first_found(self, path: str, blob: str) -> float | None:
        return self._first_found[path].get(blob)
