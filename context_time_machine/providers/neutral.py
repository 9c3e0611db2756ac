"""What every API family is read into."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

COMPACTION = "[compaction] "


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    # Generic JSON files have this role too. No API does.
    TOOL_RESULT = "tool_result"


@dataclass(frozen=True, slots=True)
class Part:
    """`text` is the words, a call's arguments, a result, or a placeholder for media."""

    kind: Literal["text", "thinking", "tool_call", "tool_result", "media", "other"]
    text: str
    name: str | None = None
    call_id: str | None = None
    is_error: bool = False
    # A call that the provider runs itself, so that the agent owes no result.
    is_hosted: bool = field(default=False, compare=False)

    @property
    def is_compaction(self) -> bool:
        return self.kind == "other" and self.text.startswith(COMPACTION)

    def render(self) -> str:
        if self.kind == "thinking":
            return f"[thinking] {self.text}"
        if self.kind == "tool_call":
            return f"{self.name}({self.text})"
        return self.text


@dataclass(frozen=True, slots=True)
class NeutralMessage:
    """One message, as any family would have said it."""

    role: Role
    parts: tuple[Part, ...]
    # The speaker's `name`, and the role as it was spelled if that is not `role`.
    name: str | None = None
    sent_role: str | None = None
    # The server hides it once a user's message follows.
    is_transient: bool = False


class Usage(NamedTuple):
    """The provider's counts. `input_tokens` includes the cached ones, for every provider."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


class NeutralReply(NamedTuple):
    utterances: list[NeutralMessage]
    finish_reason: str | None


_ROLES = {"developer": Role.SYSTEM, "function": Role.TOOL, "model": Role.ASSISTANT} | {
    role.value: role for role in Role
}


def utterance(sent_role: object, parts: list[Part], name: object = None) -> NeutralMessage:
    spelled = str(sent_role or "user")
    role = _ROLES.get(spelled.lower(), Role.USER)
    return NeutralMessage(
        role, tuple(parts), str(name) if name else None, None if spelled == role else spelled
    )
