"""Turn the request that the agent made into the one that a fork sends."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import store_call
from context_time_machine.providers.family import Family
from context_time_machine.providers.server_state import StoreCall
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.recorder.http.exchange import Forked
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.live.outgoing import OutgoingRequest
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.player.recorded_calls import RecordedRequest
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

_START_AFRESH = "record again, or pass --direct"


class _BodyChange(NamedTuple):
    """What a fork makes of a request's body, and who is to hear of the reply."""

    api: str | None = None
    body: Json | None = None
    overlay: Overlay | None = None
    edits: Json | None = None
    on_reply: Callable[[Json], None] | None = None


class LiveRequests:
    """Each method raises BadInput, before anything is sent, for a request that the fork must not make."""

    def __init__(
        self, plan: Plan, point: ForkPoint, known_secrets: KnownSecrets, allow_masks: bool, findings: Findings
    ) -> None:
        self._plan = plan
        self._point = point
        self._known_secrets = known_secrets
        self._allow_masks = allow_masks
        self._findings = findings
        self._own = Overlay.from_dict(plan.overlay, point.request_of(point.recorded_call))
        others = {call: overlay for call, overlay in point.inherited().items() if overlay.id != self._own.id}
        self._overlays = others | {point.recorded_call: self._own}
        # Where the agent itself sends the fork's step.
        self._own_server = address_of(point.recorded_call.start.url)

    @property
    def moved_server(self) -> str | None:
        """Another model is for the edited agent alone. Otherwise the whole server has moved."""
        return None if self._own.model else self._own_server

    def saw(self, recorded_call: RecordedRequest, request: HttpRequest) -> None:
        if overlay := self._overlays.get(recorded_call):
            overlay.adopt(self._point.expanded(recorded_call, as_dict(request.parsed)))
        if recorded_call is self._point.recorded_call:
            self._own_server = address_of(request.url)

    def rewrite(
        self, request: HttpRequest, agent: str | None, step: int | None
    ) -> tuple[HttpRequest, Forked]:
        """The request to send, and what its record needs. `step` is its number, if it is a step."""
        change = self._change_for(request, agent, step)
        outgoing, overlay = OutgoingRequest(request), change.overlay
        if change.api and change.body is not None and change.body != as_dict(request.parsed):
            outgoing.set_body(change.body, change.api)
        if step and overlay and overlay.model:
            outgoing.set_model(overlay.model)
        if step and self._plan.moved_workspace:
            outgoing.move_folder(*self._plan.moved_workspace)
        if (overlay is self._own or address_of(request.url) == self.moved_server) and not request.is_redirect:
            outgoing.redirect(self._plan.destination, change.api or self._own.api)
        original = request.body if change.edits or outgoing.body != request.body else None
        forked = Forked(step, original, change.edits, change.on_reply)
        return outgoing.sealed(self._known_secrets, self._allow_masks), forked

    def _change_for(self, request: HttpRequest, agent: str | None, step: int | None) -> _BodyChange:
        made = as_dict(request.parsed)
        if api := request.endpoint and request.endpoint.api:
            return self._change_step(api, made, agent, step)
        if (found := store_call(request.method, request.url)) is None:
            return _BodyChange()
        if found[1].kind == "compact":
            return self._change_compaction(*found, made, agent)
        return _BodyChange(on_reply=partial(self._point.server.note, *found, made))

    def _change_step(self, api: str, made: Json, agent: str | None, step: int | None) -> _BodyChange:
        remember = partial(self._point.server.remember, api, made)
        if not (made and step):
            return _BodyChange(api, on_reply=remember)
        body, edits = self._point.server.expanded(api, made), None
        if overlay := self._overlay_for(api, agent, body, step):
            body, edits = self._edited(overlay, body, step)
        return _BodyChange(api, body, overlay, edits, remember)

    def _change_compaction(
        self, family: Family, call: StoreCall, made: Json, agent: str | None
    ) -> _BodyChange:
        """The server is to summarise the history as the fork has edited it."""
        if not made:
            return _BodyChange(family.name)
        body = self._point.server.expanded(family.name, made)
        overlay = self._overlay_for(family.name, agent, body, None)

        def on_reply(reply: Json) -> None:
            self._point.server.note(family, call, made, reply)
            if overlay:
                overlay.note_compaction(reply)

        body = overlay.apply_to_messages(body) if overlay else body
        return _BodyChange(family.name, body, overlay, None, on_reply)

    def own_answer(self, request: HttpRequest) -> Json | None:
        """None for a request that may go to the server."""
        found = store_call(request.method, request.url)
        return found and self._point.server.answer(*found, request.url, as_dict(request.parsed))

    def unmasked(self, request: HttpRequest) -> HttpRequest:
        """For a request that is not edited."""
        return OutgoingRequest(request).sealed(self._known_secrets, self._allow_masks)

    def _overlay_for(self, api: str, agent: str | None, body: Json, step: int | None) -> Overlay | None:
        if step == self._plan.step:
            if api != self._own.api:
                raise BadInput(f"step {step} now uses another API than it did", hint=_START_AFRESH)
            return self._own
        for overlay in reversed(self._overlays.values()):
            is_early = overlay is self._own and step is not None and step < self._plan.step
            if not is_early and overlay.api == api and overlay.is_for(agent, body, by_history=step is None):
                return overlay
        return None

    def _edited(self, overlay: Overlay, body: Json, step: int) -> tuple[Json, Json]:
        edited, edits, notes = overlay.apply(body)
        if step == self._plan.step and len(overlay.tracks[-1].changes) < len(overlay.tracks[0].changes):
            raise BadInput(
                f"the agent's step {step} no longer holds a message that the fork edits", hint=_START_AFRESH
            )
        for note in notes:
            self._findings.notes.add(f"At step {step}, {note}.")
        return edited, edits
