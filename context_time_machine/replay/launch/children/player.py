"""The child's side: it is served from the records of the run's children, whichever made each call.

A pool hands its jobs to any worker, so a process cannot be matched with one record.
"""

import atexit
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.callers import Started
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span, lent_scope, set_scope
from context_time_machine.recorder.core.tool_calls import ToolInvocation
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.recorder.processes.links import scope_of
from context_time_machine.recorder.tools.decorator import RecordedRun
from context_time_machine.recorder.whole_process import child_recording
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.containment import guard
from context_time_machine.replay.destination import Destination
from context_time_machine.replay.findings import problem
from context_time_machine.replay.launch.children.shared_run_folder import (
    ChildLink,
    ChildrenPlan,
    SharedRunFolder,
)
from context_time_machine.replay.live.outgoing import OutgoingRequest, go_live
from context_time_machine.replay.live.stopping import describe_stop, exception_for, hide_errors_after_a_stop
from context_time_machine.replay.metering.account import Account, Step, Stop
from context_time_machine.replay.metering.meter import Meter, Share
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from context_time_machine.replay.player.matching.comparable import comparable_call
from context_time_machine.replay.player.matching.mismatch import distance
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.player.recorded_calls import C, RecordedCall
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.settings import PlayerSettings

# So many records are searched for the call that is nearest to a refused one.
_NEAREST_AMONG = 16

_for_jobs: BoundedDict[str, "_Sources"] = BoundedDict(8)


def play_in_this_child(link: ChildLink) -> None:
    # Those of a forked parent, or of the environment that a worker was started in.
    for inherited in list(active.remembered_players):
        inherited.closed = True
    active.players.clear()
    player = ChildPlayer(link, sources := _Sources(link))
    player.whole_process = True
    player.start()
    set_scope(scope_of(link))
    if sources.plan["fork"]:
        hide_errors_after_a_stop(Share(*sources.plan["fork"]["share"]))
    atexit.register(player.close)


@contextmanager
def play_a_job(link: ChildLink) -> Iterator[None]:
    player = ChildPlayer(
        link, _for_jobs.get(link["run_folder"]) or _for_jobs.put(link["run_folder"], _Sources(link))
    )
    player.start()
    try:
        with lent_scope(scope_of(link)._replace(player=player)):
            yield
    finally:
        player.end_job()


class _Source(Rerunner):
    """One child's record."""

    def __init__(
        self, folder: str, settings: PlayerSettings, run_folder: SharedRunFolder, plan: ChildrenPlan
    ) -> None:
        self._checks_every_step = plan["fork"] is None
        super().__init__(Record(Path(folder)), settings, run_folder.findings(Path(folder).name))
        self.state = replace(self.state, killed_by=plan["ended"])
        self._run_folder = run_folder

    def is_entered(self, recorded_call: RecordedCall) -> bool:
        return recorded_call.number in self._entered

    def claim(self, find: Callable[[CallMatcher], C | None]) -> C | None:
        while recorded_call := find(self.matcher):
            if self._run_folder.claim(self.record.folder.name, recorded_call.number):
                return recorded_call
            self.state.order.finished(recorded_call)
        return None


class _Sources:
    """Each record is opened when a call first needs it."""

    def __init__(self, link: ChildLink) -> None:
        self.run_folder = SharedRunFolder(link["run_folder"])
        self.plan = self.run_folder.plan()
        self._settings = PlayerSettings(**link["settings"])
        self._opened: dict[str, _Source] = {}
        self._lock = threading.RLock()

    @cached_property
    def meter(self) -> Meter:
        assert self.plan["fork"] is not None
        share = Share(*self.plan["fork"]["share"])
        return Meter(Account(share.folder), _exception_for, share, is_in_a_child=True)

    def likeliest_first(self, scope: Scope) -> Iterator[_Source]:
        for entry in sorted(self.plan["records"], key=lambda entry: scope.place[2] not in entry["branches"]):
            with self._lock:
                if entry["folder"] not in self._opened:
                    self._opened[entry["folder"]] = _Source(
                        entry["folder"], self._settings, self.run_folder, self.plan
                    )
            yield self._opened[entry["folder"]]


