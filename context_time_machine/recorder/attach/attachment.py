"""A recording that begins and ends in the middle of a run."""

import os
import sys
import threading
from pathlib import Path

from context_time_machine.common import command_lines
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.http.exchange import Exchange
from context_time_machine.recorder.workspace.snapshots import terms_for


class Attachment(Recording):
    """`token` tells the request that began it from any other."""

    def __init__(self, options: RecordingOptions, token: str) -> None:
        self.token = token
        self.failure: Exception | None = None
        # A prompt or a notebook keeps its last exception, which is none of this record's.
        self._earlier_error = id(getattr(sys, "last_value", None))
        self._ending = threading.RLock()
        super().__init__(options, active.recordings, whole_process=True)

    def blocks_under_way(self) -> list[str]:
        return [recording.path.name for recording in active.recordings.copy() if recording.options.block]

    def take_no_more(self) -> None:
        """Calls that have begun are still recorded to their end."""
        self.whole_process = False

    def calls_in_flight(self) -> int:
        return sum(isinstance(call, Exchange) for call in list(self.open_calls.values()))

    def end(self, error: BaseException | None = None) -> None:
        # An exit waits here for a stop that is halfway through.
        with self._ending:
            try:
                self.close(error)
            finally:
                hooks.uninstall()

    def end_with_process(self) -> None:
        error = getattr(sys, "last_value", None)
        self.end(None if id(error) == self._earlier_error else error)

    def why_empty(self) -> str:
        if self._missed or self.made_other_calls or self.last_ignored_host:
            return self.explain_empty(failed=False)
        return "none began while the process was attached, outside a `tm.record` block of its own"

    def report_unattributed(self, what: str, *, is_model_call: bool) -> None:
        """After `take_no_more`, new calls are left out on purpose."""

    def mark_gap(self, error: Exception) -> None:
        # A record that cannot be made is the news of whoever attaches, not of the agent.
        if self.is_open or self.closed or self.options.made_by != "attached":
            super().mark_gap(error)
        else:
            self.failure = error

    def restart_in_child(self) -> None:
        self._ending = threading.RLock()
        super().restart_in_child()


def begin(attach_options: Json, token: str) -> Attachment:
    pid = os.getpid()
    if active.players:
        raise BadInput(f"process {pid} is in a rerun or a fork; attach to a live run, or once that has ended")
    for other in active.recordings.copy():
        if other.whole_process:
            path = command_lines.quote(str(other.path))
            raise BadInput(f"process {pid} is already being recorded; see `timemachine replay {path}`")
    options = RecordingOptions(
        root=Path(attach_options["root"]),
        name=attach_options["name"],
        intent=attach_options["intent"],
        redact=attach_options["redact"],
        system_calls=attach_options["system_calls"],
        workspace=terms_for(attach_options.get("workspace", True)),
        made_by="attached",
        is_attached=True,
    )
    attachment = Attachment(options, token)
    try:
        attachment.open()
        if not attachment.is_open:
            cause = getattr(attachment.failure, "strerror", None) or repr(attachment.failure)
            raise BadInput(f"process {pid} cannot write to {options.root} ({cause}); give another --dir")
        hooks.install()
    except Exception as error:
        attachment.end(error)
        raise
    return attachment
