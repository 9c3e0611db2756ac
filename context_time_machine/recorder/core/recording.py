"""One live recording: its counters, its open calls, what it has missed, and its start and end."""

import os
import re
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Protocol

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import user_key
from context_time_machine.providers import FAMILIES
from context_time_machine.recorder.core.credentials import CredentialFilter
from context_time_machine.recorder.core.guarded_writer import GuardedWriter, write_note
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.steps import StepCounter
from context_time_machine.recorder.notices import notify, report_to_launcher, why_no_model_call
from context_time_machine.recorder.workspace.snapshots import Snapshots, for_children, settled
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.writer import RecordWriter, create_record
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.origin import command_signature, remember_patterns
from context_time_machine.records.values.encoder import masked_error

_OUTSIDER = "a thread or task that began outside `tm.record`"


@dataclass(frozen=True, slots=True)
class Run:
    """The record that a `tm.record` block writes to."""

    id: str
    path: Path


class OpenCall(Protocol):
    def checkpoint(self, caller: int) -> None:
        """Write what has arrived so far, if it is a call of `caller`, who has moved on."""

    def close(self) -> None:
        """Write the call's end, since nobody will read more of it."""


def outcome_of(error: BaseException) -> str:
    if isinstance(error, GeneratorExit):
        return "partial"
    return "error" if isinstance(error, Exception | SystemExit) else "cancelled"


