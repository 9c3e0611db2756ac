"""What editing needs of an API family. Nothing here changes the JSON that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.content import CACHE_MARKERS, SPOKEN_BLOCKS, read_content
from context_time_machine.providers.neutral import NeutralMessage, Role, utterance
from context_time_machine.providers.shapes import as_dict, field_at, with_field, without

# For a history that does not begin with the user, which some servers refuse.
OPENING = "(The start of the conversation is not shown.)"


class ToolRequest(NamedTuple):
    """A call that the agent must answer. `item` is how the model wrote it."""

    id: str
    name: str
    arguments: str
    item: Json


@dataclass(frozen=True, eq=False)
class WireMessage:
    """One message, with the items that stand for it on the wire."""

    items: tuple[Any, ...]
    said: NeutralMessage
    calls: tuple[ToolRequest, ...] = ()
    # The id of the call that it answers.
    answers: str | None = None
    # Whether it was cut from the same wire message as the entry before it.
    continues: bool = False

    @cached_property
    def key(self) -> int:
        return key_of(self.said)

    @property
    def role(self) -> Role:
        return self.said.role

    @property
    def has_reasoning(self) -> bool:
        return any(part.kind == "thinking" for part in self.said.parts)

    @property
    def is_compaction(self) -> bool:
        return any(part.is_compaction for part in self.said.parts)


def key_of(said: NeutralMessage) -> int:
    """Without reasoning, which agents strip from a message as it ages."""
    return hash((said.role, tuple(part for part in said.parts if part.kind != "thinking"), said.name))


class RequestEditor(ABC):
    # Whether a history must not begin with the assistant.
    opens_with_user: ClassVar[bool] = False
    # Whether reasoning is signed together with all that came before it.
    binds_reasoning: ClassVar[bool] = False
    # What a request made from a log keeps: of its parameters, and of each message's fields.
    logged_parameters: ClassVar[tuple[str, ...]] = ()
    logged_fields: ClassVar[tuple[str, ...]] = ("role", "content")

    def __init__(self, family: BodyFormat) -> None:
        self.family = family

    def system(self, request: Json) -> NeutralMessage | None:
        """The system prompt: the request's field for it, or else a first message with that role."""
        if parts := read_content(self.family.system_of(request)):
            return utterance(Role.SYSTEM, parts)
        return next((self.family.read_item(item)[0] for item in self._leading(request)), None)

    def history(self, request: Json) -> list[WireMessage]:
        """The messages after the system prompt."""
        return self.entries(self.items(request)[len(self._leading(request)) :])

    def with_history(self, request: Json, entries: list[WireMessage]) -> Json:
        return self.with_items(request, self._leading(request) + self.wire(entries))

    def with_items(self, request: Json, items: list[Any]) -> Json:
        return with_field(request, self.family.history_field, items)

    def with_system(self, request: Json, text: str) -> Json:
        """An empty text removes the prompt."""
        field, leading = self.family.system_field, self._leading(request)
        if field and not leading:
            return with_field(
                request, field, retexted(field_at(request, field), text, "text") if text else None
            )
        old = self.entry(leading) if leading else self.message(Role.SYSTEM, text)
        new = list(self.with_text(old, text).items) if text else []
        return self.with_items(request, new + self.items(request)[len(leading) :])

    def items(self, request: Json) -> list[Any]:
        found = field_at(request, self.family.history_field)
        if isinstance(found, str):
            return [{"role": "user", "content": found}]
        return found if isinstance(found, list) else []

    def entries(self, items: Iterable[Any]) -> list[WireMessage]:
        return [self.entry([item]) for item in items]

    def wire(self, entries: list[WireMessage]) -> list[Any]:
        return [item for entry in entries for item in entry.items]

    def entry(self, items: Iterable[Any]) -> WireMessage:
        kept = tuple(items)
        read = [said for item in kept for said in self.family.read_item(item)]
        said = replace(read[0], parts=tuple(part for message in read for part in message.parts))
        calls = tuple(call for item in kept for call in self.calls_in(as_dict(item)))
        return WireMessage(kept, said, calls, self.answered_by(as_dict(kept[0])))

    def message(self, role: Role, text: str) -> WireMessage:
        return self.entry([{"role": role.value, "content": text}])

    def portable(self, entry: WireMessage) -> WireMessage | None:
        """Without what is only valid where it stood: reasoning and cache markers. None if that is all."""
        bare = self.without_reasoning(entry)
        return bare and self.entry(map(without_cache_markers, bare.items))

    def with_result_of(self, entry: WireMessage, other: WireMessage) -> WireMessage:
        """A result with another's content."""
        item, source = entry.items[0], without_cache_markers(other.items[0])
        return self.entry([item | {name: source[name] for name in ("content", "output") if name in source}])

    def unbound(self, request: Json) -> Json:
        """An edited request, made acceptable to a server that `binds_reasoning`."""
        return request

    def misplaced_system_messages(self, entries: list[WireMessage]) -> list[int]:
        """The positions of those that stand where the API takes none."""
        return []

    def faults(self, request: Json, headers: Json) -> list[str]:
        """What the server would refuse, apart from unpaired tool calls. Each completes "The request ..."."""
        found = [] if self.history(request) else ["has no messages"]
        if request.get("tool_choice") not in (None, "none", "auto") and not self.family.tools_of(request):
            found.append("has a tool_choice, but no tools")
        return found

    def from_log(self, request: Json) -> Json:
        """An imported step's request, without the log's own labels."""
        fields = (self.family.history_field, self.family.system_field or "", *self.family.tool_fields)
        kept = {"model", "tool_choice", *self.logged_parameters, *(name.partition(".")[0] for name in fields)}
        request = {name: value for name, value in request.items() if name in kept}
        if not request.get("tools"):
            request = without(request, "tool_choice", "parallel_tool_calls")
        return self.with_items(request, list(map(self.item_from_log, self.items(request))))

    def reply_from_log(self, items: list[Json], finish_reason: Any) -> Json:
        """The body of a reply that said these. Only a family that importers write needs it."""
        raise NotImplementedError(f"nothing is imported as the {self.family.name} API")

    def tool_from_log(self, logged: Json, described: Json, schema: Any) -> Json:
        """A logged function, in this family's form. `described` is its name and description."""
        return logged

    def item_from_log(self, item: Any) -> Any:
        if "role" not in as_dict(item):
            return item
        bare = {name: value for name, value in item.items() if name in self.logged_fields}
        # No API has a place for a result without its call, or for a role of the log's own.
        is_known = item["role"] in (Role.SYSTEM, Role.USER, Role.ASSISTANT, "developer", "function")
        return (
            bare
            | {"content": bare.get("content") or (None if bare.get("tool_calls") else "")}
            | ({} if is_known or item.get("tool_call_id") else {"role": "user"})
        )

    def _leading(self, request: Json) -> list[Any]:
        if read_content(self.family.system_of(request)):
            return []
        first = self.items(request)[:1]
        return first if first and self.family.read_item(first[0])[0].role is Role.SYSTEM else []

    @abstractmethod
    def calls_in(self, item: Json) -> list[ToolRequest]: ...

    @abstractmethod
    def answered_by(self, item: Json) -> str | None: ...

    @abstractmethod
    def with_text(self, entry: WireMessage, text: str) -> WireMessage:
        """New words for a message, or for a tool's result. Tool calls and media stay; reasoning goes."""

    @abstractmethod
    def without_calls(self, entry: WireMessage, ids: set[str]) -> WireMessage | None:
        """None if nothing but reasoning would be left."""

    @abstractmethod
    def without_reasoning(self, entry: WireMessage) -> WireMessage | None: ...

    @abstractmethod
    def reply_items(self, reply: Json) -> list[Any]:
        """A reply, as the next request must repeat it."""

    @abstractmethod
    def result(self, call: ToolRequest, text: str, *, is_error: bool = False) -> WireMessage: ...


def retexted(content: Any, text: str, block_type: str) -> Any:
    """Content with `text` in place of all its text, and its other blocks as they were."""
    if not isinstance(content, list):
        return text
    old = [block for block in content if as_dict(block).get("type") in SPOKEN_BLOCKS]
    markers = {name: block[name] for block in old for name in CACHE_MARKERS if name in block}
    place = content.index(old[0]) if old else 0
    rest = [block for block in content[place:] if block not in old]
    return [*content[:place], {"type": block_type, "text": text, **markers}, *rest]


def without_cache_markers(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    bare = without(item, *CACHE_MARKERS)
    if isinstance(bare.get("content"), list):
        bare["content"] = [without_cache_markers(block) for block in bare["content"]]
    return bare
