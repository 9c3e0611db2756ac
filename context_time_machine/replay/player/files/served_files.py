"""Give the private copy the file changes of the calls that are served."""

import threading
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import some_of
from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.objects import object_id
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import TreeDifference, differences, is_within
from context_time_machine.replay.findings import Findings, problem
from context_time_machine.replay.player.files.file_versions import FileVersions, FileVersionTimes
from context_time_machine.replay.player.files.file_writer import FileWriter
from context_time_machine.replay.player.recorded_calls import RecordedCall
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.refusals import Refusals


class ServedFiles:
    """`terms` are `Settings.workspace`. It does nothing unless they say that the copy was rewound."""

    def __init__(self, record: Record, terms: Json, known_secrets: KnownSecrets, findings: Findings) -> None:
        self._record = record
        self._terms = terms
        self._findings = findings
        self._timeline = timeline = Timeline(record)
        is_rewound = terms.get("recorded") == timeline.folder
        self._changes = (
            [(change.event, change) for change in timeline.changes if change.event] if is_rewound else []
        )
        self._numbers = [event.number for event, _ in self._changes]
        self._lock = threading.RLock()
        self._passed = 0
        # Threads stamp their events before they queue to write them.
        self._times = list(accumulate((event.time for event, _ in self._changes), max))
        if "today" in terms:
            known_secrets.search_also(terms["real"], terms["today"])
        if is_rewound and timeline.why_not and not record.metadata.spawned_by:
            text = f"The record's snapshots stop part of the way, since {timeline.why_not}"
            findings.notes.add(f"{text}; from there on, frozen tools changed no files.")

    def before(self, recorded_call: RecordedCall) -> None:
        """Make the changes that came from no tool, such as a background process's, up to this call.

        The agent's own code has made its changes again by now, and those are left as it made them.
        """
        with self._lock:
            reached = bisect_right(self._numbers, recorded_call.start_at)
            for at in range(self._passed, reached):
                if self._changes[at][0].type != "tool_end":
                    self._apply(at, only_if_untouched=True)
            self._passed = max(self._passed, reached)

    def after(self, recorded_call: RecordedCall) -> None:
        """Make the changes that were found while a tool ran. One that ran again has made its own."""
        if self._changes and recorded_call.is_tool:
            first = bisect_right(self._numbers, recorded_call.start_at)
            with self._lock:
                for at in range(first, bisect_right(self._numbers, recorded_call.end_at)):
                    self._apply(at, only_if_untouched=recorded_call.enter == "memory")

    def _apply(self, at: int, *, only_if_untouched: bool) -> None:
        change, writer = self._changes[at][1], self._writer
        version = [self._times[at], at]
        try:
            with self._versions.held() as versions:
                for difference in differences(self._timeline.store, change.before, change.after):
                    path = difference.path
                    if versions.get(path, version) > version or is_within(path, self._current):
                        continue
                    is_absent = writer.holds(path, None)
                    if only_if_untouched:
                        is_due = writer.holds(path, difference.before)
                    else:
                        is_due = self._is_due(difference, at)
                    if is_due:
                        writer.apply(difference, was_absent=is_absent)
                        versions[path] = version
        except (OSError, DamagedRecord) as error:
            text = f"the private copy could not be given a tool's file changes: {error}"
            raise Refusals(self._findings)(problem("refused", text)) from None
        if writer.masked and self._terms["refuses_masks"]:
            raise Refusals(self._findings).of_error(masked_files_error(writer.masked))
        for note in describe_outdated(writer.outdated):
            self._findings.notes.add(note)
        writer.outdated.clear()

    def _is_due(self, difference: TreeDifference, at: int) -> bool:
        """Not if it was the work of another of the agent's threads or processes, which is now further on."""
        path, before, after = difference
        if (content := self._writer.read(path)) is None:
            return True
        blob = object_id("blob", content)
        if any(entry and entry.id == blob for entry in (before, after)):
            return True
        if (found := self._history.first_found(path, blob)) is not None:
            return found <= self._changes[at][0].time
        if before is None and after and after.is_plain_file:
            return not content.startswith(self._timeline.store.read("blob", after.id))
        return True

    @cached_property
    def _current(self) -> set[str]:
        return set(self._terms["current"])

    @cached_property
    def _history(self) -> FileVersionTimes:
        return FileVersionTimes(self._record)

    @cached_property
    def _versions(self) -> FileVersions:
        return FileVersions(self._terms["versions"])

    @cached_property
    def _writer(self) -> FileWriter:
        terms = self._terms
        writer = FileWriter(self._timeline.store, terms["folder"], terms["today"], self._new_known_secrets)
        writer.links, writer.is_moved = terms["links"], not terms["is_mounted"]
        return writer

    def _new_known_secrets(self) -> KnownSecrets:
        known_secrets = KnownSecrets.of(self._record)
        known_secrets.search_also(self._terms["real"], self._terms["today"])
        return known_secrets


def describe_outdated(paths: list[str]) -> list[str]:
    text = f"These secret or large files are not stored, and are no longer as they were: {some_of(paths)}."
    return [text] if paths else []


def masked_files_error(paths: list[str]) -> BadInput:
    return BadInput(
        f"{some_of(paths)} would hold a mask in place of a secret that is no longer in the workspace",
        hint="put the real value in any environment variable, or pass --allow-masks to leave it masked",
    )