class Recording(GuardedWriter):
    """Until it closes it is in `listed_in`, which is `active.recordings`, so that the hooks find it."""

    def __init__(
        self,
        options: RecordingOptions,
        listed_in: list["Recording"],
        *,
        whole_process: bool = False,
        redactor: Redactor | None = None,
    ) -> None:
        self.options = options
        if os.environ.get("TIMEMACHINE_SYSTEM_CALLS") == "0":
            self.options = replace(options, system_calls=False)
        self.options = replace(self.options, workspace=settled(options.workspace, options.working_folder()))
        self.whole_process = whole_process
        super().__init__(redactor or Redactor(user_key(), options.redact))
        self._listed_in = listed_in
        self.credentials = CredentialFilter(self.redactor)
        self.next_call = count(1).__next__
        # Whether it stands for a child process's part in its parent's run.
        self.is_child = False
        # The file in which `timemachine record` hears of new records.
        self.reports: str | None = None
        self._start()
        listed_in.append(self)

    def _start(self) -> None:
        self._started = time.time()
        stamp = time.strftime("%Y%m%dT%H%M%S", time.localtime(self._started))
        self.path = layout.records_folder(self.options.root) / f"{os.getpid()}-{stamp}"
        self.steps = StepCounter()
        self.open_calls: dict[int, OpenCall] = {}
        self._lanes: BoundedDict[int, int] = BoundedDict(4096)
        self._next_lane = count().__next__
        self.made_other_calls = False
        self.last_ignored_host: str | None = None
        self._snapshots: Snapshots | None = None
        self._missed: dict[str, None] = {}

    @property
    def nearest_id(self) -> str | None:
        """The record that a child is linked to: this one, or its parent's if it has none yet."""
        return self.path.name if self.is_open else self.options.spawned_by

    def lane(self, caller: int) -> int:
        """A small number for a thread or task. Calls in one lane never raced each other."""
        lane = self._lanes.get(caller)
        return self._lanes.put(caller, self._next_lane()) if lane is None else lane

    def join(
        self, name: str | None, intent: str | None, patterns: list[re.Pattern[str]], system_calls: bool = True
    ) -> None:
        """Take in a `tm.record` block that began inside this recording. It fills in what was not given."""
        self.redactor.patterns = list(dict.fromkeys([*self.redactor.patterns, *patterns]))
        self.options = replace(
            self.options,
            name=self.options.name or name,
            intent=self.options.intent or intent,
            system_calls=self.options.system_calls and system_calls,
        )

        def relabel(writer: RecordWriter) -> None:
            before = replace(writer.metadata)
            self._label(writer.metadata)
            if before != writer.metadata:
                writer.save_metadata()

        self.write(relabel)

    def checkpoint_open_calls(self, caller: int) -> None:
        for call in list(self.open_calls.values()):
            call.checkpoint(caller)

    def report_missed(self, kind: str, text: str) -> None:
        """Say, once, that something could not be captured."""
        if self._warn_once(text):
            self.note(kind, text)

    def note_missed_call(self, calls: str, fix: str, labels: Json) -> None:
        """The run makes a model call that cannot be recorded. `calls` names its kind."""
        self._warn_once(f"{calls} are not recorded; {fix}")
        self.write(_list_as_missed, calls)
        self.write(write_note, "missed", calls, labels)

    def report_unattributed(self, what: str, *, is_model_call: bool) -> None:
        text = (
            f"{what} from {_OUTSIDER} was not recorded (unattributed); "
            "start it inside the block, or record the whole program with `timemachine record`"
        )
        if is_model_call and text not in self._missed:
            self.write(_list_as_missed, f"calls from {_OUTSIDER}")
        self.report_missed("unattributed", text)

    def _warn_once(self, text: str) -> bool:
        is_new = text not in self._missed
        if is_new:
            self._missed[text] = None
            notify(text)
        return is_new

    def note(self, kind: str, text: str) -> None:
        self.write(write_note, kind, text)

    def explain_empty(self, *, failed: bool) -> str:
        return why_no_model_call(
            failed=failed,
            missed=next(iter(self._missed), None),
            other_calls=self.made_other_calls,
            host=self.last_ignored_host,
        )

    def close(self, error: BaseException | None = None) -> None:
        with self.guard:
            for call in list(self.open_calls.values()):
                call.close()
        with self.guard:
            if (self._writer is not None or self._gaps) and not self._is_resting:
                self.write(lambda writer: None)
        with self._lock:
            if self.closed:
                return
            self.closed = True
            self._listed_in.remove(self)
            writer, self._writer = self._writer, None
        if writer is not None:
            with self.guard:
                self._note_ending(writer.metadata, error)
            with self.guard, ExitStack() as until_saved:
                with self.guard:
                    if self._snapshots is not None:
                        until_saved.enter_context(
                            self._snapshots.ending(looks_at_everything=self.whole_process)
                        )
                writer.metadata.gaps = self._gaps
                writer.close()

    def close_unless_stuck(self, error: BaseException | None) -> None:
        """For a process that must end now, even if another thread hangs in the middle of a write."""
        if self._lock.acquire(timeout=1):
            try:
                self.close(error)
            finally:
                self._lock.release()

    def rest(self) -> None:
        """Read as completed until the next write, since a pool ends its idle workers with a signal."""
        if self.is_open and not self._is_resting and not self.open_calls:
            self.write(self._save_as_completed)

    def restart_in_child(self) -> None:
        """After a fork: leave the parent's record alone, and start another when there is need."""
        if self._writer is not None:
            with suppress(OSError):
                self._writer.abandon()
        self.options = replace(
            self.options,
            spawned_by=self.nearest_id,
            made_by="host",
            block=None,
            parent=None,
            fork_step=None,
            edits=[],
            sample=None,
            workspace=for_children(self.options.workspace),
        )
        self.is_child = True
        # A thread that held it did not come through the fork.
        self.redactor.learning = threading.RLock()
        self._forget_writer()
        self._start()

    def _open_writer(self) -> RecordWriter:
        options = self.options
        metadata = options.new_metadata(self.path.name, self._started, self.redactor)
        self._label(metadata)
        self._writer = create_record(self.options.root, metadata, self.redactor, FAMILIES.list_fields())
        self.path = self._writer.folder
        report_to_launcher(self.reports, record=str(self.path), is_block=options.block is not None)
        if options.workspace is not None:
            self._start_snapshots(self._writer, options.workspace)
        return self._writer

    def _start_snapshots(self, writer: RecordWriter, terms: Json) -> None:
        with self.guard:
            snapshots = Snapshots(terms, self.options.root, self.redactor)
            with snapshots.starting():
                writer.metadata.workspace = snapshots.fields
                writer.marker = self._snapshots = snapshots
                writer.save_metadata()

    def _label(self, metadata: Metadata) -> None:
        metadata.name = self.redactor.mask(self.options.name_or_program())
        metadata.intent = self.options.intent and self.redactor.mask(self.options.intent)
        metadata.system_calls = self.options.system_calls
        metadata.command = self.credentials.command(self.options.command)
        metadata.signature = command_signature(metadata)
        if self.redactor.patterns:
            metadata.patterns = remember_patterns(self.redactor.patterns)

    def _note_ending(self, metadata: Metadata, error: BaseException | None) -> None:
        metadata.status = "failed" if error else "completed"
        self._label(metadata)
        if error:
            metadata.error = masked_error(error, self.redactor)


def _list_as_missed(writer: RecordWriter, calls: str) -> None:
    """Saved at once, since the run may be killed."""
    if calls not in writer.metadata.missed_calls:
        writer.metadata.missed_calls.append(calls)
        writer.save_metadata()
