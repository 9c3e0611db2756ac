"""What each API family must be able to do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.assembly import Assembler
from context_time_machine.providers.neutral import NeutralMessage, NeutralReply, Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text

TOOL_FIELDS = ("tools", "functions")
OUTPUT_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class ServerHistory:
    """History that the server holds: all up to an earlier reply, or a named conversation."""

    after_reply: str | None = None
    conversation: str | None = None


class Family(ABC):
    name: ClassVar[str]
    # The request's list of messages, and its field for the system prompt, if it has one.
    history_field: ClassVar[str]
    system_field: ClassVar[str | None] = None

    @abstractmethod
    def read_item(self, item: Any) -> list[NeutralMessage]:
        """One entry of the request's history."""

    @abstractmethod
    def read_reply(self, body: Json) -> NeutralReply: ...

    @abstractmethod
    def read_usage(self, body: Json) -> Usage | None: ...

    @abstractmethod
    def assembler(self) -> Assembler: ...

    def joins(self, earlier: NeutralMessage, later: NeutralMessage) -> bool:
        """Whether two neighbouring entries are one message in the other families."""
        return False

    def server_history(self, request: Json) -> ServerHistory | None:
        return None


def read_error(body: Any) -> str | None:
    error = as_dict(body).get("error")
    return as_text(as_dict(error).get("message") or error) if error else None


def tool_names(request: Json) -> list[str]:
    return [tool_name(tool) for field in TOOL_FIELDS for tool in as_list(request.get(field))]


def tool_name(definition: Any) -> str:
    tool = as_dict(definition)
    kind = as_text(tool.get("type"))
    name = tool.get("name") or as_dict(tool.get(kind or "function")).get("name")
    return as_text(name or tool.get("server_label") or kind or "?")
