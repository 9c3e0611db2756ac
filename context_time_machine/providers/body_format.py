"""How a family's requests and replies read. Editors, converters and billing are built on this alone."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Part, Usage
from context_time_machine.providers.server_state import ServerState
from context_time_machine.providers.shapes import as_dict, as_list, as_text, field_at, with_field

_AT_THE_LIMIT = ("length", "max_tokens", "max_output_tokens")
_FILTERED = (
    "content_filter",
    "refusal",
    "safety",
    "recitation",
    "prohibited_content",
    "guardrail_intervened",
)
_OUT_OF_WINDOW = ("model_context_window_exceeded", "model_length")


class RequestParts(NamedTuple):
    """A request taken apart. `parameters` is all that the other three leave."""

    system: Any
    items: list[Any]
    tools: list[Any]
    parameters: Json


class BodyFormat(ABC):
    # As records and `--provider` spell it.
    name: ClassVar[str]

    # Where a request has its messages, system prompt and tools. A dot goes into an object.
    history_field: ClassVar[str]
    system_field: ClassVar[str | None] = None
    tool_fields: ClassVar[tuple[str, ...]] = ("tools",)
    choice_fields: ClassVar[tuple[str, ...]] = ("tool_choice",)
    # The fields that limit a reply's tokens. Without any, `--max-cost` refuses the family's calls.
    limit_fields: ClassVar[tuple[str, ...]] = ()
    # Fields that tie a request to a cloud's URL or to the agent's polling, and are left out of a resend.
    transport_fields: ClassVar[tuple[str, ...]] = ()
    # Whether tool results must come straight after their calls.
    wants_results_next: ClassVar[bool] = True
    # Whether one reply is several items of the history.
    splits_replies: ClassVar[bool] = False

    server_state: ClassVar[ServerState] = ServerState()

    @abstractmethod
    def read_item(self, item: Any) -> list[NeutralMessage]:
        """One entry of the request's history."""

    @abstractmethod
    def read_reply(self, body: Json) -> NeutralReply: ...

    @abstractmethod
    def read_usage(self, body: Json) -> Usage | None: ...

    def split_request(self, request: Json) -> RequestParts:
        history = field_at(request, self.history_field)
        items = history if isinstance(history, list) else [] if history is None else [history]
        rest = request
        for field in filter(None, (self.system_field, self.history_field, *self.tool_fields)):
            rest = with_field(rest, field, None)
        return RequestParts(self.system_of(request), items, self.tools_of(request), rest)

    def system_of(self, request: Json) -> Any:
        return field_at(request, self.system_field) if self.system_field else None

    def tools_of(self, request: Json) -> list[Any]:
        return [tool for field in self.tool_fields for tool in as_list(field_at(request, field))]

    def tool_name(self, definition: Any) -> str:
        tool = as_dict(definition)
        kind = as_text(tool.get("type"))
        name = tool.get("name") or as_dict(tool.get(kind or "function")).get("name")
        return as_text(name or tool.get("server_label") or kind or "?")

    def tool_names(self, request: Json) -> list[str]:
        return list(map(self.tool_name, self.tools_of(request)))

    def joins(self, earlier: NeutralMessage, later: NeutralMessage) -> bool:
        """Whether two neighbouring entries are one message in the other families."""
        return False

    def requested_calls(self, reply: Json) -> list[Part]:
        """The calls that the agent is to run: not the provider's own, and not those that were cut short."""
        parts = (part for said in self.read_reply(reply).utterances for part in said.parts)
        return [part for part in parts if part.kind == "tool_call" and not part.is_hosted]

    def function_calls(self, reply: Json) -> list[tuple[str, Any]]:
        """The names and arguments that a plain function may answer. Records hold positions in this list."""
        return [(call.name or "", call.text) for call in self.requested_calls(reply)]

    def reached_limit(self, reply: Json) -> bool:
        return self.read_reply(reply).finish_reason in _AT_THE_LIMIT

    def early_end(self, finish_reason: str | None) -> Literal["limit", "window", "filter"] | None:
        """What stopped a reply before the model had finished it."""
        reason = (finish_reason or "").lower()
        if reason in _AT_THE_LIMIT:
            return "limit"
        return "window" if reason in _OUT_OF_WINDOW else "filter" if reason in _FILTERED else None

    def is_own_reply(self, body: Json) -> bool:
        """Whether a log's object is one of this family's whole replies."""
        return False

    def dropped_reasoning(self, reply: Json) -> bool:
        """Whether the server says that it left earlier reasoning out of the request."""
        return False

    def is_paused(self, reply: Json) -> bool:
        """Whether the model goes on if the reply is sent back as it is."""
        return False


def named_calls(calls: list[Any]) -> list[tuple[str, Any]]:
    named = (call for call in calls if type(call) is dict and type(call.get("name")) is str)
    return [(call["name"], call.get("arguments", call.get("input"))) for call in named]
