"""One live recording: its writer, its counters, and the promise that it never harms the agent."""

import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from types import TracebackType
from typing import Protocol

from context_time_machine._version import __version__
from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import user_key
from context_time_machine.recorder.core.credentials import CredentialFilter
from context_time_machine.recorder.core.host_detection import git_commit
from context_time_machine.recorder.core.notices import notify, why_no_model_call
from context_time_machine.recorder.core.scope import Scope, live_recordings
from context_time_machine.recorder.core.steps import StepCounter
from context_time_machine.recorder.processes.startup import report_to_launcher
from context_time_machine.recorder.workspace.snapshots import Snapshots, for_children, settled
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import Metadata, format_time, write_metadata
from context_time_machine.records.format.writer import RecordWriter, create_record
from context_time_machine.records.masking.redaction import Patterns, Redactor
from context_time_machine.records.store.origin import command_signature, remember_patterns
from context_time_machine.records.values.encoder import masked_error

_OUTSIDER = "a thread or task that began outside `tm.record`"


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    root: Path
    name: str | None = None
    intent: str | None = None
    redact: Patterns = ()
    system_calls: bool = True
    # The terms of its snapshots, or None for no snapshots.
    workspace: Json | None = None
    command: list[str] = field(default_factory=lambda: list(sys.orig_argv))
    # The folder that the command was run in, if not the current one.
    cwd: str | None = None
    made_by: str = "command"
    # Whether it, or a recording above it, was begun from outside the program.
    is_attached: bool = False
    block: Json | None = None
    spawned_by: str | None = None
    # The branch that its code starts in, where that is a child's place in its parent's run.
    branch: int = 0
    parent: str | None = None
    fork_step: int | None = None
    edits: list[Json] = field(default_factory=list)
    sample: Json | None = None


class OpenCall(Protocol):
    def checkpoint(self) -> None:
        """Write what has arrived so far."""

    def close(self) -> None:
        """Write the call's end, since nobody will read more of it."""


def outcome_of(error: BaseException) -> str:
    if isinstance(error, GeneratorExit):
        return "partial"
    return "error" if isinstance(error, Exception | SystemExit) else "cancelled"


def to_microsecond(seconds: float) -> float:
    """`round(seconds, 6)` goes through decimal digits, which takes many times as long."""
    return int(seconds * 1e6) / 1e6


class _Guard:
    """`with recording.guard:` turns a failure of our own bookkeeping into a gap in the record."""

    def __init__(self, on_failure: Callable[[Exception], None]) -> None:
        self._on_failure = on_failure

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        if not isinstance(error, Exception):
            return None
        self._on_failure(error)
        return True


