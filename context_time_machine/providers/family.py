"""All that the rest of the package may ask of an API family. The defaults suit a plain, stateless API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.framing.sse import SSE, Framing
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Part, Usage
from context_time_machine.providers.server_state import ServerState
from context_time_machine.providers.shapes import as_dict, as_list, as_text, field_at, with_field
from context_time_machine.providers.streams.assembly import Assembler
from context_time_machine.providers.vendor import Vendor
from context_time_machine.records.format.context_snapshots import ListFields

if TYPE_CHECKING:
    from context_time_machine.providers.billing import Billing
    from context_time_machine.providers.conversion import Converter
    from context_time_machine.providers.editing import RequestEditor

_AT_THE_LIMIT = ("length", "max_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class Endpoint:
    api: str | None
    # Whether the call generates a reply, and so is a step.
    generates: bool = False
    # Unless a provider's SDK sent the request, its body must hold one of these. Other services have
    # paths such as /messages too.
    evidence: tuple[bytes, ...] = ()
    # The id of the background reply that this call fetches.
    fetches: str | None = None
    # Without this in its body it generates nothing, whoever sent it.
    requires: bytes = b""


class Route(NamedTuple):
    """A POST that generates a reply. `path` is a pattern for how its path ends. See also `Endpoint`."""

    path: str
    evidence: tuple[bytes, ...] = ()
    requires: bytes = b""


class RequestParts(NamedTuple):
    """A request taken apart. `parameters` is all that the other three leave."""

    system: Any
    items: list[Any]
    tools: list[Any]
    parameters: Json


class Family(ABC):
    # As records and `--provider` spell it.
    name: ClassVar[str]
    vendor: ClassVar[Vendor]

    routes: ClassVar[tuple[Route, ...]]
    # Where a request is sent, after the base URL.
    path: ClassVar[str]
    # Patterns: what follows the base URL in any generating call, if not just `path`; the paths of calls
    # that are recorded and are not steps; and a path that names the model, in its one matching group.
    after_base_url: ClassVar[str | None] = None
    supporting_paths: ClassVar[str | None] = None
    model_in_path: ClassVar[str | None] = None
    # Of the POSTs that generate nothing: those that are billed by their tokens, and those that are free.
    token_billed_paths: ClassVar[str | None] = None
    free_paths: ClassVar[str | None] = None
    # Server-sent events and AWS's event stream are recognised for any family.
    framing: ClassVar[Framing] = SSE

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

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def new_editor(self) -> "RequestEditor":
        """Import it here, since a recording never edits."""

    @cached_property
    def editor(self) -> "RequestEditor":
        return self.new_editor()

    def converter(self) -> "Converter":
        """Without one, its requests can be forked within the family only."""
        raise BadInput(f"a request cannot be converted to or from the {self.name} API")

    def billing(self) -> "Billing":
        from context_time_machine.providers.billing import Billing

        return Billing(self)

    def endpoint(self, method: str, path: str) -> Endpoint | None:
        for route in self.routes if method == "POST" else ():
            if re.search(f"(?:{route.path})$", path):
                return Endpoint(self.name, True, route.evidence, requires=route.requires)
        return None

    def path_for(self, request: Json) -> str:
        return self.path

    def url_at(self, base_url: str, tail: str) -> str:
        """`tail` is what followed the base URL at another server."""
        return base_url.rstrip("/") + tail

    def signing_variables(self, url: str) -> tuple[str, ...]:
        """The variables that hold the credentials, if a cloud's client signs requests to this URL."""
        return ()

    def headers_for(self, request: Json, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers to set, for an edited request that had these. Names are in lower case."""
        return {}

    def features(self, headers: Mapping[str, str]) -> str:
        """The optional features that a request's headers turn on."""
        return ""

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
        return tool_name(definition)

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

    def limit_field(self, model: str, request: Json) -> str:
        """For a request that has no limit of its own."""
        return self.limit_fields[0]

    def reached_limit(self, reply: Json) -> bool:
        return self.read_reply(reply).finish_reason in _AT_THE_LIMIT

    def is_own_reply(self, body: Json) -> bool:
        """Whether a log's object is one of this family's whole replies."""
        return False

    def asking_for_usage(self, request: Json) -> Json:
        """The fields to change, if the reply to this request would not say what it used."""
        return {}

    def is_usage_alone(self, event: Json) -> bool:
        """Whether an event is there only because of `asking_for_usage`."""
        return False

    def is_paused(self, reply: Json) -> bool:
        """Whether the model goes on if the reply is sent back as it is."""
        return False


class Registry(dict[str, Family]):
    def add(self, family: Family) -> None:
        self[family.name] = family

    def __missing__(self, name: str) -> NoReturn:
        raise BadInput(
            f"the API family {name!r} is not one that this version knows ({', '.join(self)}); "
            "if a newer version made the record, upgrade context-time-machine"
        )

    def list_fields(self) -> ListFields:
        """The lists whose entries a record stores once each. A nested one is stored as a parameter."""
        histories = (family.history_field for family in self.values())
        tools = (field for family in self.values() for field in family.tool_fields)
        return ListFields(
            *(tuple(dict.fromkeys(name for name in names if "." not in name)) for names in (histories, tools))
        )

    @property
    def provider_names(self) -> list[str]:
        """What `--provider` takes: a vendor, or one of its families."""
        return list(
            dict.fromkeys(name for family in self.values() for name in (family.vendor.name, family.name))
        )

    @property
    def vendors(self) -> list[Vendor]:
        return list(dict.fromkeys(family.vendor for family in self.values()))


def named_calls(calls: list[Any]) -> list[tuple[str, Any]]:
    named = (call for call in calls if type(call) is dict and type(call.get("name")) is str)
    return [(call["name"], call.get("arguments", call.get("input"))) for call in named]


def read_error(body: Any) -> str | None:
    error = as_dict(body).get("error")
    return as_text(as_dict(error).get("message") or error) if error else None


def tool_name(definition: Any) -> str:
    tool = as_dict(definition)
    kind = as_text(tool.get("type"))
    name = tool.get("name") or as_dict(tool.get(kind or "function")).get("name")
    return as_text(name or tool.get("server_label") or kind or "?")
