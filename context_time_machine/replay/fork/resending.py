"""Send a step's request again with none of the agent's code: to which server, and in what form."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.conversion import convert
from context_time_machine.providers.endpoints import model_in_url
from context_time_machine.providers.shapes import without
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.fork.connection import STAND_IN, choose_target
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.editor import Editor
from context_time_machine.replay.fork.validity import faults
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.live.destination import (
    Destination,
    base_url_of,
    is_official,
    usual_base_url,
    vendor_of,
)
from context_time_machine.replay.player.matching.paths import parse_path
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, explain_masks

PROVIDERS = ("openai", "chat", "responses", "anthropic")

_MAKERS_OWN = re.compile(r"claude|gpt|chatgpt|codex|o\d|ft:")


class Resender:
    """Making one checks all that can be checked, and sends nothing."""

    def __init__(
        self,
        draft: Draft,
        destination: Destination,
        provider: str | None,
        confirm: Confirm | None,
        allow_masks: bool,
    ) -> None:
        self._recorded = recorded = draft.point.recorded_call.start
        self._allow_masks = allow_masks
        self.notes: list[str] = []
        self.known_secrets = KnownSecrets.of(draft.session.index.record, self.notes.append)
        model, is_imported = draft.editor.overlay.model, "logged" in recorded
        if is_imported and not (model := model or draft.turn.context.model):
            raise BadInput(f"the file names no model for step {draft.point.step}; name one with --model")
        # An import has no server of its own, so it goes to its model's maker unless told otherwise.
        is_official_server = not destination.base_url if is_imported else is_official(recorded["url"])
        self.api = _api_for(provider, recorded["api"], model if is_official_server else None)
        self.request = self.request_of(draft.editor)
        changes_vendor = vendor_of(self.api) != vendor_of(recorded["api"])
        if changes_vendor and model is None and destination.base_url is None:
            raise BadInput(f"{draft.turn.model_id} is not a model of that provider; name one with --model")
        if base_url_of(recorded["url"]) is None and not (is_imported or provider or destination.base_url):
            raise BadInput(
                "only its own client can sign a request to this cloud; "
                "pass --provider and --model, or --base-url, to send it elsewhere"
            )
        if (
            is_imported
            and is_official(destination.base_url or usual_base_url(self.api))
            and not (provider or _MAKERS_OWN.match(model or ""))
        ):
            raise BadInput(
                f"{model} is not a name that OpenAI or Anthropic serves; give --base-url or --model"
            )
        if draft.turn.model_id == stand_in.MODEL and self.api == "chat" and not destination.base_url:
            if model not in (None, stand_in.MODEL):
                raise BadInput(f"the demo's stand-in cannot play {model}; give its server with --base-url")
            self.target = STAND_IN
        else:
            target = choose_target(recorded, self.api, model, destination, confirm)
            self.target = replace(target, query=self.revealed(target.query))
        if self.target.key_variable is None and urlsplit(self.target.base_url).scheme == "https":
            self.notes.append(f"No key is sent to {self.target.base_url}; --api-key-env names one.")
        self.revealed(self.request)

    def request_of(self, editor: Editor) -> Json:
        """In the target's API, without what ties it to a cloud's URL or to the agent's polling."""
        request = without(editor.request(), "background", "anthropic_version", "anthropic_beta")
        model = editor.overlay.model or request.get("model") or model_in_url(self._recorded["url"])
        return self._converted(request | {"model": model} if model else request, editor)

    def revealed(self, document: Json) -> Json:
        spelled = jsonio.dumps(document)
        revealed = self.known_secrets.reveal_json(spelled)
        if (masks := self.known_secrets.masks_in(revealed)) and not self._allow_masks:
            raise BadInput(explain_masks(masks, "the model"))
        result: Json = document if revealed == spelled else jsonio.loads(revealed)
        return result

    def _converted(self, request: Json, editor: Editor) -> Json:
        source = self._recorded["api"]
        if source == self.api:
            return request
        converted, lost = convert(request, source, self.api)
        # A parameter that the user sets while switching is meant for the new provider.
        for path, _ in editor.overlay.settings:
            name = str(parse_path(path)[0])
            if name in request and f"the parameter {name}" in lost:
                converted[name] = request[name]
                lost.remove(f"the parameter {name}")
        if found := faults(FAMILIES[self.api].editor, converted, {}):
            raise BadInput(f"for the {self.api} API, the request {found[0]}; edit it, or choose another step")
        if lost and (note := f"Not carried over to the {self.api} API: {'; '.join(lost)}.") not in self.notes:
            self.notes.append(note)
        return converted


def _api_for(provider: str | None, own: str, model: str | None) -> str:
    if provider is None and model:
        # The two providers' own servers have only their own models. A gateway may have any.
        provider = "anthropic" if model.startswith("claude") else "openai"
    if provider is not None and provider not in PROVIDERS:
        raise BadInput(f"unknown provider {provider!r}; choose one of {', '.join(PROVIDERS)}")
    if provider == "openai":
        return "chat" if own == "anthropic" else own
    return provider or own
