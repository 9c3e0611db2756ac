"""The record that a fork writes."""

import math
import shutil
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.masking import TRAFFIC_RULES
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.processes.links import RecordingLink, link_to
from context_time_machine.records.format import layout
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.masking.redaction import Redactor, compile_patterns
from context_time_machine.records.store.copying import EventCopier
from context_time_machine.records.workspace.copying import copy_objects
from context_time_machine.records.workspace.masking import SnapshotMasker
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.live.real_folder_guard import RealFolderGuard
from context_time_machine.replay.live.stopping import describe_stop, exception_for
from context_time_machine.replay.metering.account import Account, Stop
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.refusals import Refusals


class ForkTerms(TypedDict):
    """What a child process needs in order to be served, and then go live, with a fork."""

    recording: RecordingLink
    # The fork's `Share` of the spending, and whether there is a limit on that.
    share: list[Any]
    is_capped: bool
    # When the fork's step began in the record, and when each frozen tool began and ended.
    time: float
    frozen: list[tuple[float, float]]
    # Requests to `moved_server` go to this `Destination`, and are in this API unless they show another.
    moved_server: str | None
    destination: NotRequired[Json]
    api: NotRequired[str]


class ForkRecord:
    def __init__(
        self,
        plan: Plan,
        point: ForkPoint,
        options: RecordingOptions,
        known_secrets: KnownSecrets,
        findings: Findings,
    ) -> None:
        known_secrets.patterns = [*known_secrets.patterns, *compile_patterns(plan.redact)]
        parent = point.bodies.record
        if options.workspace and "start" in options.workspace:
            # A store that cannot be written is reported below.
            with suppress(OSError):
                inherited = _inherit_snapshots(
                    parent, options.workspace, options.root, known_secrets if plan.redact else None
                )
                options = replace(options, workspace=inherited)
        self.recording = recording = Recording(options, active.recordings, redactor=known_secrets)
        self._findings = findings
        assert plan.share is not None
        self.share = plan.share
        self.meter = Meter(Account(plan.share.folder), self._exception_for, plan.share)
        recording.next_call = count(max([*parent.calls, *parent.system_calls]) + 1).__next__
        recording.open()
        if not recording.is_open:
            recording.close()
            raise BadInput(
                f"cannot write the fork's record in {plan.root}", hint="choose another folder with --dir DIR"
            )
        if parent.metadata.mask_key != known_secrets.fingerprint(""):
            recording.write(_mark_mixed_masks)
        terms = plan.workspace or {}
        self._guard = (
            RealFolderGuard(terms, recording, Refusals(findings)) if terms.get("is_exposed") else None
        )
        self.prefix = PrefixCopier(point, recording)
        findings.began.add(recording.path.name)
        if plan.announce_to:
            with suppress(OSError):
                Path(plan.announce_to).write_text(recording.path.name)

    @property
    def has_spent(self) -> bool:
        return bool(self._findings.went_live)

    def begin_spending(self) -> None:
        if not self.has_spent:
            self._findings.went_live.add(True)
            if self._guard:
                self._guard.start()

    def terms_for_children(self) -> ForkTerms:
        """For children that are served nothing."""
        return {
            "recording": link_to(self.recording),
            "share": list(self.share),
            "is_capped": self.meter.account.caps.are_set,
            "time": 0,
            "frozen": [],
            "moved_server": None,
        }

    def notice_stop(self) -> Stop | None:
        """The limit that the fork has met, in this process or in a child."""
        if self.meter.account.read().awaits_own_step(self.share.fork) or not (stop := self.meter.stop):
            return None
        self.note_stop(describe_stop(stop))
        return stop

    def _exception_for(self, stop: Stop) -> BaseException:
        self.note_stop(describe_stop(stop))
        return exception_for(describe_stop(stop))

    def note_stop(self, reason: str) -> None:
        if not self._findings.stopped:
            self._findings.stopped.add(self.recording.redactor.mask(reason))
            self.recording.note("stopped", reason)

    def close(self, error: BaseException | None) -> None:
        """A fork in which nothing ran for real holds nothing that its parent does not, and is removed."""
        if self.has_spent:
            self.notice_stop()
            self.prefix.copy_up_to()
        if self._guard:
            self._guard.close()
        self.recording.close(error)
        if not self.has_spent:
            shutil.rmtree(self.recording.path, ignore_errors=True)


def _mark_mixed_masks(writer: RecordWriter) -> None:
    writer.metadata.mask_key = ""
    writer.save_metadata()


def _inherit_snapshots(parent: Record, terms: Json, root: Path, with_new_patterns: Redactor | None) -> Json:
    """Copy the served steps' snapshots, so that the fork stands alone once its parent is deleted.

    Gives the terms of the fork's snapshots, with the new name of each that had to be `masked` again.
    """
    layout.create_records_folder(root)
    layout.create_objects_folder(root)
    target, timeline = ObjectStore.of_store(root), Timeline(parent)
    if with_new_patterns is None:
        copy_objects(parent, target)
        return terms
    masker = SnapshotMasker(timeline.store, target, with_new_patterns, Redactor(b""))
    masked = {tree: masker.masked(tree) for tree in timeline.trees}
    return terms | {"start": masked[terms["start"]], "masked": masked}


class PrefixCopier:
    def __init__(self, point: ForkPoint, recording: Recording) -> None:
        self._copier = EventCopier(point.bodies, recording.redactor, TRAFFIC_RULES)
        self._recording = recording
        numbers = {call.number for call in point.served}
        if recording.options.system_calls:
            numbers |= _served_system_calls(point)
        events = point.bodies.record.events
        self._events = deque(event for event in events if event.call in numbers)

    def copy_up_to(self, event_number: float = math.inf) -> None:
        while self._events and self._events[0].number < event_number:
            event = self._events.popleft()
            self._recording.write(partial(self._copier.copy, event, event.fields | {"served": True}))


def _served_system_calls(point: ForkPoint) -> set[int]:
    """The fork records any other itself, since it is live by the time that it makes it again."""
    frozen = point.frozen
    live_at = min(call.start_at for call in (point.recorded_call, *point.under_way))
    return {
        number
        for number, call in point.bodies.record.system_calls.items()
        if call.start.number < live_at or call.start.parent in frozen
    }
