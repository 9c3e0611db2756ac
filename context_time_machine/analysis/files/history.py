"""Put each change of the workspace down to the step whose reply led to it."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from context_time_machine.analysis.files.change import FileChange
from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.event_types import Event, StoredToolRun, ToolEndEvent, ToolStartEvent
from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.objects import object_id
from context_time_machine.records.workspace.timeline import Timeline, WorkspaceChange
from context_time_machine.records.workspace.trees import TreeDifference, TreeEntry, differences, is_gits_own

_EMPTY_FOLDER = object_id("tree", b"")
_UNFINISHED = {
    "recording": "The run is still being recorded, so this goes only as far as its latest snapshot.",
    "incomplete": "The run did not end cleanly, so what changed after its last snapshot is unknown.",
}


class FileHistory:
    """Step 0 is all that came before the first model call."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.timeline = Timeline(record)

    @property
    def exists(self) -> bool:
        return self.timeline.start is not None

    def require(self) -> None:
        if not self.exists:
            metadata = self._record.metadata
            reason = "it was imported from a file" if metadata.source else self.timeline.why_not
            raise BadInput(f"record {metadata.id} has no snapshots of its workspace, since {reason}")

    @property
    def steps(self) -> list[int]:
        """Those in which anything was found changed."""
        return sorted(self._by_step)

    @cached_property
    def stopped_at(self) -> int | None:
        """The first step whose changes are not all known, if the snapshots stopped before the run did."""
        timeline, events = self.timeline, self._record.events
        if not self.exists or timeline.end is not None:
            return None
        place = bisect_left(range(len(events)), True, key=lambda at: timeline.at(at + 1) is None)
        return self._step_of(events[place] if place < len(events) else None)

    @property
    def stop(self) -> str:
        reason = f", since {self.timeline.why_not}" if self.timeline.why_not else ""
        return f"snapshots stopped in step {self.stopped_at}{reason}"

    def is_known(self, step: int) -> bool:
        return self.exists and (self.stopped_at is None or step < self.stopped_at)

    def notes(self, step: int | None = None) -> list[str]:
        """What may be lacking from one step's changes, or from all."""
        if self.stopped_at is not None:
            is_hit = step is None or not self.is_known(step)
            return [f"The {self.stop}. What changed from then on is unknown."] * is_hit
        note = _UNFINISHED.get(self._record.metadata.status)
        return [note] if note and self.exists and step in (None, self._step_of(None)) else []

    def changes(self, step: int) -> list[FileChange]:
        """The net change of each path, in the order of the paths."""
        first: dict[str, TreeEntry | None] = {}
        last: dict[str, tuple[TreeEntry | None, str | None]] = {}
        for change in self._by_step.get(step, ()):
            start = self._tool_start(change.event)
            for path, before, after in self._differences(change):
                first.setdefault(path, before)
                last[path] = after, start.name if start else None
        net = {path: (first[path], *last[path]) for path in sorted(first) if first[path] != last[path][0]}
        holders = {folder for path in net for folder in _folders_above(path)}
        found = []
        for path, (before, after, tool) in net.items():
            if before and after and before.is_folder and after.is_folder:
                is_shown = before.mode != after.mode
            else:
                # Its files speak for a folder that has any.
                before, after = (
                    None
                    if side and side.is_folder and (path in holders or side.id != _EMPTY_FOLDER)
                    else side
                    for side in (before, after)
                )
                is_shown = bool(before or after)
            if is_shown:
                found.append(FileChange(step, path, tool, before, after, self.timeline.store))
        return found

    def _differences(self, change: WorkspaceChange) -> Iterator[TreeDifference]:
        """A file that only comes to be ignored, or ceases to be, has not been deleted or added."""
        found = list(differences(self.timeline.store, change.before, change.after))
        ignored = {path for path, *sides in found if any(side and side.is_ignored for side in sides)}
        # A fork's own snapshots begin with today's code in place, which no step wrote.
        has_code = self._record.metadata.parent and self._number_of(change.event) <= self._first_own_snapshot
        for changed in found:
            if has_code and self.timeline.is_current(changed.path):
                continue
            if not is_gits_own(changed.path) and ignored.isdisjoint(
                [changed.path, *_folders_above(changed.path)]
            ):
                yield changed

    @cached_property
    def _first_own_snapshot(self) -> int:
        own = (event for event in self._record.events if event.tree is not None and not event.served)
        return self._number_of(next(own, None))

    def _number_of(self, event: Event | None) -> int:
        """The end comes after every event."""
        return event.number if event else len(self._record.events) + 1

    @cached_property
    def _by_step(self) -> dict[int, list[WorkspaceChange]]:
        found: dict[int, list[WorkspaceChange]] = {}
        for change in self.timeline.changes:
            found.setdefault(self._step_of(change.event), []).append(change)
        return found

    @cached_property
    def _beginnings(self) -> list[tuple[int, int]]:
        """Each step's first event, and the step."""
        return sorted((starts[0], step) for step, starts in self._record.numbers.attempts.items())

    def _step_of(self, event: Event | None) -> int:
        """For a change that was found at an event, or at the end."""
        start = self._tool_start(event)
        begun = bisect_left(self._beginnings, (self._number_of(start or event),))
        if start is None:
            return self._beginnings[begun - 1][1] if begun else 0
        answered = self._record.numbers.steps[start.number - 1] or 0
        # An agent may run a tool while the reply that asks for it is still streaming.
        for _, step in (self._beginnings[at] for at in reversed(range(begun))):
            if step <= answered:
                break
            request = self._record.request_event(step)
            if (request.agent, request.parent, request.lane) == (start.agent, start.parent, start.lane):
                return step
        return answered

    def _tool_start(self, event: Event | None) -> ToolStartEvent | None:
        call = self._record.calls.get(event.call) if isinstance(event, ToolEndEvent) else None
        return call.start if isinstance(call, StoredToolRun) else None


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
