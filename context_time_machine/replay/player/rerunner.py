"""The player of a rerun: it answers from the record, or refuses."""

import os
import re
import threading
from collections.abc import Callable, Container
from functools import cached_property, partial
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.credentials import CredentialFilter
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.core.recording import Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import AnsweredRequest, ToolInvocation
from context_time_machine.recorder.effects.effect import STREAM
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.findings import Findings, problem
from context_time_machine.replay.player.clock import Clock
from context_time_machine.replay.player.completion_order import CompletionOrder
from context_time_machine.replay.player.delivery import Delivery, RerunState
from context_time_machine.replay.player.effects import Effects, ServedEffect
from context_time_machine.replay.player.files.served_files import ServedFiles
from context_time_machine.replay.player.handler import Route, ServedCall
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from context_time_machine.replay.player.matching.comparable import comparable_call, comparable_value
from context_time_machine.replay.player.matching.ignore import IgnoreRules
from context_time_machine.replay.player.matching.masks import MaskMatcher
from context_time_machine.replay.player.matching.mismatch import excerpts, mismatch
from context_time_machine.replay.player.matching.paths import spell_path
from context_time_machine.replay.player.player import BasePlayer
from context_time_machine.replay.player.recorded_calls import (
    C,
    RecordedCall,
    RecordedRequest,
    RecordedTool,
    tools_among,
)
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error
from context_time_machine.replay.player.tools.entering import holding_steps, is_needed
from context_time_machine.replay.player.tools.plain_tools import PlainTools, are_temporary_paths
from context_time_machine.replay.player.tools.tool_runs import (
    EnteredRun,
    FrozenRun,
    LiveRun,
    with_secrets_revealed,
)
from context_time_machine.replay.refusals import Refusals, Stopped, refusal
from context_time_machine.replay.settings import PlayerSettings


