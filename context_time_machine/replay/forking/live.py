"""Turn the request that the agent made into the one that a fork sends."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from context_time_machine.errors import BadInput
from context_time_machine.providers.editing.anthropic import with_binding_beta
from context_time_machine.providers.endpoints import with_model_in_url
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.recorder.guards import address_of
from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.secret_shapes import names_a_credential
from context_time_machine.replay.forking.destination import NO_KEY, rebased
from context_time_machine.replay.forking.following import marks_of
from context_time_machine.replay.forking.overlay import Overlay
from context_time_machine.replay.forking.plan import Plan
from context_time_machine.replay.forking.point import ForkPoint
from context_time_machine.replay.forking.server_history import CONVERSATION_PATH
from context_time_machine.replay.playback.asks import Outgoing
from context_time_machine.replay.playback.cues import Cue
from context_time_machine.replay.playback.vault import Vault, explain_masks

_STALE_HEADERS = (b"content-length", b"content-encoding", b"transfer-encoding")


class Rewritten(NamedTuple):
    request: Any
    # The agent's own body, if another is sent, and the edits in force.
    original: bytes | None
    edits: Json | None
    on_reply: Callable[[Json], None] | None


class LiveRequests:
    """Each method raises BadInput, before anything is sent, for a request that the fork must not make."""

    def __init__(self, plan: Plan, point: ForkPoint, vault: Vault, allow_masks: bool) -> None:
        self._plan = plan
        self._point = point
        self._vault = vault
        self._allow_masks = allow_masks
        self._own = Overlay.from_dict(plan.overlay, point.request_of(point.cue))
        self._overlays = point.inherited() | {point.cue: self._own}
        for cue in [
            cue for cue, each in self._overlays.items() if each.id == self._own.id and each is not self._own
        ]:
            del self._overlays[cue]

    def saw(self, cue: Cue, outgoing: Outgoing) -> None:
        """A request may differ from the recorded one in masked or ignored text. Positions still hold."""
        if overlay := self._overlays.get(cue):
            recorded = overlay.dialect.history(self._point.request_of(cue))
            history = overlay.dialect.history(
                self._point.memory_at(cue).expanded(overlay.api, as_dict(outgoing.parsed))
            )
            if [entry.role for entry in history] == [entry.role for entry in recorded]:
                overlay.tracks[0].marks = marks_of(history)

    def rewrite(self, outgoing: Outgoing, agent: str | None, step: int | None) -> Rewritten:
        """`step` is the number that a new step will have."""
        api = outgoing.endpoint and outgoing.endpoint.api
        url, body, headers = outgoing.url, outgoing.body, dict(outgoing.request.headers.raw)
        overlay = edits = on_reply = None
        if api and outgoing.endpoint:
            made = as_dict(outgoing.parsed)

            def on_reply(reply: Json) -> None:
                self._point.memory.remember(api, made, reply)

            if outgoing.endpoint.generates and made:
                request = self._point.memory.expanded(api, made)
                if overlay := self._overlay_for(api, agent, request, step):
                    request, edits = self._edited(overlay, request, step)
                    url = (overlay.model and with_model_in_url(url, overlay.model)) or url
                if request != made:
                    body = jsonio.dumps(request)
                    betas = outgoing.headers.get(b"anthropic-beta", b"").decode("latin-1")
                    _set_header(headers, "anthropic-beta", with_binding_beta(request, betas))
        if self._is_sent_elsewhere(outgoing, overlay):
            url = self._redirect(url, headers, api or self._own.api)
        request = self._built(outgoing, url, headers, body)
        return Rewritten(request, outgoing.body if edits or body != outgoing.body else None, edits, on_reply)

    def check_masks(self, outgoing: Outgoing) -> Any:
        """For a request that does not go to a provider."""
        return self._built(outgoing, outgoing.url, dict(outgoing.request.headers.raw), outgoing.body)

    def local_answer(self, outgoing: Outgoing) -> Json | None:
        """The answer to a call on a conversation, which the fork keeps to itself."""
        method, path = outgoing.request.method, CONVERSATION_PATH.search(outgoing.url)
        if path is None or not path[1] or (method == "GET" and not path[2]):
            return None
        if not path[2] or path[3] or method not in ("GET", "POST"):
            raise BadInput(f"{outgoing.label} would touch a live conversation, which a fork never does")
        items = as_list(as_dict(outgoing.parsed).get("items"))
        self._point.memory.extend_conversation(path[1], items)
        if method == "GET":
            items = self._point.memory.conversation(path[1]) or []
            items = items if outgoing.request.url.params.get("order") == "asc" else items[::-1]
        return {"object": "list", "data": items, "has_more": False, "first_id": None, "last_id": None}

    def watch_creation(self, outgoing: Outgoing) -> Callable[[Json], None] | None:
        """A new conversation is the fork's own, and starts with the items that it is made with."""
        path = CONVERSATION_PATH.search(outgoing.url)
        if path is None or path[1]:
            return None
        items = as_list(as_dict(outgoing.parsed).get("items"))
        return lambda reply: self._point.memory.extend_conversation(as_text(reply.get("id")), items)

    def _overlay_for(self, api: str, agent: str | None, request: Json, step: int | None) -> Overlay | None:
        if step == self._plan.step:
            if api != self._own.api:
                raise BadInput(
                    f"step {step} now uses another API than it did; record again, or pass --direct"
                )
            return self._own
        is_early = step is not None and step < self._plan.step
        options = [each for each in self._overlays.values() if not (is_early and each is self._own)]
        return next(
            (each for each in reversed(options) if each.api == api and each.is_for(agent, request)), None
        )

    def _edited(self, overlay: Overlay, request: Json, step: int | None) -> tuple[Json, Json]:
        edited, edits = overlay.apply(request)
        if step == self._plan.step and len(overlay.tracks[-1].changes) < len(overlay.tracks[0].changes):
            raise BadInput(
                f"the agent's step {step} no longer holds a message that the fork edits; "
                "record again, or pass --direct"
            )
        return edited, edits

    def _is_sent_elsewhere(self, outgoing: Outgoing, overlay: Overlay | None) -> bool:
        """Another model is for the edited agent alone. Otherwise the whole server has moved."""
        is_same_server = address_of(outgoing.url) == address_of(self._point.cue.start["url"])
        return not outgoing.is_redirect and (overlay is self._own or (is_same_server and not self._own.model))

    def _redirect(self, url: str, headers: dict[bytes, bytes], api: str) -> str:
        destination = self._plan.destination
        moved = rebased(url, destination.base_url) if destination.base_url else url
        if destination.api_key_env or address_of(moved) != address_of(url):
            variable = destination.key_variable(api, moved)
            key = os.environ.get(variable or "") or NO_KEY
            for name in list(headers):
                spelled = name.decode("latin-1").lower()
                if spelled in ("authorization", "x-api-key", "api-key"):
                    headers[name] = f"{'Bearer ' if spelled == 'authorization' else ''}{key}".encode()
                elif address_of(moved) != address_of(url) and (
                    spelled == "host" or names_a_credential(spelled)
                ):
                    del headers[name]
        if address_of(moved) != address_of(url):
            moved = _without_credentials(moved)
        for spelled, value in destination.headers.items():
            _set_header(headers, spelled, value)
        return moved

    def _built(self, outgoing: Outgoing, url: str, headers: dict[bytes, bytes], body: bytes | None) -> Any:
        vault, request = self._vault, outgoing.request
        body = body and vault.reveal_json(body)
        headers = {name: vault.reveal_json(value) for name, value in headers.items()}
        masks = vault.masks_in(b" ".join([body or b"", unquote_to_bytes(url), *headers.values()]))
        if masks and not self._allow_masks:
            raise BadInput(explain_masks(masks, "the model" if outgoing.endpoint else address_of(url)))
        if (url, body, headers) == (outgoing.url, outgoing.body, dict(request.headers.raw)):
            return request
        if outgoing.headers.get(b"authorization", b"").startswith(b"AWS4"):
            raise BadInput(
                "AWS has signed this request, so a fork cannot change it; pass --direct --provider"
            )
        if body is None:
            return outgoing.library.Request(
                request.method,
                url,
                headers=_with_host(headers, url, outgoing),
                stream=request.stream,
                extensions=request.extensions,
            )
        kept = {name: value for name, value in headers.items() if name.lower() not in _STALE_HEADERS}
        return outgoing.library.Request(
            request.method, url, headers=kept, content=body, extensions=request.extensions
        )


def _set_header(headers: dict[bytes, bytes], name: str, value: str) -> None:
    for old in [old for old in headers if old.lower() == name.lower().encode()]:
        del headers[old]
    if value:
        headers[name.encode()] = value.encode("latin-1")


def _with_host(headers: dict[bytes, bytes], url: str, outgoing: Outgoing) -> dict[bytes, bytes]:
    _set_header(headers, "Host", outgoing.library.URL(url).netloc.decode())
    return headers


def _without_credentials(url: str) -> str:
    bare, _, query = url.partition("?")
    kept = [each for each in query.split("&") if each and not names_a_credential(each.partition("=")[0])]
    return f"{bare}?{'&'.join(kept)}" if kept else bare
