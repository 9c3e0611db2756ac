"""The part of a request that all three families can express."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import ToolRequest
from context_time_machine.providers.neutral import Role


class Media(NamedTuple):
    """An image or a document, at a URL that may be a `data:` one."""

    is_image: bool
    url: str
    filename: str = "document.pdf"


class PortableMessage(NamedTuple):
    role: Role
    content: list[str | Media]
    calls: tuple[ToolRequest, ...] = ()
    answers: str | None = None
    is_error: bool = False

    @property
    def text(self) -> str:
        return "\n".join(piece for piece in self.content if isinstance(piece, str))

    @property
    def media(self) -> list[Media]:
        return [piece for piece in self.content if isinstance(piece, Media)]


class Tool(NamedTuple):
    name: str
    description: str
    schema: Json


@dataclass
class Portable:
    model: str
    system: str
    messages: list[PortableMessage] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    # "auto", "none", "required", or the tool that must be called.
    tool_choice: str | Tool | None = None
    max_tokens: int | None = None
    stop: list[str] = field(default_factory=list)
    # The JSON schema of the reply.
    schema: Json | None = None
    sampling: dict[str, Any] = field(default_factory=dict)
    lost: dict[str, None] = field(default_factory=dict)

    def lose(self, what: str) -> None:
        self.lost[what] = None
