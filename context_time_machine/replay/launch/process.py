"""Rerun or fork a whole process. `bootstrap/sitecustomize.py` calls this before the program's first line."""

import atexit
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TypedDict

from context_time_machine.common.errors import DamagedRecord, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.history.similarity import shape_of
from context_time_machine.recorder.blocks import BlockCounter
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.callers import Branch
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import NOWHERE, Scope, Span, set_scope
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.recorder.notices import report_to_launcher
from context_time_machine.recorder.processes.startup import hooked
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.encoder import type_name
from context_time_machine.replay.findings import Findings, Mismatch, problem
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.children.player import play_in_this_child
from context_time_machine.replay.launch.children.shared_run_folder import SharedRunFolder
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.player import Forker
from context_time_machine.replay.live.stopping import hide_errors_after_a_stop
from context_time_machine.replay.player.block import PlayerSpan
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.settings import PlayerSettings

PLAYBACK_ENTRY = f"{__name__}:play_in_this_process"

# In place of an enclosing tool's number: the code is in a block whose record is gone, and nothing may run.
_IN_A_LOST_BLOCK = -1


class LaunchJob(TypedDict):
    """What `restart` asks of the program that it starts."""

    # The record's folder, and the `tm.record` block or the child's branch that made it.
    record: str
    block: Json | None
    branch: int
    is_another_command: bool
    # `PlayerSettings`, and for a fork its `Plan` and how its record says that it was started.
    settings: Json
    plan: Json | None
    start: Json


class JobLink(Link):
    # The file that holds the `LaunchJob`.
    job: str


def play_in_this_process(launch: JobLink) -> None:
    report_to_launcher(launch["reports"], started=True)
    try:
        job: LaunchJob = json.loads(Path(launch["job"]).read_text())
    except FileNotFoundError:
        # The rerun has ended, and left a daemon behind.
        play_in_this_child(SharedRunFolder("").link({}, is_for_real=False))
    else:
        _ProcessPlayer(launch, job).start()
        if job["branch"]:
            set_scope(Scope(branch=Branch(job["branch"])))