class Rerunner(BasePlayer):
    # A fork leaves a tool frozen, and the steps inside it unchecked.
    _checks_every_step = True

    def __init__(self, record: Record, settings: PlayerSettings, findings: Findings) -> None:
        super().__init__(settings, findings)
        self.record = record
        # Called before the first thing that runs for real.
        self.on_live: Callable[[], None] = lambda: None
        self._pid = os.getpid()
        self.known_secrets = KnownSecrets.of(record, findings.notes.add)
        self._credentials = CredentialFilter(self.known_secrets)
        self.masks = MaskMatcher(self.known_secrets, record.metadata)
        rules = IgnoreRules(settings.ignore, lambda cause: self.refuse(problem("refused", cause)))
        self.matcher = CallMatcher(record, rules, self.masks, findings)
        self._entered = self._tools_to_enter()
        self.effects = Effects(record, self.matcher)
        self._plain = PlainTools(record, self.matcher, self.known_secrets)
        order = CompletionOrder(self.matcher.recorded_calls)
        self.refuse = Refusals(findings, order.abandon)
        self.state = RerunState(
            record,
            self.known_secrets,
            order,
            Clock(),
            threading.Event(),
            self.refuse,
            ServedFiles(record, settings.workspace, self.known_secrets, findings),
            settings.allow_masks,
        )

    def _tools_to_enter(self) -> set[int]:
        recorded_calls = self.matcher.recorded_calls
        entered = {call.number for call in recorded_calls if is_needed(call)}
        entered |= holding_steps(self.record, recorded_calls) if self._checks_every_step else set()
        return entered - {call.number for call in recorded_calls if call.is_live or self.settings.live_tools}

    @property
    def run(self) -> Run:
        return Run(self.record.metadata.id, self.record.folder)

    def close(self, error: BaseException | None = None) -> None:
        super().close()
        if os.getpid() == self._pid:
            self.state.ended.set()
            self.state.order.abandon()

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        self.known_secrets.patterns = list(dict.fromkeys([*self.known_secrets.patterns, *patterns]))
        return Span(scope), self.run

    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route:
        self._require_open(request.label)
        recorded_call = self.matcher.claim_request(request, scope)
        if recorded_call is None:
            raise Stopped if self._is_where_it_was_stopped() else self.refuse_request(request)
        return self.serve_request(recorded_call, request)

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        self._require_open(f"The tool {call.name}")
        if call.is_protocol:
            return self._begin_protocol(call, scope)
        if call.answer:
            recorded_call = self.claim_plain(call, call.answer, scope)
            return self.serve_tool(recorded_call, call, scope) if recorded_call else None
        if recorded_call := self.matcher.claim_tool(call.name, comparable_call(call), scope):
            return self.serve_tool(recorded_call, call, scope)
        # A tool that runs for real may use any other.
        if scope.parent and (call.is_always_live or self.settings.live_tools):
            return None
        raise Stopped if self._is_where_it_was_stopped() else self.refuse_tool(call)

    def serve_effect(self, effect: EffectRequest, scope: Scope) -> Served | None:
        if scope.player is not self or self.closed or os.getpid() != self._pid:
            return None
        with self.refuse.on_damage():
            recorded_call = self._claim_effect(effect, scope)
        if recorded_call is None:
            return None
        return self.serve_result(recorded_call, is_for_real=self.makes_for_real(effect, scope))

    def _claim_effect(self, effect: EffectRequest, scope: Scope) -> RecordedTool | None:
        return self.effects.claim(effect, scope)

    def serve_result(self, recorded_call: RecordedTool, *, is_for_real: bool) -> Served | None:
        if is_for_real or not self.effects.can_serve(recorded_call):
            self.findings.skipped.add(recorded_call.number)
            self.state.order.finished(recorded_call)
            return None
        if as_dict(recorded_call.start.arguments).get("body") == STREAM:
            self.findings.uncompared.add(recorded_call.label)
        return ServedEffect(self._deliver(recorded_call), self.matcher)

    def claim_plain(self, call: ToolInvocation, answer: AnsweredRequest, scope: Scope) -> RecordedTool | None:
        """None where the function was ordinary code in the record too."""
        if (own := self._plain.recorded_for(answer)) is None:
            return None
        asked = comparable_call(call)
        if recorded_call := self.matcher.claim_among(self._plain.due, call.name, asked, scope):
            return recorded_call
        differences = self.matcher.differences(own, asked)
        if not are_temporary_paths(differences):
            raise self.refuse(
                mismatch("tool", f"a call of the tool {call.name}", own, differences, self.known_secrets)
            )
        self._entered.add(own.number)
        return own if self.matcher.claim_despite_differences(own) else None

    def recognises_request(self, request: HttpRequest, scope: Scope) -> bool:
        return self.matcher.claim_request(request, scope) is not None

    def recognises_tool(self, call: ToolInvocation, scope: Scope) -> bool:
        return self.matcher.claim_tool(call.name, comparable_call(call), scope) is not None

    def _begin_protocol(self, call: ToolInvocation, scope: Scope) -> Span | None:
        """Such calls follow the client's timers and caches, so no difference in them is a mismatch."""
        if call.storage:
            recorded_call = self._claim_storage(call, scope, self.matcher.recorded_calls)
            return self.serve_tool(recorded_call, call, scope) if recorded_call else Span(scope)
        asked = comparable_call(call)
        recorded_call = self.matcher.claim_tool(call.name, asked, scope)
        if self._needs_tool_servers:
            live = call._replace(is_always_live=True)
            return self.serve_tool(recorded_call, live, scope) if recorded_call else Span(scope)
        recorded_call = recorded_call or self.matcher.answered_before(call.name, asked)
        return self.serve_tool(recorded_call, call, scope) if recorded_call else None

    def _claim_storage(
        self, call: ToolInvocation, scope: Scope, served: Container[RecordedCall]
    ) -> RecordedTool | None:
        self.matcher.conversations.add(call.arguments["session"])
        recorded_call = self.matcher.claim_tool(call.name, comparable_call(call), scope)
        return recorded_call or self.matcher.claim_renamed(call.name, scope, served)

    @cached_property
    def _needs_tool_servers(self) -> bool:
        """Whether a tool that runs for real may talk to one, which takes a real handshake."""
        always_live = (call for call in self.matcher.recorded_calls if call.is_live)
        return self.settings.live_tools or any(
            inner.start.framework == "mcp"
            for call in always_live
            for inner in tools_among(call.descendants())
        )

    def _is_where_it_was_stopped(self) -> bool:
        """A fork that reached its limit did not end by itself, and neither will its rerun."""
        was_stopped = bool(self.record.notes("stopped"))
        return was_stopped and all(call.is_claimed for call in self.matcher.recorded_calls if call.step)

    def _require_open(self, label: str) -> None:
        if self.closed:
            raise refusal(f"{label} was refused: its thread or task began in a rerun or fork that has ended.")
        if os.getpid() != self._pid:
            text = f"{label} was refused: it is in a child process that could not be handed the rerun."
            self.findings.mismatches.add(problem("outside", text))
            raise refusal(text)

    def _deliver(self, recorded_call: C) -> Delivery[C]:
        self.findings.used.add(recorded_call.number)
        self.state.order.started()
        self.state.files.before(recorded_call)
        return Delivery(self.state, recorded_call)

    def serve_request(self, recorded_call: RecordedRequest, request: HttpRequest) -> Route:
        self._plain.expect(recorded_call, self)
        return Route(ServedCall(self._deliver(recorded_call)), request)

    def serve_tool(self, recorded_call: RecordedTool, call: ToolInvocation, scope: Scope) -> Span:
        scope = scope._replace(player=self).inside_tool(recorded_call.number)
        if call.is_always_live or (self.settings.live_tools and not call.storage):
            self._run_for_real()
            self._entered.discard(recorded_call.number)
            report = partial(self._report_change, recorded_call)
            return LiveRun(scope, self._deliver(recorded_call), self._unmasking(call), report, call.kept)
        delivery = self._deliver(recorded_call)
        frozen = FrozenRun(scope, delivery, call)
        if recorded_call.is_plain and (
            not frozen.can_be_rebuilt() or self._plain.is_traceback_sent(recorded_call)
        ):
            self._entered.add(recorded_call.number)
        if recorded_call.number in self._entered:
            # A framework keeps part of an interrupted sub-agent's outcome on the side.
            is_resumed = recorded_call.enter in ("always", "to_resume")
            return EnteredRun(
                scope, delivery, call, None if is_resumed else partial(self._report_change, recorded_call)
            )
        if recorded_call.children:
            nested = self.matcher.skip_nested(recorded_call)
            for inner in nested:
                self.findings.skipped.add(inner.number)
            self.state.order.finished(*nested)
        return frozen

    def _run_for_real(self) -> None:
        if self.state.clock.may_skip:
            self.state.clock.may_skip = False
            self.on_live()

    def _unmasking(self, call: ToolInvocation) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Wraps a tool that is about to run for real. Raises if it would be given a mask."""
        known_secrets = self.known_secrets
        if not known_secrets.has_handed_on_masks:
            return lambda function: function
        masks = known_secrets.masks_in(
            jsonio.dumps(comparable_value(known_secrets.reveal_value(call.arguments)))
        )
        if masks and not self.settings.allow_masks:
            raise self.refuse.of_error(masked_value_error(masks, f"the tool {call.name}"), "mask")
        return partial(with_secrets_revealed, known_secrets)

    def _report_change(self, recorded_call: RecordedTool, recorded: Json, actual: Json) -> bool:
        """Says whether the two are alike."""
        differences = list(self.matcher.compare(recorded, actual).differences())
        for path, *values in differences[::-1][:5]:
            before, after = excerpts(*values, known_secrets=self.known_secrets)
            tool, step = recorded_call.start.name, recorded_call.near_step
            self.findings.changed.add(
                {"tool": tool, "step": step, "path": spell_path(path), "recorded": before, "actual": after}
            )
        return not differences

    def refuse_request(self, request: HttpRequest) -> BaseException:
        self._credentials.request(request.url, request.headers)
        what = self.known_secrets.mask(f"a request to {request.path}")
        return self.refuse(
            mismatch("request", what, *self.matcher.nearest_request(request), self.known_secrets)
        )

    def refuse_tool(self, call: ToolInvocation) -> BaseException:
        nearest = self.matcher.nearest_tool(call.name, comparable_call(call))
        return self.refuse(mismatch("tool", f"a call of the tool {call.name}", *nearest, self.known_secrets))
