"""The player of a rerun: it answers from the record, or refuses."""

import os
import re
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import Endpoint, is_telemetry
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.credentials import CredentialFilter
from context_time_machine.recorder.core.guards import OWN_SERVICE, address_of
from context_time_machine.recorder.core.players import EffectRequest, Player, Served
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import AnsweredRequest, ToolInvocation
from context_time_machine.recorder.effects import places
from context_time_machine.recorder.effects.effect import STREAM
from context_time_machine.recorder.effects.with_httpx import ServedByHttpx, ask_of
from context_time_machine.recorder.tools.plain.runs import stop_watching
from context_time_machine.recorder.transports.httpx_hook import inspect_httpx_request, is_offline
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.containment import guard
from context_time_machine.replay.player.clock import Clock
from context_time_machine.replay.player.completion_order import CompletionOrder
from context_time_machine.replay.player.delivery import Delivery, RerunState
from context_time_machine.replay.player.effects import Effects, ServedEffect
from context_time_machine.replay.player.files.served_files import ServedFiles
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.matching.asks import Outgoing, comparable_call, comparable_value
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from context_time_machine.replay.player.matching.ignore import IgnoreRules, Rules
from context_time_machine.replay.player.matching.masks import MaskMatcher
from context_time_machine.replay.player.matching.mismatch import excerpts, mismatch, problem
from context_time_machine.replay.player.matching.paths import spell_path
from context_time_machine.replay.player.recorded_calls import RecordedCall
from context_time_machine.replay.player.refusals import Refusals, Stopped, refusal
from context_time_machine.replay.player.responses import ServedTransport
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, explain_masks
from context_time_machine.replay.player.tools.entering import holding_steps, is_needed
from context_time_machine.replay.player.tools.plain_tools import PlainTools, are_temporary_paths
from context_time_machine.replay.player.tools.tool_runs import EnteredRun, FrozenRun, with_secrets_revealed
from context_time_machine.replay.player.transport import Pick, PlaybackTransport, Route

_LANGSMITH_VARIABLES = ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT")


@dataclass(frozen=True, kw_only=True)
class PlayerSettings:
    ignore: Sequence[str] = ()
    live_tools: bool = False
    allow_hosts: Sequence[str] = ()
    allow_masks: bool = False
    allow_effects: bool = False
    in_place: bool = False
    # What the launcher tells each process about the sandbox, and about the private copy.
    containment: Json = field(default_factory=dict)
    workspace: Json = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        ignore: Rules = (),
        live_tools: bool = False,
        allow_hosts: Iterable[str] | str = (),
        allow_masks: bool = False,
        allow_effects: bool = False,
        in_place: bool = False,
    ) -> "PlayerSettings":
        """From what a user gives, in which a host may be a URL."""
        hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        return cls(
            ignore=IgnoreRules(ignore).spelled(),
            live_tools=live_tools,
            allow_hosts=[address_of(host) if "://" in host else host.lower() for host in hosts],
            allow_masks=allow_masks,
            allow_effects=allow_effects,
            in_place=in_place,
        )


