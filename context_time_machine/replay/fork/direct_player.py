"""The player of a direct fork. It serves nothing, and takes every call past the caps, its tools' too."""

import re
import threading
from dataclasses import asdict
from functools import partial

from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.recorder.tools.decorator import RecordedRun
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.launch.children.shared_run_folder import ChildLink, SharedRunFolder
from context_time_machine.replay.live.fork_record import ForkRecord
from context_time_machine.replay.live.outgoing import go_live
from context_time_machine.replay.metering.account import Step
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.settings import PlayerSettings


class DirectPlayer(BasePlayer):
    is_fork = True

    def __init__(self, fork_record: ForkRecord, findings: Findings) -> None:
        super().__init__(PlayerSettings(), findings)
        self._fork_record = fork_record
        self._next_step: Step = "own"
        self.link = partial(_link_for_children, fork_record, threading.Lock())

    def start(self) -> None:
        """It is not among the live players, which take the calls of code that is in no fork."""
        self._install_hooks()

    def live_recording(self) -> Recording | None:
        return None if self.closed else self._fork_record.recording

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        """The tools run for real."""

    def cannot_intercept(self, problem_text: str) -> None:
        self._fork_record.meter.refuse_if_capped(problem_text)

    def admit_unrecordable_call(self, calls: str, scope: Scope) -> Recording | None:
        self._fork_record.meter.admit_unseen(calls, "other")
        return self._fork_record.recording

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        recording = self._fork_record.recording
        recording.join(None, None, patterns)
        return Span(scope), Run(recording.path.name, recording.path)

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        return RecordedRun(call, self._fork_record.recording, scope)

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        step, self._next_step = self._next_step if request.begins_a_step else None, "other"
        return go_live(request, self._fork_record.meter, step, scope)


def _link_for_children(fork_record: ForkRecord, lock: threading.Lock, scope: Scope) -> ChildLink:
    folder = fork_record.meter.account.folder / fork_record.share.fork
    run_folder = SharedRunFolder(str(folder))
    terms = fork_record.terms_for_children()
    with lock:
        if folder.parent.is_dir() and not folder.is_dir():
            folder.mkdir()
            run_folder.prepare({"records": [], "fork": terms, "ended": 0})
            run_folder.announce_live()
    return run_folder.link(asdict(PlayerSettings()), is_for_real=True, fork=terms)