def _exception_for(stop: Stop) -> BaseException:
    """The parent must not take this child's work for done."""
    return exception_for(describe_stop(stop), exit_status=1)


class ChildPlayer(BasePlayer):
    def __init__(self, link: ChildLink, sources: _Sources) -> None:
        run_folder = sources.run_folder
        super().__init__(PlayerSettings(**link["settings"]), run_folder.findings())
        self._sources = sources
        self._fork = sources.plan["fork"]
        self.is_fork = self._fork is not None
        self._is_live = link["is_live"]
        self._began_live = self._is_live and self._fork is not None
        self.was_started_for_real = not link["is_offline"]
        self._recording: Recording | None = None
        self._followed: dict[_Source, None] = {}
        self.link = lambda scope: run_folder.link(
            asdict(self.settings), self.was_started_for_real or self.is_for_real(scope), self._fork
        )

    def end_job(self) -> None:
        self.close()
        if self._recording:
            self._recording.rest()

    def live_recording(self) -> Recording | None:
        return self._recording

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        scope = scope.for_child(Started.RECORD_BLOCK)
        if self.has_gone_live():
            recording = self._own_recording()
            recording.join(name, None, patterns)
            return Span(scope), Run(recording.path.name, recording.path)
        source = next(self._sources.likeliest_first(scope), None)
        return source.begin_block(name, patterns, scope) if source else (Span(scope), Run("", Path()))

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        if self.is_fork:
            self.check_forks_connection(address, scope, is_telemetry)
        elif not (self.was_started_for_real or self._sources.run_folder.is_live):
            super().check_connection(address, scope, is_telemetry=is_telemetry)

    def cannot_intercept(self, problem_text: str) -> None:
        if self.has_gone_live():
            self._sources.meter.refuse_if_capped(problem_text)
        super().cannot_intercept(problem_text)

    def admit_unrecordable_call(self, calls: str, scope: Scope) -> Recording | None:
        if not self.has_gone_live():
            return None
        self._sources.meter.admit_unseen(calls, "child")
        return self._own_recording()

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        source, recorded_call = self._claim(lambda matcher: matcher.claim_request(request, scope), scope)
        if source and recorded_call:
            return source.serve_request(recorded_call, request)
        if recorded_call or self.has_gone_live():
            return self._send(request, scope)
        nearest = self._nearest(lambda matcher: matcher.nearest_request(request), scope)
        raise nearest.refuse_request(request) if nearest else self._refuse_unrecorded(request.label)

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        if call.is_protocol:
            return self._begin_protocol(call, scope)
        asked = comparable_call(call)
        source: _Source | None = None
        recorded_call = None
        with self.refuse.on_damage():
            if call.answer is None:
                source, recorded_call = self._claim(
                    lambda matcher: matcher.claim_tool(call.name, asked, scope), scope
                )
            elif source := call.answer.reply.source and call.answer.reply.source():
                recorded_call = source.claim_plain(call, call.answer, scope)
                if recorded_call is None:
                    return None
        if source and recorded_call and self._is_served(recorded_call):
            span = source.serve_tool(recorded_call, call, scope)
            mark = self._entered.add if source.is_entered(recorded_call) else self._entered.discard
            mark(recorded_call.number)
            return self._as_own(span)
        if recorded_call or self.has_gone_live():
            if stop := self._sources.meter.stop:
                raise _exception_for(stop)
            return RecordedRun(call, self._own_recording(), self._recorded(scope))
        if (scope.parent or self.was_started_for_real) and (call.is_always_live or self.settings.live_tools):
            return None
        nearest = self._nearest(lambda matcher: matcher.nearest_tool(call.name, asked), scope)
        raise nearest.refuse_tool(call) if nearest else self._refuse_unrecorded(f"The tool {call.name}")

    def serve_effect(self, effect: EffectRequest, scope: Scope) -> Served | None:
        """Only from records that it has been served from, since any child may run the same command."""
        for source in () if self._began_live or self.closed else tuple(self._followed):
            if recorded_call := source.claim(lambda matcher: source.effects.claim(effect, scope)):  # noqa: B023
                is_for_real = (
                    self.was_started_for_real
                    or self.makes_for_real(effect, scope)
                    or not self._is_served(recorded_call)
                )
                return source.serve_result(recorded_call, is_for_real=is_for_real)
        return None

    def _begin_protocol(self, call: ToolInvocation, scope: Scope) -> Span | None:
        """As in the parent: served as often as it is asked for on a rerun, and always live in a fork."""
        if self._fork is not None:
            if self.has_gone_live():
                return RecordedRun(call, self._own_recording(), self._recorded(scope))
            return None if call.storage else guard.WithTheNetwork(scope)
        spans = (source.begin_tool(call, scope) for source in self._sources.likeliest_first(scope))
        return next(map(self._as_own, filter(None, spans)), None)

    def _as_own(self, span: Span) -> Span:
        span.scope = span.scope._replace(player=self)
        return span

    def _claim(
        self, find: Callable[[CallMatcher], C | None], scope: Scope
    ) -> tuple[_Source | None, C | None]:
        """A recorded call that a fork must make for real comes without its source."""
        for source in () if self._began_live else self._sources.likeliest_first(scope):
            if recorded_call := source.claim(find):
                if self._is_served(recorded_call):
                    self._followed[source] = None
                    return source, recorded_call
                source.state.order.finished(recorded_call)
                return None, recorded_call
        return None, None

    def _is_served(self, recorded_call: RecordedCall) -> bool:
        """In a fork, as for the parent: only what had ended when its step began."""
        if self._fork is None:
            return True
        # A long-lived child did this for a tool that is now frozen, so a live one is asking anew.
        was_for_a_tool = any(
            start <= recorded_call.call.start.time <= end for start, end in self._fork["frozen"]
        )
        if was_for_a_tool and self.has_gone_live():
            return False
        return recorded_call.call.end is not None and recorded_call.call.end.time <= self._fork["time"]

    def has_gone_live(self) -> bool:
        self._is_live = self._is_live or self._sources.run_folder.is_live
        return self._is_live and self._fork is not None

    def _own_recording(self) -> Recording:
        assert self._fork is not None
        self._recording = child_recording(self._fork["recording"])
        return self._recording

    def _recorded(self, scope: Scope) -> Scope:
        return scope._replace(recording=self._own_recording(), player=self)

    def _send(self, request: HttpRequest, scope: Scope) -> Route:
        assert self._fork is not None
        outgoing = OutgoingRequest(request)
        if address_of(request.url) == self._fork["moved_server"] and not request.is_redirect:
            api = (request.endpoint and request.endpoint.api) or self._fork["api"]
            outgoing.redirect(Destination(**self._fork["destination"]), api)
        try:
            sent = outgoing.sealed(KnownSecrets(self._fork["recording"]["redact"]), self.settings.allow_masks)
        except BadInput as error:
            raise self.refuse.of_error(error) from None
        step: Step | None = "child" if request.begins_a_step else None
        return go_live(sent, self._sources.meter, step, self._recorded(scope))

    def _nearest(
        self, find: Callable[[CallMatcher], tuple[RecordedCall | None, Any]], scope: Scope
    ) -> _Source | None:
        sources = zip(range(_NEAREST_AMONG), self._sources.likeliest_first(scope), strict=False)
        found = [(source, *find(source.matcher)) for _, source in sources]
        options = [(distance(differences), source) for source, call, differences in found if call]
        return min(options, key=lambda option: option[0])[1] if options else None

    def _refuse_unrecorded(self, label: str) -> BaseException:
        return self.refuse(
            problem("outside", f"{label} was refused: no record of a child holds one like it.")
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_for_jobs.clear)
