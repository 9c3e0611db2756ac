"""All that the rest of the package may ask of an API family. The defaults suit a plain, stateless API."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.framing.sse import SSE, Framing
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.providers.streams.assembly import Assembler
from context_time_machine.providers.vendor import Vendor
from context_time_machine.records.format.context_snapshots import ListFields

if TYPE_CHECKING:
    from context_time_machine.providers.billing import Billing
    from context_time_machine.providers.conversion import Converter
    from context_time_machine.providers.editing import RequestEditor


class Endpoint(NamedTuple):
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


class ApiRoute(NamedTuple):
    """A POST that generates a reply. `path` is a pattern for how its path ends. See also `Endpoint`."""

    path: str
    evidence: tuple[bytes, ...] = ()
    requires: bytes = b""


class Family(BodyFormat):
    vendor: ClassVar[Vendor]

    routes: ClassVar[tuple[ApiRoute, ...]]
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

    def limit_field(self, model: str, request: Json) -> str:
        """For a request that has no limit of its own."""
        return self.limit_fields[0]

    def asking_for_usage(self, request: Json) -> Json:
        """The fields to change, if the reply to this request would not say what it used."""
        return {}

    def is_usage_alone(self, event: Json) -> bool:
        """Whether an event is there only because of `asking_for_usage`."""
        return False


class Registry(dict[str, Family]):
    def add(self, family: Family) -> None:
        self[family.name] = family

    def __missing__(self, name: str) -> NoReturn:
        raise BadInput(
            f"the API family {name!r} is not one that this version knows ({', '.join(self)}); "
            "if a newer version made the record, upgrade context-time-machine"
        )

    def convert(self, request: Json, source: str, target: str) -> tuple[Json, list[str]]:
        """The request in the target's API, and the names of what that has no place for."""
        if source == target:
            return request, []
        return self[target].converter().convert(self[source].converter().read(request))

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


def read_error(body: Any) -> str | None:
    error = as_dict(body).get("error")
    return as_text(as_dict(error).get("message") or error) if error else None
