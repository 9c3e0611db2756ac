"""Turn the request that the agent made into the one that a fork sends."""

from functools import partial
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import replace_folder
from context_time_machine.providers.editing.anthropic import with_binding_beta
from context_time_machine.providers.endpoints import with_model_in_url
from context_time_machine.providers.shapes import as_dict
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.recorder.http.exchange import Forked
from context_time_machine.replay.live.envelope import Envelope
from context_time_machine.replay.live.following import marks_of
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.live.stored_objects import watch_creation
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.matching.asks import Outgoing
from context_time_machine.replay.player.recorded_calls import RecordedCall
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets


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
        others = {
            recorded_call: each
            for recorded_call, each in point.inherited().items()
            if each.id != self._own.id
        }
        self._overlays = others | {point.recorded_call: self._own}
        # Where the agent itself sends the fork's step.
        self._own_server = address_of(point.recorded_call.start["url"])

    @property
    def moved_server(self) -> str | None:
        """Another model is for the edited agent alone. Otherwise the whole server has moved."""
        return None if self._own.model else self._own_server

    def saw(self, recorded_call: RecordedCall, outgoing: Outgoing) -> None:
        """A request may differ from the recorded one in masked or ignored text. Positions still hold."""
        if overlay := self._overlays.get(recorded_call):
            request = self._point.memory_at(recorded_call).expanded(overlay.api, as_dict(outgoing.parsed))
            recorded, history = map(overlay.dialect.history, (self._point.request_of(recorded_call), request))
            if [entry.role for entry in history] == [entry.role for entry in recorded]:
                overlay.tracks[0].marks = marks_of(history)
        if recorded_call is self._point.recorded_call:
            self._own_server = address_of(outgoing.url)

    def rewrite(self, outgoing: Outgoing, agent: str | None, step: int | None) -> tuple[Any, Forked]:
        """The request to send, and what its record needs. `step` is its number, if it is a step."""
        envelope, made = Envelope(outgoing), as_dict(outgoing.parsed)
        is_compaction = outgoing.request.url.path.endswith("/responses/compact")
        api = "responses" if is_compaction else outgoing.endpoint and outgoing.endpoint.api
        overlay = edits = None
        on_reply = watch_creation(outgoing, self._point)
        if api and not is_compaction:
            on_reply = partial(self._point.memory.remember, api, made)
        if api and made and (step or is_compaction):
            request = self._point.memory.expanded(api, made)
            overlay = self._overlay_for(api, agent, request, step)
            if overlay and step:
                request, edits = self._edited(overlay, request, step)
                envelope.url = (
                    overlay.model and with_model_in_url(envelope.url, overlay.model)
                ) or envelope.url
            elif overlay:
                request, on_reply = overlay.apply_to_messages(request), overlay.note_compaction
            if request != made:
                envelope.body = jsonio.dumps(request)
                betas = outgoing.headers.get(b"anthropic-beta", b"").decode("latin-1")
                envelope.set_header("anthropic-beta", with_binding_beta(request, betas))
        if step and envelope.body and (moved := self._plan.moved_workspace):
            # A model that was shown the real folder would send the tools there.
            spelled = (jsonio.dumps(each)[1:-1].decode("latin-1") for each in moved)
            envelope.body = replace_folder(envelope.body.decode("latin-1"), *spelled).encode("latin-1")
        has_moved = address_of(outgoing.url) == self.moved_server
        if (overlay is self._own or has_moved) and not outgoing.is_redirect:
            envelope.redirect(self._plan.destination, api or self._own.api)
        return envelope.sealed(self._known_secrets, self._allow_masks), Forked(
            step=step,
            original=outgoing.body if edits or envelope.body != outgoing.body else None,
            edits=edits,
            on_reply=on_reply,
        )

    def unmasked(self, outgoing: Outgoing) -> Any:
        """For a request that is not edited."""
        return Envelope(outgoing).sealed(self._known_secrets, self._allow_masks)

    def _overlay_for(self, api: str, agent: str | None, request: Json, step: int | None) -> Overlay | None:
        if step == self._plan.step:
            if api != self._own.api:
                raise BadInput(
                    f"step {step} now uses another API than it did; record again, or pass --direct"
                )
            return self._own
        for overlay in reversed(self._overlays.values()):
            is_early = overlay is self._own and step is not None and step < self._plan.step
            if (
                not is_early
                and overlay.api == api
                and overlay.is_for(agent, request, by_history=step is None)
            ):
                return overlay
        return None

    def _edited(self, overlay: Overlay, request: Json, step: int) -> tuple[Json, Json]:
        edited, edits, notes = overlay.apply(request)
        if step == self._plan.step and len(overlay.tracks[-1].changes) < len(overlay.tracks[0].changes):
            raise BadInput(
                f"the agent's step {step} no longer holds a message that the fork edits; "
                "record again, or pass --direct"
            )
        for note in notes:
            self._findings.add("notes", f"At step {step}, {note}.")
        return edited, edits
