"""A direct fork: go on from the step's own request, with none of the agent's code."""

import re
from contextlib import closing
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from context_time_machine.errors import BadInput
from context_time_machine.providers.conversion import convert
from context_time_machine.providers.editing import DIALECTS
from context_time_machine.providers.editing.dialect import without
from context_time_machine.providers.endpoints import model_in_url
from context_time_machine.providers.family import TOOL_FIELDS, read_error, tool_name
from context_time_machine.providers.shapes import as_list
from context_time_machine.recorder import hooks
from context_time_machine.recorder.scope import Scope
from context_time_machine.recorder.spans import Span
from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.origin import recall_patterns
from context_time_machine.replay.forking.answers import Answers, Ask, Tools, load_tools
from context_time_machine.replay.forking.branch import BranchRecord
from context_time_machine.replay.forking.connection import Connection, choose_target
from context_time_machine.replay.forking.destination import (
    base_url_of,
    is_official,
    usual_base_url,
    vendor_of,
)
from context_time_machine.replay.forking.draft import Draft
from context_time_machine.replay.forking.plan import Plan
from context_time_machine.replay.forking.validity import faults
from context_time_machine.replay.playback.findings import Findings
from context_time_machine.replay.playback.mismatch import problem
from context_time_machine.replay.playback.paths import parse_path
from context_time_machine.replay.playback.vault import Vault, explain_masks
from context_time_machine.replay.restart import Confirm

PROVIDERS = ("openai", "chat", "responses", "anthropic")

_MAKERS_OWN = re.compile(r"claude|gpt|chatgpt|codex|o\d|ft:")
_CHOICES = ("tool_choice", "function_call")


@dataclass(frozen=True, kw_only=True)
class Direct:
    provider: str | None = None
    tools: Tools = None
    ask: Ask | None = None
    confirm: Confirm | None = None


class ReplyFailed(Exception):
    """The server answered 200, and then gave an error or nothing."""


