"""Send a step's request again with none of the agent's code: to which server, and in what form."""

from dataclasses import replace
from urllib.parse import urlsplit

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.history.server_held import without_hidden
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.conversion import PARAMETER
from context_time_machine.providers.endpoints import base_url_of, model_in_url
from context_time_machine.providers.shapes import field_at, with_field, without
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.destination import Destination, is_official
from context_time_machine.replay.fork.connection import STAND_IN, choose_target
from context_time_machine.replay.fork.draft import Draft, faults
from context_time_machine.replay.fork.editor import Editor
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.player.matching.paths import parse_path
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error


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
        self.known_secrets = KnownSecrets.of(draft.session.record, self.notes.append)
        model, is_imported = draft.editor.overlay.model, recorded.logged is not None
        if is_imported and not (model := model or draft.turn.context.model):
            raise BadInput(
                f"the file names no model for step {draft.point.step}", hint="name one with --model NAME"
            )
        # An import has no server of its own, so it goes to its model's maker unless told otherwise.
        is_official_server = not destination.base_url if is_imported else is_official(recorded.url)
        self.api = api_for(provider, recorded.api, model if is_official_server else None)
        self.request = self.request_of(draft.editor)
        vendor = FAMILIES[self.api].vendor
        changes_vendor = vendor is not FAMILIES[recorded.api].vendor
        if changes_vendor and model is None and destination.base_url is None:
            raise BadInput(
                f"{draft.turn.model_id} is not a model of that provider", hint="name one with --model NAME"
            )
        if base_url_of(recorded.url) is None and not (is_imported or provider or destination.base_url):
            raise BadInput(
                "only its own client can sign a request to this cloud",
                hint="pass --provider NAME and --model NAME, or --base-url URL, to send it elsewhere",
            )
        if (
            is_imported
            and is_official(destination.base_url or vendor.usual_base_url())
            and not (provider or vendor.serves(model or ""))
        ):
            vendors = " or ".join(known.title for known in FAMILIES.vendors)
            raise BadInput(
                f"{model} is not a name that {vendors} serves", hint="give --base-url URL or --model NAME"
            )
        if draft.turn.model_id == stand_in.MODEL and self.api == STAND_IN.api and not destination.base_url:
            if model not in (None, stand_in.MODEL):
                raise BadInput(
                    f"the demo's stand-in cannot play {model}", hint="give its server with --base-url URL"
                )
            self.target = STAND_IN
        else:
            target = choose_target(recorded, self.api, model, destination, confirm)
            self.target = replace(target, query=self.revealed(target.query))
        if self.target.key_variable is None and urlsplit(self.target.base_url).scheme == "https":
            self.notes.append(f"No key is sent to {self.target.base_url}; --api-key-env names one.")
        self.revealed(self.request)

    def request_of(self, editor: Editor) -> Json:
        """In the target's API, without what ties it to a cloud's URL or to the agent's polling."""
        request = without(editor.request(), *FAMILIES[self._recorded.api].transport_fields)
        model = editor.overlay.model or request.get("model") or model_in_url(self._recorded.url)
        return self._converted(request | {"model": model} if model else request, editor)

    def revealed(self, document: Json) -> Json:
        spelled = jsonio.dumps(document)
        revealed = self.known_secrets.reveal_json(spelled)
        if (masks := self.known_secrets.masks_in(revealed)) and not self._allow_masks:
            raise masked_value_error(masks, "the model")
        result: Json = document if revealed == spelled else jsonio.loads(revealed)
        return result

    def _converted(self, request: Json, editor: Editor) -> Json:
        source = self._recorded.api
        if source == self.api:
            return request
        converted, lost = FAMILIES.convert(without_hidden(FAMILIES[source], request), source, self.api)
        # A parameter that the user sets while switching is meant for the new provider.
        for path, _ in editor.overlay.settings:
            names = [str(step) for step in parse_path(path)]
            for field in (".".join(names[:depth]) for depth in (1, 2)):
                if PARAMETER + field in lost:
                    value, written = field_at(request, field), field_at(converted, field)
                    are_objects = isinstance(value, dict) and isinstance(written, dict)
                    converted = with_field(converted, field, written | value if are_objects else value)
                    lost.remove(PARAMETER + field)
        if found := faults(FAMILIES[self.api].editor, converted, {}):
            raise BadInput(f"for the {self.api} API, the request {found[0]}; edit it, or choose another step")
        if lost and (note := f"Not carried over to the {self.api} API: {'; '.join(lost)}.") not in self.notes:
            self.notes.append(note)
        return converted


def api_for(provider: str | None, own: str, model: str | None) -> str:
    if provider is None and model:
        # The vendors' own servers have only their own models. A gateway may have any.
        provider = next((vendor.name for vendor in FAMILIES.vendors if vendor.serves(model)), None)
    if provider is None or provider in FAMILIES:
        return provider or own
    names = [name for name, family in FAMILIES.items() if family.vendor.name == provider]
    if not names:
        raise BadInput(f"unknown provider {provider!r}; choose one of {', '.join(FAMILIES.provider_names)}")
    return own if own in names else names[0]