class _ProcessPlayer(BasePlayer):
    """Stands in front of the whole process, until the code that made the record is reached."""

    whole_process = True

    def __init__(self, launch: JobLink, job: LaunchJob) -> None:
        findings = Findings(lambda message: report_to_launcher(launch["reports"], **message))
        super().__init__(PlayerSettings(**job["settings"]), findings)
        self.is_fork = job["plan"] is not None
        self._launch = launch
        self._job = job
        self._run_folder = os.path.dirname(launch["job"])
        self._folder = Path(job["record"])
        self._block = job["block"]
        self._blocks = BlockCounter()
        self._has_seen_a_block = False
        self._lock = threading.RLock()
        self._whole: Rerunner | None = None
        self.link = self._link

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        if self._job["plan"] is None and self._launch["is_offline"]:
            super().check_connection(address, scope._replace(parent=None), is_telemetry=is_telemetry)
        else:
            self.check_forks_connection(address, scope, is_telemetry)

    def live_recording(self) -> Recording | None:
        return self._whole.live_recording() if self._whole else None

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        player = self._whole_process_player(lambda player: player.recognises_request(request, scope))
        if player is None:
            raise self._refuse_outsider(request.label)
        return player.route_to_provider(request, scope._replace(player=player))

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        if player := self._whole_process_player(lambda player: player.recognises_tool(call, scope)):
            return player.begin_tool(call, scope._replace(player=player))
        # Before and after the blocks, a tool was ordinary code.
        if self._block is not None and not scope.parent and active.players == [self]:
            return None
        raise self._refuse_outsider(f"The tool {call.name}")

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        if player := self._whole_process_player(lambda _: False):
            return player.begin_block(name, patterns, scope._replace(player=player))
        if scope.parent:
            return Span(scope), Run(self._folder.name, self._folder)
        self._has_seen_a_block = True
        folder = self._record_of(self._blocks.next(name))
        if folder == self._folder and self._claim():
            player = self._new_player()
            span = PlayerSpan(player, scope, self._note_ending)
        elif folder is not None and folder != self._folder:
            # The program must get through its other blocks, offline, to reach this one.
            findings = Findings()
            findings.mismatches.on_add = self._note_in_another_block
            player = Rerunner(Record(folder), self.settings, findings)
            children = ChildProcesses(player.record)
            children.serve(player)
            span = PlayerSpan(player, scope, partial(_collect, children, findings))
        else:
            return Span(scope._replace(parent=_IN_A_LOST_BLOCK)), Run(self._folder.name, self._folder)
        return span, player.begin_block(name, patterns, span.scope)[1]

    @cached_property
    def _children(self) -> ChildProcesses:
        return ChildProcesses(Record(self._folder), self._run_folder)

    def _link(self, scope: Scope) -> Link:
        """Until this process has asked for a call, it may be a launcher, and its child the agent."""
        if self._block is None and self._children.has_children:
            self._whole_process_player(lambda _: True)
        if self._whole is not None and self._whole.link is not None:
            return self._whole.link(scope)
        return self._launch | {
            "is_inherited": True,
            "is_offline": not SharedRunFolder(self._run_folder).is_live,
        }

    def _whole_process_player(self, recognises: Callable[[Rerunner], bool]) -> Rerunner | None:
        with self._lock:
            if self._whole is None and self._may_take_process(recognises) and self._claim():
                self._whole = player = self._new_player()
                player.whole_process, player.redirects = True, self.redirects
                player.start()
                if self._job["plan"] and (share := Plan.from_dict(self._job["plan"]).share):
                    hide_errors_after_a_stop(share)
                if player.link:
                    # For children that start where no hook sees it.
                    os.environ.update(hooked(os.environ, player.link(NOWHERE)))
                atexit.register(lambda: player.close(getattr(sys, "last_value", None)))
            return self._whole

    def _may_take_process(self, recognises: Callable[[Rerunner], bool]) -> bool:
        """A command of the user's own may make a block's calls with no block around them."""
        if self._block is None:
            return True
        if self._has_seen_a_block or not self._job["is_another_command"]:
            return False
        return recognises(Rerunner(Record(self._folder), self.settings, Findings()))

    def _claim(self) -> bool:
        """One process made the record, so one replays it: the first that asks."""
        try:
            os.mkdir(f"{self._launch['job']}.claimed")
        except OSError:
            return False
        return True

    def _new_player(self) -> Rerunner:
        try:
            if self._job["plan"] is None:
                player = Rerunner(Record(self._folder), self.settings, self.findings)
            else:
                plan, start = Plan.from_dict(self._job["plan"]), self._job["start"]
                if self._block is not None and not self._has_seen_a_block:
                    start = start | {"made_by": "command", "block": None}
                player = Forker(Record(self._folder), self.settings, self.findings, plan, start)
        except TimeMachineError as error:
            raise self.refuse.of_error(error) from None
        self._children.serve(player)
        return player

    def _record_of(self, block: Json) -> Path | None:
        """The record that this block made in the recorded run."""
        known = self._blocks_of_the_run()
        for fields in (("name", "ordinal"), ("shape", "index")):
            for folder, recorded in known.items():
                if all(_described(recorded).get(name) == _described(block)[name] for name in fields):
                    return folder
        return None

    def _blocks_of_the_run(self) -> dict[Path, Json]:
        if self._block is None:
            return {}
        known, process = {self._folder: self._block}, str(self._block.get("process"))
        for folder in self._folder.parent.iterdir():
            with suppress(DamagedRecord):
                if folder.name.partition("-")[0] == process.partition("-")[0]:
                    metadata = read_metadata(folder)
                    if metadata.block and metadata.block.get("process") == process and not metadata.parent:
                        known.setdefault(folder, metadata.block)
        return known

    def _note_ending(self, error: BaseException | None) -> None:
        self.findings.ended.add({"raised": None if error is None else type_name(type(error))})

    def _note_in_another_block(self, found: Mismatch) -> None:
        self.findings.mismatches.add(problem("outside", f"In another `tm.record` block: {found['message']}"))

    def _refuse_outsider(self, label: str) -> BaseException:
        if self._block is None:
            reason = "it is in another process than the recorded one, and cannot be served"
        else:
            reason = (
                "it is outside the `tm.record` block that made the record; "
                "`timemachine record` would record the whole program"
            )
        return self.refuse(problem("outside", f"{label} was refused: {reason}."))


def _collect(children: ChildProcesses, findings: Findings, error: BaseException | None) -> None:
    children.collect(findings, is_whole=False)


def _described(block: Json) -> Json:
    """A name may hold the time or an id, and is then known by its shape."""
    return block | {"shape": shape_of(str(block.get("name")))}
