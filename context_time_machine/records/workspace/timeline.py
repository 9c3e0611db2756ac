"""Which snapshot of the workspace holds at each moment of a record."""

from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format.event_types import Event
from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.objects import OBJECT_ID, ObjectStore
from context_time_machine.records.workspace.trees import is_within

_UNRECORDED = "none were taken"


class WorkspaceChange(NamedTuple):
    """The workspace was found changed at an event, or at the run's end if that is None."""

    event: Event | None
    before: str
    after: str


class Timeline:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._fields = fields = record.metadata.workspace or {}
        self.store = ObjectStore.of_record(record.folder)
        # The workspace's path, which may hold masks.
        self.folder = str(fields.get("folder", ""))
        self.start = self._checked(fields.get("start"))
        # Why there are no snapshots, or none after some moment.
        self.why_not = str(fields.get("why_not", "" if self.start else _UNRECORDED))
        if self.start and not self.store.has(self.start):
            self.start, self.why_not = None, "it was copied without its files"

    @property
    def code(self) -> list[str]:
        """The files in the workspace that the agent's process loaded as its code."""
        return self._paths("code")

    def is_current(self, path: str) -> bool:
        """Whether a fork was given a later version of it, which is no doing of the run's."""
        return is_within(path, self._paths("current"))

    def _paths(self, name: str) -> list[str]:
        listed = self._fields.get(name)
        return [path for path in listed if isinstance(path, str)] if isinstance(listed, list) else []

    @cached_property
    def _marks(self) -> list[tuple[Event, str | None]]:
        """An empty `tree` says that the snapshots stopped there."""
        numbers = self._record.numbers.trees if self.start else ()
        events = (self._record.events[number - 1] for number in numbers)
        return [(event, self._checked(event.tree)) for event in events]

    def at(self, event_number: int) -> str | None:
        """As it was when that event was written. None if that is not known."""
        place = bisect_right(self._marks, event_number, key=lambda mark: mark[0].number)
        return self._marks[place - 1][1] if place else self.start

    def at_step(self, step: int) -> str | None:
        return self.at(self._record.attempts[step][0].start.number)

    @property
    def end(self) -> str | None:
        """As the run ended. For one that was killed, or still runs, it is the latest snapshot."""
        if not self.start or self.why_not:
            return None
        return self._checked(self._fields.get("end")) or self.at(len(self._record.events))

    @cached_property
    def changes(self) -> list[WorkspaceChange]:
        changes, before = [], self.start
        for event, after in [*self._marks, (None, self.end)]:
            if before and after and before != after:
                changes.append(WorkspaceChange(event, before, after))
            before = after
        return changes

    @property
    def trees(self) -> set[str]:
        return {self.start, *(change.after for change in self.changes)} if self.start else set()

    def _checked(self, tree: object) -> str | None:
        if tree and not (isinstance(tree, str) and OBJECT_ID.fullmatch(tree)):
            raise DamagedRecord(
                f"record {self._record.folder.name} is damaged: it names a malformed snapshot"
            )
        return str(tree) if tree else None