class DirectFork:
    """Making one checks all that can be checked, and sends nothing."""

    def __init__(self, draft: Draft, plan: Plan, how: Direct, allow_masks: bool) -> None:
        self._draft = draft
        self._plan = plan
        self._allow_masks = allow_masks
        self._vault = Vault(recall_patterns(draft.session.index.record.metadata) or ())
        recorded, model = draft.point.cue.start, draft.editor.overlay.model
        is_imported = "logged" in recorded
        if is_imported and not (model := model or draft.turn.context.model):
            raise BadInput(f"the file names no model for step {plan.step}; name one with --model")
        # An import has no server of its own, so it goes to its model's maker unless told otherwise.
        is_official_server = not plan.destination.base_url if is_imported else is_official(recorded["url"])
        self._api = _api_for(how.provider, recorded["api"], model if is_official_server else None)
        self.notes: list[str] = []
        self._request = self._converted(self._standalone(draft.editor.request()))
        changes_vendor = vendor_of(self._api) != vendor_of(recorded["api"])
        if changes_vendor and model is None and plan.destination.base_url is None:
            raise BadInput(f"{draft.turn.model_id} is not a model of that provider; name one with --model")
        if base_url_of(recorded["url"]) is None and not (
            is_imported or how.provider or plan.destination.base_url
        ):
            raise BadInput(
                "only its own client can sign a request to this cloud; "
                "pass --provider and --model, or --base-url, to send it elsewhere"
            )
        if (
            is_imported
            and is_official(plan.destination.base_url or usual_base_url(self._api))
            and not (how.provider or _MAKERS_OWN.match(model or ""))
        ):
            raise BadInput(
                f"{model} is not a name that OpenAI or Anthropic serves; give --base-url or --model"
            )
        target = choose_target(recorded, self._api, model, plan.destination, how.confirm)
        self._target = replace(target, query=self._revealed(target.query))
        if target.key_variable is None and urlsplit(target.base_url).scheme == "https":
            self.notes.append(f"No key is sent to {target.base_url}; --api-key-env names one.")
        self._revealed(self._request)
        self._answers = Answers(
            draft.session, draft.point, load_tools(how.tools), how.ask, self._vault, allow_masks
        )

    def run(self, findings: Findings) -> None:
        """A provider's error ends the fork, and is in its record. Ctrl-C is too, and is raised again."""
        point, parent = self._draft.point, self._draft.session.index.record.metadata
        options = self._plan.options(parent, command=[], made_by="direct")
        with closing(Connection(self._target)) as connection:
            branch = BranchRecord(self._plan, point, options, self._vault, findings)
            branch.recording.steps.count = point.step - 1
            error = None
            try:
                hooks.install()
                branch.prefix.copy_up_to()
                branch.begin_spending()
                with Span(Scope(branch.recording, point.cue.start.get("agent"))):
                    self._converse(connection, branch)
            except BaseException as raised:
                error = raised
                if isinstance(raised, BadInput):
                    findings.add("mismatches", problem("refused", str(raised)))
                elif not isinstance(raised, Exception):
                    raise
            finally:
                branch.close(error)
                hooks.uninstall()

    def _converse(self, connection: Connection, branch: BranchRecord) -> None:
        dialect, request = DIALECTS[self._api], self._request
        offered = {tool_name(tool) for name in TOOL_FIELDS for tool in as_list(request.get(name))}
        path = None if dialect.family.history_field in request or self._api != "chat" else "/completions"
        for _ in range(self._plan.max_steps):
            reply = connection.send(self._revealed(request), path)
            if failure := read_error(reply) or (not reply and "the reply is not JSON"):
                raise ReplyFailed(failure)
            said = dialect.entries(dialect.reply_items(reply))
            calls = [call for entry in said for call in entry.calls]
            if not calls and reply.get("stop_reason") != "pause_turn":
                return
            for call in calls:
                result = self._answers.answer(call, dialect, offered)
                if result is None:
                    branch.note_stop(
                        f"The fork stopped at the tool call {call.name}({call.arguments}), which the record "
                        "cannot answer; pass --tools MODULE, or run it at a terminal."
                    )
                    return
                said.append(result)
            request = request | {dialect.family.history_field: dialect.items(request) + dialect.wire(said)}
            if not self._always_chooses_alike():
                request = without(request, *_CHOICES)
        branch.note_limit()

    def _always_chooses_alike(self) -> bool:
        """Agents often force a tool at one step only. Forced at every step, the fork would never end."""
        turn = self._draft.turn
        later = self._draft.session.turns[self._draft.session.turns.index(turn) + 1 :]
        following = next((each for each in later if each.agent_name == turn.agent_name), None)
        choices = [[each.parameters.get(name) for name in _CHOICES] for each in (turn, following or turn)]
        is_set = any(path.startswith(_CHOICES) for path, _ in self._draft.editor.overlay.settings)
        return following is not None and choices[0] == choices[1] and not is_set

    def _converted(self, request: Json) -> Json:
        source = self._draft.point.cue.start["api"]
        if source == self._api:
            return request
        converted, lost = convert(request, source, self._api)
        # A parameter that the user sets while switching is meant for the new provider.
        for path, _ in self._draft.editor.overlay.settings:
            name = str(parse_path(path)[0])
            if name in request and f"the parameter {name}" in lost:
                converted[name] = request[name]
                lost.remove(f"the parameter {name}")
        if found := faults(DIALECTS[self._api], converted, {}):
            raise BadInput(
                f"for the {self._api} API, the request {found[0]}; edit it, or choose another step"
            )
        if lost:
            self.notes.append(f"Not carried over to the {self._api} API: {'; '.join(lost)}.")
        return converted

    def _standalone(self, request: Json) -> Json:
        """Without what ties it to a cloud's URL, or to the agent's polling."""
        recorded = self._draft.point.cue.start
        request = without(request, "background", "anthropic_version", "anthropic_beta")
        model = self._draft.editor.overlay.model or request.get("model") or model_in_url(recorded["url"])
        return request | {"model": model} if model else request

    def _revealed(self, document: Json) -> Json:
        spelled = jsonio.dumps(document)
        revealed = self._vault.reveal_json(spelled)
        if (masks := self._vault.masks_in(revealed)) and not self._allow_masks:
            raise BadInput(explain_masks(masks, "the model"))
        result: Json = document if revealed == spelled else jsonio.loads(revealed)
        return result


def _api_for(provider: str | None, own: str, model: str | None) -> str:
    if provider is None and model:
        # The two providers' own servers have only their own models. A gateway may have any.
        provider = "anthropic" if model.startswith("claude") else "openai"
    if provider is not None and provider not in PROVIDERS:
        raise BadInput(f"unknown provider {provider!r}; choose one of {', '.join(PROVIDERS)}")
    if provider == "openai":
        return "chat" if own == "anthropic" else own
    return provider or own
