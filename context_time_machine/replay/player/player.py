"""What every player does, with or without a record: it checks hosts, and refuses what it cannot see."""

import weakref
from abc import abstractmethod

from context_time_machine.common.errors import BadInput
from context_time_machine.providers.endpoints import is_telemetry
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.guards import OWN_SERVICE, address_of, is_langsmith
from context_time_machine.recorder.core.players import EffectRequest
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.effects import path_names
from context_time_machine.recorder.effects.replies import ask_to_send
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.recorder.http.sending import inspect_unrecorded
from context_time_machine.recorder.tools.plain.runs import stop_watching
from context_time_machine.replay.containment import guard
from context_time_machine.replay.containment.bounds import ContainedPlayer
from context_time_machine.replay.findings import Findings, problem
from context_time_machine.replay.player.handler import Route, RoutingHandler, ServedRequest
from context_time_machine.replay.refusals import refusal
from context_time_machine.replay.settings import PlayerSettings


class BasePlayer(ContainedPlayer, RoutingHandler):
    def __init__(self, settings: PlayerSettings, findings: Findings) -> None:
        super().__init__(settings, findings)
        # The tools whose code runs again, though not for real: their own calls are served or refused.
        self._entered: set[int] = set()

    def start(self) -> None:
        if (workspace := self.settings.workspace).keys() >= {"real", "folder"}:
            path_names.note_copy(workspace["real"], workspace["folder"])
        active.players.append(self)
        try:
            self._install_hooks()
            guard.contain(self)
        except BaseException:
            self.close()
            raise

    def _install_hooks(self) -> None:
        """They stay until the player is collected, since a thread that outlives it may still call."""
        active.remembered_players.add(self)
        weakref.finalize(self, hooks.uninstall).atexit = False
        hooks.install()

    def close(self, error: BaseException | None = None) -> None:
        self.closed = True
        guard.release(self)
        if self in active.players:
            active.players.remove(self)
        stop_watching()

    def is_for_real(self, scope: Scope) -> bool:
        """Whether the code is in a tool that is really running."""
        return bool(scope.parent) and scope.parent not in self._entered

    def route(self, request: HttpRequest) -> Route:
        scope = request.caller.scope
        if request.endpoint is not None:
            with self.refuse.on_damage():
                return self.route_to_provider(request, scope)
        if not request.adapter.is_in_process:
            body = request.stream if request.content is None else request.content
            effect = ask_to_send(request.method, request.url, request.raw_headers, body)
            if served := effect and self.serve_effect(effect, scope):
                return Route(ServedRequest(served), request)
            inspect_unrecorded(request)
            self.check_connection(address_of(request.url), scope, is_telemetry=is_telemetry(request.url))
        return Route(request.adapter, request)

    @abstractmethod
    def route_to_provider(self, request: HttpRequest, scope: Scope) -> Route: ...

    def check_connection(self, address: str, scope: Scope, *, is_telemetry: bool = False) -> None:
        host = address.rpartition(":")[0]
        if scope.player is not self or self.closed:
            return  # The code is not the agent's.
        if address == OWN_SERVICE:
            raise refusal("A rerun does without what a library fetches for itself.")
        # A session with a server of tools that was opened for real is also closed for real.
        if scope.tool and scope.tool.is_protocol:
            self.tool_servers.add(address)
        # A tool that is running for real may reach anything.
        if self.is_for_real(scope) or address in self.tool_servers:
            return
        if self.settings.allow_effects or self.allows(address):
            return
        text = (
            f"A request to {address} was refused: it is not in the record, nor in a recorded tool. "
            f"Put @tm.tool on the function that makes it and record again, or pass --allow-host {host}."
        )
        raise refusal(text) if is_telemetry or is_langsmith(address) else self.refuse(problem("host", text))

    def allows(self, address: str) -> bool:
        return any(
            allowed in (address.rpartition(":")[0], address, "*") for allowed in self.settings.allow_hosts
        )

    def makes_for_real(self, effect: EffectRequest, scope: Scope) -> bool:
        """Whether the user has asked for a subprocess or a request to happen, recorded or not."""
        if effect.is_model_call:
            return False
        return self.is_for_real(scope) or (
            self.allows(effect.address) if effect.address else self.settings.live_tools
        )

    def check_forks_connection(self, address: str, scope: Scope, is_telemetry: bool) -> None:
        guard.check_request(self, address, scope, is_telemetry or is_langsmith(address))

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
        self.findings.mismatches.add(problem("unsupported", f"{problem_text[0].upper()}{problem_text[1:]}."))
        raise BadInput(problem_text)