class BasePlayer(Player):
    """The part that does not depend on having a record."""

    # Whether its process is the child of a tool that is really running.
    was_started_for_real = False

    def __init__(self, settings: PlayerSettings, findings: Findings) -> None:
        self.settings = settings
        self.findings = findings
        self.refuse = Refusals(findings)
        self.redirected: dict[str, Endpoint] = {}
        self._tool_servers: set[str] = set()
        # The tools whose code runs again, though not for real: their own calls are served or refused.
        self._entered: set[int] = set()

    def start(self) -> None:
        if (workspace := self.settings.workspace).keys() >= {"real", "folder"}:
            places.note_copy(workspace["real"], workspace["folder"])
        active.players.append(self)
        active.remembered_players.add(self)
        weakref.finalize(self, hooks.uninstall).atexit = False
        try:
            hooks.install()
            guard.contain(self)
        except BaseException:
            self.close()
            raise

    def close(self, error: BaseException | None = None) -> None:
        self.closed = True
        guard.release(self)
        if self in active.players:
            active.players.remove(self)
        stop_watching()

    def is_for_real(self, scope: Scope) -> bool:
        """Whether the code is in a tool that is really running."""
        return bool(scope.parent) and scope.parent not in self._entered

    def has_gone_live(self) -> bool:
        """Whether it is in a child of a fork that has."""
        return False

    def transport(self, pick: Pick, library: ModuleType, scope: Scope) -> PlaybackTransport:
        return PlaybackTransport(partial(self.route, pick=pick, scope=scope), pick, library, self.redirected)

    def route(self, outgoing: Outgoing, pick: Pick, scope: Scope) -> Route:
        if outgoing.endpoint is not None:
            with self.refuse.on_damage():
                return self.route_to_provider(outgoing, pick, scope)
        transport = pick(outgoing.request.url)
        ask = None if is_offline(transport) else ask_of(outgoing.request)
        if served := ask and self.serve_effect(ask, scope):
            return Route(ServedByHttpx(served), outgoing.request)
        inspect_httpx_request(outgoing.request, transport)
        if not is_offline(transport):
            self.check_connection(address_of(outgoing.url), scope, is_telemetry=is_telemetry(outgoing.url))
        return Route(transport, outgoing.request)

    @abstractmethod
    def route_to_provider(self, outgoing: Outgoing, pick: Pick, scope: Scope) -> Route: ...

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        host = address.rpartition(":")[0]
        if scope.player is not self or self.closed:
            return  # The code is not the agent's.
        if address == OWN_SERVICE:
            raise refusal("A rerun does without what a library fetches for itself.")
        # A session with a server of tools that was opened for real is also closed for real.
        if scope.tool and scope.tool.is_protocol:
            self._tool_servers.add(address)
        # A tool that is running for real may reach anything.
        if self.is_for_real(scope) or address in self._tool_servers:
            return
        if self.settings.allow_effects:
            return
        if self.allows(address):
            return
        text = (
            f"A request to {address} was refused: it is not in the record, nor in a recorded tool. "
            f"Put @tm.tool on the function that makes it and record again, or pass --allow-host {host}."
        )
        raise refusal(text) if is_telemetry or _is_langsmith(address) else self.refuse(problem("host", text))

    def allows(self, address: str) -> bool:
        return any(
            allowed in (address.rpartition(":")[0], address, "*") for allowed in self.settings.allow_hosts
        )

    def makes_for_real(self, ask: EffectRequest, scope: Scope) -> bool:
        """Whether the user has asked for a subprocess or a request to happen, recorded or not."""
        if ask.is_model_call:
            return False
        return self.is_for_real(scope) or (
            self.allows(ask.address) if ask.address else self.settings.live_tools
        )

    def check_forks_connection(self, address: str, scope: Scope, is_telemetry: bool) -> None:
        guard.check_request(self, address, scope, is_telemetry or _is_langsmith(address))

    def check_unrecordable_call(self, calls: str, fix: str, scope: Scope) -> Recording:
        recording = self.admit_unrecordable_call(calls, scope)
        if recording is None:
            text = f"A model call was refused: {calls} are not recorded, so they cannot be served; {fix}."
            raise (refusal(text) if self.closed else self.refuse(problem("unsupported", text)))
        return recording

    def admit_unrecordable_call(self, calls: str, scope: Scope) -> Recording | None:
        """The recording of a fork that may make it for real. Neither an allowed host nor a live tool may."""
        return self.live_recording()

    def cannot_intercept(self, problem_text: str) -> None:
        self.findings.add(
            "mismatches", problem("unsupported", f"{problem_text[0].upper()}{problem_text[1:]}.")
        )
        raise BadInput(problem_text)


def _is_langsmith(address: str) -> bool:
    endpoints = filter(None, map(os.environ.get, _LANGSMITH_VARIABLES))
    return address.endswith(".smith.langchain.com:443") or address in map(address_of, endpoints)