class Recording:
    """The record is made by `open`, or else by the first write."""

    def __init__(
        self, options: RecordingOptions, *, whole_process: bool = False, redactor: Redactor | None = None
    ) -> None:
        self.options = options
        if os.environ.get("TIMEMACHINE_SYSTEM_CALLS") == "0":
            self.options = replace(options, system_calls=False)
        cwd = _working_folder() if options.cwd is None else options.cwd
        self.options = replace(self.options, workspace=settled(options.workspace, cwd))
        self.whole_process = whole_process
        self.redactor = redactor or Redactor(user_key(), options.redact)
        self.credentials = CredentialFilter(self.redactor)
        self.guard = _Guard(self.mark_gap)
        self.next_call = count(1).__next__
        self.closed = False
        # Whether it stands for a child process's part in its parent's run.
        self.is_child = False
        # The file in which `timemachine record` hears of new records.
        self.reports: str | None = None
        self._start()
        live_recordings.append(self)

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
        self._writer: RecordWriter | None = None
        self._snapshots: Snapshots | None = None
        self._lock = threading.RLock()
        self._queue: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        self._writing = False
        self._is_resting = False
        self._missed: dict[str, None] = {}
        self._gaps = 0
        self._unwritten_gap: str | None = None
        self._last_gap_note: int | None = None

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    @property
    def nearest_id(self) -> str | None:
        """The record that a child is linked to: this one, or its parent's if it has none yet."""
        return self.path.name if self.is_open else self.options.spawned_by

    def open(self) -> None:
        self.write(lambda writer: None)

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

    def write(self, action: Callable[..., None], *arguments: object) -> None:
        """Run `action(writer, *arguments)`, alone, and without letting its failure reach the agent."""
        with self._lock:
            if self.closed:
                return
            self._queue.append((action, arguments))
            # A finaliser or a signal handler can get here from inside another write.
            if self._writing:
                return
            self._writing = True
            try:
                while self._queue:
                    try:
                        writer = self._writer or self._open_writer()
                        if self._is_resting:
                            self._is_resting = False
                            writer.save_metadata()
                        if self._unwritten_gap is not None:
                            self._note_gap(writer)
                        action, arguments = self._queue[0]
                        action(writer, *arguments)
                    except Exception as error:
                        self.mark_gap(error)
                    finally:
                        self._queue.popleft()
            finally:
                self._writing = False

    def checkpoint_open_calls(self) -> None:
        for call in list(self.open_calls.values()):
            call.checkpoint()

    def report_missed(self, kind: str, text: str) -> None:
        """Say, once, that something could not be captured."""
        if self._warn_once(text):
            self.note(kind, text)

    def note_missed_call(self, calls: str, fix: str, scope: Scope) -> None:
        """The run makes a model call that cannot be recorded. `calls` names its kind."""
        self._warn_once(f"{calls} are not recorded; {fix}")
        self.write(_list_as_missed, calls)
        self.write(_note, "missed", calls, scope.labels())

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
        self.write(_note, kind, text)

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
            live_recordings.remove(self)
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

        def mark(writer: RecordWriter) -> None:
            metadata = writer.metadata
            ending = replace(
                metadata,
                status="completed",
                ended_at=format_time(time.time()),
                totals=replace(metadata.totals, events=writer.event_count),
                events_bytes=(self.path / layout.EVENTS_FILE).stat().st_size,
                gaps=self._gaps,
            )
            write_metadata(self.path, ending)
            self._is_resting = True

        if self.is_open and not self._is_resting and not self.open_calls:
            self.write(mark)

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
        self._start()

    def _note_gap(self, writer: RecordWriter) -> None:
        # One note stands for a whole run of failed writes.
        if writer.event_count != self._last_gap_note:
            _note(writer, "gap", f"some events are missing here: {self._unwritten_gap}")
            self._last_gap_note = writer.event_count
        self._unwritten_gap = None

    def _open_writer(self) -> RecordWriter:
        options = self.options
        cwd = _working_folder() if options.cwd is None else options.cwd
        metadata = Metadata(
            id=self.path.name,
            name="",
            cwd=self.redactor.mask(cwd),
            executable=self.redactor.mask(sys.executable or "") if options.command else "",
            made_by=options.made_by,
            block=options.block and options.block | {"name": self.redactor.mask(options.block["name"])},
            hash_seed=os.environ.get("PYTHONHASHSEED", ""),
            git_commit=git_commit(cwd),
            started_at=format_time(self._started),
            parent=options.parent,
            fork_step=options.fork_step,
            edits=jsonio.loads(self.redactor.mask_json(jsonio.dumps(options.edits))),
            sample=jsonio.loads(self.redactor.mask_json(jsonio.dumps(options.sample))),
            spawned_by=options.spawned_by,
            branch=options.branch,
            python=sys.version.split()[0],
            recorder=__version__,
            mask_key=self.redactor.fingerprint(""),
            workspace={},
        )
        self._label(metadata)
        self._writer = create_record(self.options.root, metadata, self.redactor)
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
        metadata.name = self.redactor.mask(self.options.name or _program_name(self.options.command))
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

    def mark_gap(self, error: Exception) -> None:
        self._gaps += 1
        self._unwritten_gap = cause = type(error).__name__
        # The fault may be in the masks themselves.
        with suppress(Exception):
            reason = (error.strerror if isinstance(error, OSError) else None) or repr(error)
            self._unwritten_gap = cause = self.redactor.mask(reason)[:200]
        if self._gaps == 1:
            notify(
                f"could not write to {self.path} ({cause}); the agent goes on, and the record will have a gap"
            )


def report_unattributed_call(what: str = "a model call", *, is_model_call: bool = True) -> None:
    # A worker's recordings outlast the jobs that they were made for.
    for bystander in [recording for recording in live_recordings if not recording.is_child]:
        bystander.report_unattributed(what, is_model_call=is_model_call)


def _note(writer: RecordWriter, kind: str, text: str, labels: Json | None = None) -> None:
    event = {"type": "note", "time": time.time(), "kind": kind, **(labels or {})}
    # A gap's cause is masked already, and may be that a pattern of the user's ran out of time.
    writer.append(event, writer.pack({"text": text}, use_patterns=kind != "gap"))


def _list_as_missed(writer: RecordWriter, calls: str) -> None:
    """Saved at once, since the run may be killed."""
    if calls not in writer.metadata.missed_calls:
        writer.metadata.missed_calls.append(calls)
        writer.save_metadata()


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _program_name(command: list[str]) -> str:
    """The script or module that a Python command runs, else the command's own name."""
    words = [Path(word).name for word in command] or ["run"]
    if words[0].startswith("python") and "-c" not in words:
        return next((word.removesuffix(".py") for word in words[1:] if not word.startswith("-")), words[0])
    return words[0].removesuffix(".py")
