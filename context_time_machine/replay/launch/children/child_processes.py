"""The parent's side: what its children are served from, and what they did."""

import os
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.wording import step_ranges
from context_time_machine.providers.endpoints import is_cloud_credential
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.findings import Findings, problem
from context_time_machine.replay.launch.children.shared_run_folder import (
    ChildLink,
    ServableRecord,
    SharedRunFolder,
)
from context_time_machine.replay.live.fork_record import ForkTerms
from context_time_machine.replay.live.player import Forker
from context_time_machine.replay.player.keys import PLACEHOLDER, key_variables
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedCalls, steps_of
from context_time_machine.replay.player.report import describe_unchecked
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.player.tools.entering import children_of, holding_steps, ran_at

_IN_A_CHILD = "In a child process: "


class ChildProcesses:
    """Without a `folder` to meet in, it makes one when the first child starts, and `collect` removes it."""

    def __init__(self, record: Record, folder: str | None = None) -> None:
        self._record = record
        self._folder = folder
        self._owns_folder = folder is None
        self._lock = threading.RLock()
        self._is_prepared = False
        self._is_live = False
        self._fork: ForkTerms | None = None

    @cached_property
    def children(self) -> list[Record]:
        return list(children_of(self._record.folder, self._record.metadata))

    @property
    def has_children(self) -> bool:
        return bool(self._servable)

    @cached_property
    def key_variables(self) -> list[str]:
        records = (self._record, *self._servable)
        return list(dict.fromkeys(name for record in records for name in key_variables(record)))

    def serve(self, player: Rerunner) -> None:
        """Answer the processes that `player`'s code starts."""
        # Weakly, so that the hooks go as soon as nothing else holds the player.
        held = weakref.proxy(player)
        player.link = lambda scope: self._link(held, scope)
        if isinstance(player, Forker):
            player.on_spending = self._go_live
        else:
            player.on_live = self._go_live

    def collect(self, findings: Findings, *, is_whole: bool = True) -> None:
        """Add what the children found, and if the whole run was served, what they left unused."""
        by_child: defaultdict[str, Findings] = defaultdict(Findings)
        # One for all the children too, which keeps their findings in the order in which they were made.
        of_all = Findings()
        of_all.mismatches.on_add = lambda found: findings.mismatches.add(
            found | {"message": f"{_IN_A_CHILD}{found['message']}"}
        )
        for report in SharedRunFolder(self._folder).reports() if self._folder else ():
            by_child[report.get("child", "")].receive(report)
            of_all.receive(report)
            if report.get("refused"):
                text = "A child process was stopped: {python} cannot load the hooks ({problem})."
                findings.mismatches.add(problem("unsupported", text.format_map(report)))
        findings.add_remarks(of_all)
        # A child that is refused is the likelier cause of its parent's going astray than the reverse.
        findings.mismatches.put_first(lambda found: found["message"].startswith(_IN_A_CHILD))
        if self._owns_folder and self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        if is_whole and self._servable:
            self._account(findings, by_child)

    @cached_property
    def _servable(self) -> list[Record]:
        """What a fork was served ran in the children of its parent, so those count too."""
        found, metadata, seen = list(self.children), self._record.metadata, {self._record.metadata.id}
        with suppress(DamagedRecord):
            while metadata.parent and metadata.parent not in seen:
                seen.add(metadata.parent)
                folder = self._record.folder.parent / os.path.basename(metadata.parent)
                metadata = read_metadata(folder)
                found += children_of(folder, metadata)
        return found

    def _go_live(self) -> None:
        """Something runs for real from now on, and may need a child to reach the world."""
        with self._lock:
            self._is_live = True
            if self._folder:
                SharedRunFolder(self._folder).announce_live()

    def _link(self, player: Rerunner, scope: Scope) -> ChildLink:
        with self._lock:
            if not self._is_prepared and not player.closed:
                self._folder = self._folder or tempfile.mkdtemp(prefix="timemachine-")
                run_folder = SharedRunFolder(self._folder)
                self._fork = player.terms_for_children() if isinstance(player, Forker) else None
                run_folder.prepare(
                    {"records": list(self._catalogue()), "fork": self._fork, "ended": self._ended()}
                )
                if self._is_live:
                    run_folder.announce_live()
                self._is_prepared = True
        is_for_real = (player.is_for_real(scope) or player.settings.live_tools) and not player.closed
        link = SharedRunFolder(self._folder or "").link(asdict(player.settings), is_for_real, self._fork)
        if link["is_offline"] and not isinstance(player, Forker):
            keys = [name for name in self.key_variables if not is_cloud_credential(name)]
            link["stand_ins"] = dict.fromkeys(keys, PLACEHOLDER)
        return link

    def _ended(self) -> float:
        metadata = self._record.metadata
        return metadata.started.timestamp() + (metadata.duration or 0)

    def _catalogue(self) -> Iterator[ServableRecord]:
        for record in self._servable:
            branches = {call.start.branch for call in record.calls.values()}
            yield {"folder": str(record.folder), "branches": sorted(branches)}

    def _account(self, findings: Findings, by_child: dict[str, Findings]) -> None:
        calls_of = {record: RecordedCalls(record).all() for record in (self._record, *self._servable)}
        tools_of = {
            record: [call for call in calls if call.is_tool and not call.is_effect]
            for record, calls in calls_of.items()
        }

        def is_expected(child: Record, recorded_call: RecordedCall) -> bool:
            """A frozen tool starts no process, and gives none any work. Every step has to be checked."""
            moments = (child.metadata.started.timestamp(), recorded_call.call.start.time)
            tools = (tool for record in tools_of if record is not child for tool in tools_of[record])
            return bool(recorded_call.step) or not any(ran_at(tool, at) for tool in tools for at in moments)

        for child in self._servable:
            id, calls = child.metadata.id, [call for call in calls_of[child] if not call.is_protocol]
            used, skipped = set(by_child[id].used), set(by_child[id].skipped)
            served = [call for call in calls if call.number in used]
            last_attempts = {call.step: call for call in calls if call.step}
            ended = (recorded for recorded in calls if recorded.call.end and child in self.children)
            unused = [
                call
                for call in ended
                if call.number not in used and (call.step or call.number not in skipped)
                if (call.is_tool or last_attempts.get(call.step or 0) is call) and is_expected(child, call)
            ]
            own_tools = [tool for tool in tools_of[self._record] if not tool.is_protocol] if unused else []
            if out_of_reach := steps_of(
                call for call in unused if self._is_in_a_frozen_tool(call, own_tools)
            ):
                findings.notes.add(describe_unchecked(f"{step_ranges(out_of_reach)} of the child {id}"))
            if served or unused:
                steps, tools = len(steps_of(served)), sum(call.is_tool for call in served)
                labels = [call.label for call in unused]
                findings.children.add({"id": id, "steps": steps, "tools": tools, "unused": labels})

    def _is_in_a_frozen_tool(self, recorded_call: RecordedCall, tools: list[RecordedCall]) -> bool:
        running = [tool for tool in tools if ran_at(tool, recorded_call.call.start.time)]
        return bool(running) and running[-1].number not in self._entered

    @cached_property
    def _entered(self) -> set[int]:
        return holding_steps(self._record, RecordedCalls(self._record).all())