class Rerunner(BasePlayer):
    # A fork leaves a tool frozen, and the steps inside it unchecked.
    _checks_every_step = True

    def __init__(self, record: Record, settings: PlayerSettings, findings: Findings) -> None:
        super().__init__(settings, findings)
        self.record = record
        # Called before the first thing that runs for real.
        self.on_live: Callable[[], None] = lambda: None
        self._pid = os.getpid()
        self.known_secrets = KnownSecrets.of(record, partial(findings.add, "notes"))
        self._credentials = CredentialFilter(self.known_secrets)
        self.masks = MaskMatcher(self.known_secrets, record.metadata)
        rules = IgnoreRules(settings.ignore, lambda cause: self.refuse(problem("refused", cause)))
        self.script = CallMatcher(record, rules, self.masks, findings)
        self._entered = self._tools_to_enter()
        self.effects = Effects(record, self.script)
        self._plain = PlainTools(record, self.script, self.known_secrets)
        order = CompletionOrder(self.script.recorded_calls)
        self.refuse = Refusals(findings, order.abandon)
        self.stage = RerunState(
            record,
            self.script.answers,
            self.known_secrets,
            order,
            Clock(),
            threading.Event(),
            self.refuse,
            ServedFiles(record, settings.workspace, self.known_secrets, findings),
            settings.allow_masks,
        )

    def _tools_to_enter(self) -> set[int]:
        recorded_calls = self.script.recorded_calls
        entered = {recorded_call.number for recorded_call in recorded_calls if is_needed(recorded_call)}
        entered |= holding_steps(self.record, recorded_calls) if self._checks_every_step else set()
        return entered - {
            recorded_call.number
            for recorded_call in recorded_calls
            if "live" in recorded_call.start or self.settings.live_tools
        }

    @property
    def run(self) -> Run:
        return Run(self.record.metadata.id, self.record.folder)

    def close(self, error: BaseException | None = None) -> None:
        super().close()
        if os.getpid() == self._pid:
            self.stage.ended.set()
            self.stage.order.abandon()

    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        self.known_secrets.patterns = list(dict.fromkeys([*self.known_secrets.patterns, *patterns]))
        return Span(scope), self.run

    def route_to_provider(self, outgoing: Outgoing, pick: Pick, scope: Scope) -> Route:
        self._require_open(outgoing.label)
        recorded_call = self.script.claim_request(outgoing, scope)
        if recorded_call is None:
            raise Stopped if self._is_where_it_was_stopped() else self.refuse_request(outgoing)
        return self.serve_request(recorded_call, outgoing)

    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None:
        self._require_open(f"The tool {call.name}")
        if call.is_protocol:
            return self._begin_protocol(call, scope)
        if call.answer:
            recorded_call = self.claim_plain(call, call.answer, scope)
            return self.serve_tool(recorded_call, call, scope) if recorded_call else None
        if recorded_call := self.script.claim_tool(call.name, comparable_call(call), scope):
            return self.serve_tool(recorded_call, call, scope)
        # A tool that runs for real may use any other.
        if scope.parent and (call.is_always_live or self.settings.live_tools):
            return None
        raise Stopped if self._is_where_it_was_stopped() else self.refuse_tool(call)

    def serve_effect(self, ask: EffectRequest, scope: Scope) -> Served | None:
        if scope.player is not self or self.closed or os.getpid() != self._pid:
            return None
        with self.refuse.on_damage():
            recorded_call = self._claim_effect(ask, scope)
        return (
            self.serve_result(recorded_call, is_for_real=self.makes_for_real(ask, scope))
            if recorded_call
            else None
        )

    def _claim_effect(self, ask: EffectRequest, scope: Scope) -> RecordedCall | None:
        return self.effects.claim(ask, scope)

    def serve_result(self, recorded_call: RecordedCall, *, is_for_real: bool) -> Served | None:
        if is_for_real or not self.effects.can_serve(recorded_call):
            self.findings.add("skipped", recorded_call.number)
            self.stage.order.finished(recorded_call)
            return None
        if as_dict(recorded_call.start.get("arguments")).get("body") == STREAM:
            self.findings.add("uncompared", recorded_call.label)
        return ServedEffect(self._deliver(recorded_call), self.script)

    def claim_plain(self, call: ToolInvocation, answer: AnsweredRequest, scope: Scope) -> RecordedCall | None:
        """None where the function was ordinary code in the record too."""
        if (own := self._plain.recorded_for(answer)) is None:
            return None
        asked = comparable_call(call)
        if recorded_call := self.script.claim_among(self._plain.due, call.name, asked, scope):
            return recorded_call
        differences = self.script.differences(own, asked)
        if not are_temporary_paths(differences):
            raise self.refuse(
                mismatch("tool", f"a call of the tool {call.name}", own, differences, self.known_secrets)
            )
        self._entered.add(own.number)
        return own if self.script.claim_despite_differences(own) else None

    def recognises_request(self, outgoing: Outgoing, scope: Scope) -> bool:
        return self.script.claim_request(outgoing, scope) is not None

    def recognises_tool(self, call: ToolInvocation, scope: Scope) -> bool:
        return self.script.claim_tool(call.name, comparable_call(call), scope) is not None

    def _begin_protocol(self, call: ToolInvocation, scope: Scope) -> Span | None:
        """Such calls follow the client's timers and caches, so no difference in them is a mismatch."""
        if call.storage:
            recorded_call = self._claim_storage(call, scope, self.script.recorded_calls)
            return self.serve_tool(recorded_call, call, scope) if recorded_call else Span(scope)
        asked = comparable_call(call)
        recorded_call = self.script.claim_tool(call.name, asked, scope)
        if self._needs_tool_servers:
            return (
                self.serve_tool(recorded_call, call._replace(is_always_live=True), scope)
                if recorded_call
                else Span(scope)
            )
        recorded_call = recorded_call or self.script.answered_before(call.name, asked)
        return self.serve_tool(recorded_call, call, scope) if recorded_call else None

    def _claim_storage(
        self, call: ToolInvocation, scope: Scope, served: Container[RecordedCall]
    ) -> RecordedCall | None:
        self.script.conversations.add(call.arguments["session"])
        recorded_call = self.script.claim_tool(call.name, comparable_call(call), scope)
        return recorded_call or self.script.claim_renamed(call.name, scope, served)

    @cached_property
    def _needs_tool_servers(self) -> bool:
        """Whether a tool that runs for real may talk to one, which takes a real handshake."""
        always_live = (
            recorded_call for recorded_call in self.script.recorded_calls if "live" in recorded_call.start
        )
        return self.settings.live_tools or any(
            inner.start.get("framework") == "mcp"
            for recorded_call in always_live
            for inner in recorded_call.descendants()
        )

    def _is_where_it_was_stopped(self) -> bool:
        """A fork that reached its limit did not end by itself, and neither will its rerun."""
        was_stopped = any(event.fields.get("kind") == "stopped" for event in self.record.events)
        return was_stopped and all(
            recorded_call.is_claimed for recorded_call in self.script.recorded_calls if recorded_call.step
        )

    def _require_open(self, label: str) -> None:
        if self.closed:
            raise refusal(f"{label} was refused: its thread or task began in a rerun or fork that has ended.")
        if os.getpid() != self._pid:
            text = f"{label} was refused: it is in a child process that could not be handed the rerun."
            self.findings.add("mismatches", problem("outside", text))
            raise refusal(text)

    def _deliver(self, recorded_call: RecordedCall) -> Delivery:
        self.findings.add("used", recorded_call.number)
        self.stage.order.started()
        self.stage.files.before(recorded_call)
        return Delivery(self.stage, recorded_call)

    def serve_request(self, recorded_call: RecordedCall, outgoing: Outgoing) -> Route:
        self._plain.expect(recorded_call, self)
        return Route(ServedTransport(self._deliver(recorded_call), outgoing.library), outgoing.request)

    def serve_tool(self, recorded_call: RecordedCall, call: ToolInvocation, scope: Scope) -> Span:
        scope = scope._replace(player=self).inside_tool(recorded_call.number)
        if call.is_always_live or (self.settings.live_tools and not call.storage):
            self._run_for_real()
            self._entered.discard(recorded_call.number)
            report = partial(self._report_change, recorded_call)
            return guard.LiveToolRun(
                scope, self._deliver(recorded_call), self._unmasking(call), report, call.kept
            )
        delivery = self._deliver(recorded_call)
        frozen = FrozenRun(scope, delivery, call)
        if recorded_call.is_plain and (
            not frozen.can_be_rebuilt() or self._plain.is_traceback_sent(recorded_call)
        ):
            self._entered.add(recorded_call.number)
        if recorded_call.number in self._entered:
            # A framework keeps part of an interrupted sub-agent's outcome on the side.
            is_resumed = recorded_call.end.get("enter") in ("always", "to_resume")
            return EnteredRun(
                scope, delivery, call, None if is_resumed else partial(self._report_change, recorded_call)
            )
        if recorded_call.children:
            nested = self.script.skip_nested(recorded_call)
            for each in nested:
                self.findings.add("skipped", each.number)
            self.stage.order.finished(*nested)
        return frozen

    def _run_for_real(self) -> None:
        if self.stage.clock.may_skip:
            self.stage.clock.may_skip = False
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
            raise self.refuse(problem("mask", explain_masks(masks, f"the tool {call.name}")))
        return partial(with_secrets_revealed, known_secrets)

    def _report_change(self, recorded_call: RecordedCall, recorded: Json, actual: Json) -> bool:
        """Says whether the two are alike."""
        differences = list(self.script.compare(recorded, actual).differences())
        for path, *values in differences[::-1][:5]:
            before, after = excerpts(*values, known_secrets=self.known_secrets)
            change = {
                "tool": recorded_call.start["name"],
                "step": recorded_call.near_step,
                "path": spell_path(path),
            }
            self.findings.add("changed", change | {"recorded": before, "actual": after})
        return not differences

    def refuse_request(self, outgoing: Outgoing) -> BaseException:
        self._credentials.request(outgoing.url, outgoing.headers)
        what = self.known_secrets.mask(f"a request to {outgoing.request.url.path}")
        return self.refuse(
            mismatch("request", what, *self.script.nearest_request(outgoing), self.known_secrets)
        )

    def refuse_tool(self, call: ToolInvocation) -> BaseException:
        nearest = self.script.nearest_tool(call.name, comparable_call(call))
        return self.refuse(mismatch("tool", f"a call of the tool {call.name}", *nearest, self.known_secrets))
