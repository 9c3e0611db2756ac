"""The player of a fork: it serves the calls before the fork point, and sends and records the rest."""

import math
import os
import re
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.guards import was_served
from context_time_machine.recorder.core.players import EffectRequest
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Kind, Scope, Span
from context_time_machine.recorder.core.tool_calls import Storage, ToolInvocation, unchanged
from context_time_machine.recorder.http.handlers import RecordingHandler
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.recorder.tools.decorator import RecordedRun
from context_time_machine.recorder.tools.plain.runs import stop_watching
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.replay.containment import guard
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.live.boundary import LiveBoundary
from context_time_machine.replay.live.fork_record import ForkRecord, ForkTerms
from context_time_machine.replay.live.outgoing import OwnAnswer, go_live
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.live.requests import LiveRequests
from context_time_machine.replay.live.stopping import announce_process, exception_for
from context_time_machine.replay.metering.account import Step, at_max_steps
from context_time_machine.replay.player.handler import Route
from context_time_machine.replay.player.matching.comparable import comparable_call
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedTool
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.settings import PlayerSettings

T = TypeVar("T")


class Forker(Rerunner):
    is_fork = True
    _checks_every_step = False

    def __init__(
        self, record: Record, settings: PlayerSettings, findings: Findings, plan: Plan, start: Json
    ) -> None:
        """`start` holds the fields of `Options` that say how the fork itself can be started again."""
        super().__init__(record, settings, findings)
        self._plan = plan
        self._point = ForkPoint(self.matcher.bodies, self.matcher.call_index, plan.step)
        self._entered = {call.number for call in self._point.entered}
        self._live = LiveRequests(plan, self._point, self.known_secrets, settings.allow_masks, findings)
        awaited = {call for call in self._point.served if call.is_effect or not call.is_protocol}
        self.state.order.finished(*(call for call in self.matcher.recorded_calls if call not in awaited))
        self._lock = threading.RLock()
        self._boundary = LiveBoundary(self._point)
        self._latest_step: BoundedDict[int, int] = BoundedDict(4096)
        self.on_spending: Callable[[], None] = lambda: None
        self._fork_record = ForkRecord(
            plan, self._point, plan.options(record.metadata, **start), self.known_secrets, findings
        )

    @property
    def run(self) -> Run:
        return Run(self._fork_record.recording.path.name, self._fork_record.recording.path)

    def live_recording(self) -> Recording | None:
        return self._fork_record.recording if self._fork_record.has_spent and not self.closed else None

    def terms_for_children(self) -> ForkTerms:
        tools = (call for call in self._point.served.difference(self._point.entered) if call.is_tool)
        frozen = [tool.call for tool in tools if not tool.is_effect and not tool.is_live]
        announce_process(self._fork_record.meter.account, self._fork_record.share.fork, self._pid)
        return {
            **self._fork_record.terms_for_children(),
            "time": self._point.recorded_call.call.start.time,
            "frozen": [(call.start.time, call.end.time) for call in frozen if call.end],
            "moved_server": self._live.moved_server,
            "destination": asdict(self._plan.destination),
            "api": self._plan.overlay["api"],
        }

    def close(self, error: BaseException | None = None) -> None:
        if not self.closed:
            super().close()
            if os.getpid() == self._pid:
                self._fork_record.close(None if self._follows_from_a_stop(error) else error)
                stop_watching()
                if not self.whole_process:
                    announce_process(self._fork_record.meter.account, self._fork_record.share.fork, None)

    def _follows_from_a_stop(self, error: BaseException | None) -> bool:
        """An agent whose thread or child was stopped may fail for want of its result."""
        stop = self._fork_record.notice_stop()
        is_the_users = isinstance(error, KeyboardInterrupt) and not (stop and stop.is_in_a_child)
        return bool(self.findings.stopped) and not is_the_users and not self.findings.mismatches

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        self._fork_record.recording.join(None, None, patterns)
        return Span(scope), self.run

    def route(self, request: HttpRequest) -> Route:
        route = super().route(request)
        if request.endpoint is None and self.known_secrets.has_handed_on_masks and not self.closed:
            return route._replace(request=self._or_refuse(lambda: self._live.unmasked(request)))
        return route

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        self.check_forks_connection(address, scope, is_telemetry)

    def cannot_intercept(self, problem_text: str) -> None:
        if not self._boundary.is_own_step_taken:
            super().cannot_intercept(problem_text)
        self._fork_record.meter.refuse_if_capped(problem_text)
        self.findings.notes.add(f"A call got past the fork's edits and its record: {problem_text}.")

    def admit_unrecordable_call(self, calls: str, scope: Scope) -> Recording | None:
        self._require_open("A model call")
        with self._lock:
            if (
                self._is_in_a_served_tool(scope)
                or not self._fork_record.has_spent
                or not self._may_go_live(None)
            ):
                return None
        self._fork_record.meter.admit_unseen(calls, "other")
        return self._fork_record.recording

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        self._require_open(request.label)
        with self._lock:
            recorded_call = (
                self.matcher.claim_request(request, scope) if self._boundary.expects_more else None
            )
            if recorded_call is not None:
                self._or_refuse(lambda: self._live.saw(recorded_call, request))
                if recorded_call in self._point.served:
                    return self.serve_request(recorded_call, request)
            # An SDK that is allowed more retries than it was must not make them for real.
            repeats_a_served_call = (
                recorded_call is None and request.is_retry and not self._boundary.has_crossed
            )
            if repeats_a_served_call or not self._may_go_live(recorded_call):
                raise self.refuse_request(request)
            return self._or_refuse(lambda: self._send(request, scope, recorded_call))

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        self._require_open(f"The tool {call.name}")
        with self._lock:
            if call.is_protocol:
                return self._begin_protocol(call, scope)
            recorded_call = None
            if call.answer and call.answer.reply.source is None:
                return self._run(call, scope, None)
            if call.answer:
                if (recorded_call := self.claim_plain(call, call.answer, scope)) is None:
                    return None
            elif self._boundary.expects_more:
                recorded_call = self.matcher.claim_tool(call.name, comparable_call(call), scope)
            if recorded_call is not None and recorded_call in self._point.served:
                return self.serve_tool(recorded_call, call, scope)
            if recorded_call is None and self._is_in_a_served_tool(scope):
                return None
            if not self._may_go_live(recorded_call):
                raise self.refuse_tool(call)
            return self._run(call, scope, recorded_call)

    def _claim_effect(self, effect: EffectRequest, scope: Scope) -> RecordedTool | None:
        with self._lock:
            recorded_call = None if self._boundary.has_crossed else self.effects.claim(effect, scope)
            if recorded_call is None:
                return None
            is_in_own_lane = recorded_call.lane == self._point.recorded_call.lane
            if recorded_call in self._point.served:
                # Once the fork's step is past, only another thread or task can still be catching up.
                is_behind = recorded_call.place == scope.place and not is_in_own_lane
                return recorded_call if is_behind or not self._boundary.is_own_step_taken else None
            # It was under way in another thread or task, and is made for real, as a tool would be.
            if not is_in_own_lane and self._may_go_live(recorded_call):
                self._begin_spending()
                self._boundary.cross()
            return None

    def _begin_protocol(self, call: ToolInvocation, scope: Scope) -> Span | None:
        """Always live, since the tools after the fork point need a real session with their server."""
        if call.storage:
            return self._begin_storage(call, call.storage, scope)
        recorded_call = self.matcher.claim_tool(call.name, comparable_call(call), scope)
        if recorded_call in self._point.served or not self._fork_record.has_spent:
            return guard.WithTheNetwork(scope)
        return _ForkedRun(call, self._recorded(scope), self._unmasking(call))

    def _begin_storage(self, call: ToolInvocation, storage: Storage, scope: Scope) -> Span:
        recorded_call = self._claim_storage(call, scope, self._point.served)
        if recorded_call is not None and recorded_call in self._point.served:
            return self.serve_tool(recorded_call, call, scope)
        if recorded_call is None and not self._fork_record.has_spent:
            return Span(scope)
        is_early = recorded_call and recorded_call.start_at < self._point.recorded_call.start_at
        self._begin_spending(recorded_call if is_early else None)
        end = recorded_call.call.end if recorded_call else None
        # The real store has since been given the rest of the parent's run.
        if (adapted := storage.from_parents) and end and end.has_result:
            with self.refuse.on_damage():
                recorded = decode_value(self.known_secrets.reveal_value(self.record.value(end, "result")))

            async def read(*args: Any, **kwargs: Any) -> Any:
                return adapted(recorded)

            return _ForkedRun(call, self._recorded(scope), lambda _: read)
        return _ForkedRun(call, self._recorded(scope), unchanged)

    def _require_open(self, label: str) -> None:
        super()._require_open(label)
        if self._fork_record.has_spent:
            self._fork_record.notice_stop()
        if (reason := self.findings.stopped.value) is not None:
            raise exception_for(reason)

    def _is_in_a_served_tool(self, scope: Scope) -> bool:
        is_served = any(call.number == scope.parent for call in self._point.served)
        return is_served and scope.parent not in self._entered

    def _may_go_live(self, recorded_call: RecordedCall | None) -> bool:
        has_left_the_record = any(
            found["kind"] in ("request", "tool", "value", "refused") for found in self.findings.mismatches
        )
        return not has_left_the_record and self._boundary.lets_through(recorded_call)

    def _send(self, request: HttpRequest, scope: Scope, recorded_call: RecordedCall | None) -> Route:
        caller = request.caller.id
        is_attempt = (request.is_retry or request.is_redirect) and caller in self._latest_step
        step = None
        if request.generates:
            step = self._latest_step[caller] if is_attempt else self._number(recorded_call, request)
        sent, forked = self._live.rewrite(request, scope.agent, step)
        counted_as: Step | None = None
        if step is not None and not is_attempt:
            counted_as = "own" if step == self._plan.step else "other"
            self._boundary.count(self._latest_step.put(caller, step))
        self._begin_spending()
        self._boundary.cross()
        was_served.set(False)
        scope = self._recorded(scope)
        if (answer := None if step else self._live.own_answer(request)) is not None:
            return Route(RecordingHandler(scope, forked, OwnAnswer(answer)), sent)
        return go_live(sent, self._fork_record.meter, counted_as, scope, forked)

    def _number(self, recorded_call: RecordedCall | None, request: HttpRequest) -> int:
        # The meter would refuse it too, but threads reach the meter in any order, and would skip a number.
        if self._boundary.live_steps >= (most := self._fork_record.share.max_steps):
            raise self._fork_record.meter.stopped(at_max_steps(most))
        step = self._boundary.number(recorded_call)
        if step == self._plan.step and recorded_call is not self._point.recorded_call:
            self._live.saw(self._point.recorded_call, request)
            self.findings.notes.add(
                f"The agent's own request at step {step} is not what it was in the parent."
            )
        return step

    def _run(self, call: ToolInvocation, scope: Scope, recorded_call: RecordedCall | None) -> Span:
        prepare = self._unmasking(call)
        self._entered.discard(recorded_call.number if recorded_call else 0)
        under_way = recorded_call if recorded_call in self._point.under_way else None
        self._begin_spending(under_way)
        number = under_way.number if under_way else None
        return _ForkedRun(call, self._recorded(scope), prepare, number, self._boundary.cross)

    def _recorded(self, scope: Scope) -> Scope:
        return scope._replace(recording=self._fork_record.recording, player=self)

    def _begin_spending(self, under_way: RecordedCall | None = None) -> None:
        """A call that was `under_way` at the fork's step keeps its place among the served ones."""
        self._run_for_real()
        if not self._fork_record.has_spent:
            self.state.files.before(self._point.recorded_call)
            guard.lift(self)
            self._fork_record.begin_spending()
            self.on_spending()
        self._fork_record.prefix.copy_up_to(under_way.start_at if under_way else math.inf)

    def _or_refuse(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except BadInput as error:
            raise self.refuse.of_error(error) from None


class _ForkedRun(RecordedRun):
    def __init__(
        self,
        call: ToolInvocation,
        scope: Scope,
        prepare: Callable[[Callable[..., Any]], Callable[..., Any]],
        number: int | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        assert scope.recording is not None
        super().__init__(call, scope.recording, scope, number)
        self._prepare = prepare
        self._on_end = on_end

    def body(self, function: Callable[..., Any], kind: Kind) -> Callable[..., Any]:
        return self._prepare(function)

    def returned(self, value: Any) -> None:
        super().returned(value)
        self._on_end()

    def raised(self, error: BaseException) -> None:
        super().raised(error)
        self._on_end()
