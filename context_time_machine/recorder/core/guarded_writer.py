"""Write to a record from any thread, one write at a time. A write that fails becomes a marked gap."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import TracebackType

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.notices import notify
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import format_time, write_metadata
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.masking.redaction import Redactor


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


class GuardedWriter(ABC):
    """The record is made by `open`, or else by the first write."""

    path: Path

    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.guard = _Guard(self.mark_gap)
        self.closed = False
        self._forget_writer()

    def _forget_writer(self) -> None:
        self._writer: RecordWriter | None = None
        self._lock = threading.RLock()
        self._queue: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        self._writing = self._is_resting = False
        self._gaps = 0
        self._unwritten_gap: str | None = None
        self._last_gap_note: int | None = None

    @abstractmethod
    def _open_writer(self) -> RecordWriter:
        """Make the record, and set `_writer` and `path`."""

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    def open(self) -> None:
        self.write(lambda writer: None)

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

    def _note_gap(self, writer: RecordWriter) -> None:
        # One note stands for a whole run of failed writes.
        if writer.event_count != self._last_gap_note:
            write_note(writer, "gap", f"some events are missing here: {self._unwritten_gap}")
            self._last_gap_note = writer.event_count
        self._unwritten_gap = None

    def _save_as_completed(self, writer: RecordWriter) -> None:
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


def write_note(writer: RecordWriter, kind: str, text: str, labels: Json | None = None) -> None:
    event = {"type": "note", "time": time.time(), "kind": kind, **(labels or {})}
    # A gap's cause is masked already, and may be that a pattern of the user's ran out of time.
    writer.append(event, writer.pack({"text": text}, use_patterns=kind != "gap"))
