"""Turn a request of one family into a request of another, and name whatever does not carry over."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.content import CACHE_MARKERS, SPOKEN_BLOCKS, THINKING_BLOCKS, flatten
from context_time_machine.providers.editing import RequestEditor, ToolRequest, WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict, as_list, as_text

REASONING = "the model's reasoning"
PARAMETER, TOOL_FIELD, MESSAGE_FIELD, CONTENT_FIELD = (
    f"the {kind} " for kind in ("parameter", "tool field", "message field", "content field")
)
EMPTY: tuple[Any, ...] = (None, "", [], {})


class Media(NamedTuple):
    """An image or a document, at a URL that may be a `data:` one."""

    is_image: bool
    url: str
    filename: str | None = None
    detail: str | None = None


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


class Schema(NamedTuple):
    """A tool, or the form of the reply."""

    name: str
    description: str
    schema: Json
    strict: bool | None = None


@dataclass
class Portable:
    """Its optional features are the keys of `settings`, and `tools`, `media`, `is_error`, `detail`, `strict`.

    The settings are `max_tokens`, `temperature`, `top_p`, `stop`, `effort`, `verbosity`, `parallel_calls`,
    `reply_schema`, `json_mode`, and `tool_choice`: "auto", "none", "required" or the tool to call.
    """

    model: str
    system: str = ""
    messages: list[PortableMessage] = field(default_factory=list)
    tools: list[Schema] = field(default_factory=list)
    settings: Json = field(default_factory=dict)
    # The optional features that it uses, each with its name in the request that was read.
    features: dict[str, str] = field(default_factory=dict)
    _lost: dict[str, None] = field(default_factory=dict)
    _objects: list["Fields"] = field(default_factory=list)

    def fields(self, holder: Any, label: str) -> "Fields":
        self._objects.append(Fields(as_dict(holder), label, self))
        return self._objects[-1]

    def lose(self, what: str) -> None:
        self._lost[what] = None

    def lose_feature(self, feature: str) -> None:
        self.lose(self.features[feature])

    def lost(self) -> list[str]:
        unread = (name for fields in self._objects for name in fields.unread())
        return list(dict.fromkeys([*unread, *self._lost]))


class Fields:
    """One JSON object of the request. Any field that nothing takes or skips is reported as lost."""

    def __init__(self, holder: Json, label: str, portable: Portable) -> None:
        self.holder = holder
        self.portable = portable
        self._label = label
        self._read = set(CACHE_MARKERS)
        self._inner: dict[str, Fields] = {}

    def take(self, path: str) -> Any:
        name, _, rest = path.partition(".")
        if rest:
            return self.within(name).take(rest)
        self._read.add(name)
        return self.holder.get(name)

    def within(self, name: str) -> "Fields":
        if name not in self._inner:
            value = self.take(name) if isinstance(self.holder.get(name), dict) else None
            self._inner[name] = self.portable.fields(value, f"{self._label}{name}.")
        return self._inner[name]

    def skip(self, *paths: str, **defaults: Any) -> None:
        """Fields that mean nothing to the model: whatever they hold, or while they hold their default."""
        for path in paths:
            self.take(path)
        self._read.update(name for name, default in defaults.items() if self.holder.get(name) == default)

    def feature(self, feature: str, path: str) -> Any:
        """Take a field that some families have no place for."""
        if (value := self.take(path)) and value != "auto":
            self.portable.features.setdefault(feature, self._label + path)
        return value

    def setting(self, setting: str, path: str, value: Any = None) -> None:
        """Take a field as a setting, with another `value` than its own if one is given."""
        if (given := self.take(path)) in EMPTY:
            return
        value = given if value is None else value
        if self.portable.settings.setdefault(setting, value) == value:
            self.portable.features.setdefault(setting, self._label + path)
        else:
            self.portable.lose(self._label + path)

    def unread(self) -> list[str]:
        names = (name for name, value in self.holder.items() if value not in EMPTY)
        return [self._label + name for name in names if name not in self._read]


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value not in EMPTY}


class Converter(ABC):
    """A family takes from each object the fields that it understands. The rest are reported for it."""

    # The optional features of `Portable` that `write` has a place for.
    carries: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, editor: RequestEditor) -> None:
        self.editor = editor
        self.family = editor.family

    @abstractmethod
    def write(self, portable: Portable) -> Json:
        """Empty fields are left out for it."""

    @abstractmethod
    def read_settings(self, request: Fields) -> None: ...

    @abstractmethod
    def read_item(self, item: Fields) -> list[str | Media]:
        """The content of one entry of the history. Its calls, and the call that it answers, are known."""

    def read_block(self, block: Fields, kind: str) -> list[str | Media] | None:
        """For a block that is not text. None if it has no portable form."""
        return None

    def read_tool(self, tool: Fields) -> list[Schema] | None:
        """None for a tool that is not a function."""
        return None

    def convert(self, portable: Portable) -> tuple[Json, list[str]]:
        for feature in portable.features:
            if feature not in self.carries:
                portable.lose_feature(feature)
        return present(self.write(portable)), portable.lost()

    def read(self, request: Json) -> Portable:
        family, portable = self.family, Portable(as_text(request.get("model")))
        fields = portable.fields(request, PARAMETER)
        fields.skip("model", "stream", family.history_field, *family.tool_fields, *family.transport_fields)
        for definition in family.tools_of(request):
            tool = portable.fields(definition, TOOL_FIELD)
            if (functions := self.read_tool(tool)) is None:
                tool.skip(*tool.holder)
                portable.lose(f"the provider's own tool {family.tool_name(definition)}")
            portable.tools += functions or []
        if portable.tools:
            portable.features["tools"] = f"{PARAMETER}{family.tool_fields[0]}"
        self.read_settings(fields)
        ids = _CallIds()
        entries = self.editor.entries(self.editor.items(request))
        messages = [ids.renamed(self.read_message(entry, portable)) for entry in entries]
        system = self.read_content(fields.take(family.system_field), portable) if family.system_field else []
        if not system and messages and messages[0].role is Role.SYSTEM:
            system = messages.pop(0).content
        portable.system = text_alone(PortableMessage(Role.SYSTEM, system), portable)
        portable.messages = [
            said for said in messages if said.content or said.calls or said.answers is not None
        ]
        return portable

    def read_message(self, entry: WireMessage, portable: Portable) -> PortableMessage:
        content: list[str | Media] = []
        for item in entry.items:
            is_object = isinstance(item, dict)
            content += self.read_item(portable.fields(item, MESSAGE_FIELD)) if is_object else [as_text(item)]
        if entry.answers is not None:
            return PortableMessage(Role.TOOL, content, (), entry.answers, entry.said.parts[0].is_error)
        return PortableMessage(Role.USER if entry.role is Role.TOOL else entry.role, content, entry.calls)

    def read_content(self, content: Any, portable: Portable) -> list[str | Media]:
        pieces: list[str | Media] = []
        for given in as_list(content) or [content]:
            if not isinstance(given, dict):
                pieces += [] if given in EMPTY else [as_text(given)]
                continue
            block = portable.fields(given, CONTENT_FIELD)
            kind = as_text(block.take("type"))
            if kind in SPOKEN_BLOCKS:
                pieces += filter(None, [as_text(block.take("refusal" if kind == "refusal" else "text"))])
            elif kind in THINKING_BLOCKS:
                pieces += left_out(block, REASONING)
            elif (read := self.read_block(block, kind)) is not None:
                pieces += read
            else:
                pieces += as_plain_text(block, flatten(given))
        if any(isinstance(piece, Media) for piece in pieces):
            portable.features["media"] = "images and documents"
        return pieces


def left_out(fields: Fields, what: str) -> list[str | Media]:
    fields.skip(*fields.holder)
    fields.portable.lose(what)
    return []


def as_plain_text(fields: Fields, text: str) -> list[str | Media]:
    kind = as_text(fields.holder.get("type")) or "untyped"
    return [*left_out(fields, f"the form of {kind} content, now plain text"), text]


def text_alone(said: PortableMessage, portable: Portable) -> str:
    if said.media:
        portable.lose(f"images and documents in {said.role.value} messages")
    return said.text


def read_function(tool: Fields, schema_field: str) -> Schema:
    schema: Json = {"type": "object"} | (as_dict(tool.take(schema_field)) or {"properties": {}})
    name, description = as_text(tool.take("name")), as_text(tool.take("description"))
    return Schema(name, description, schema, tool.feature("strict", "strict"))


def read_tool_choice(request: Fields, path: str, mode: Any, name: Any) -> None:
    """`mode` and `name` are what the field at `path` says. A choice of a tool that is lost is lost too."""
    tools = request.portable.tools
    if choice := next((tool for tool in tools if tool.name == name), None):
        request.setting("tool_choice", path, choice)
    elif tools and mode in ("auto", "none", "required"):
        request.setting("tool_choice", path, mode)
    elif request.take(path) and mode not in ("auto", "none"):
        request.portable.lose(PARAMETER + path)


class _CallIds:
    """Anthropic wants ids to be distinct and plain, and OpenAI wants them short."""

    def __init__(self) -> None:
        self._latest: dict[str, str] = {}
        self._used: set[str] = set()

    def renamed(self, said: PortableMessage) -> PortableMessage:
        for call in said.calls:
            is_fit = re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id) and call.id not in self._used
            self._latest[call.id] = call.id if is_fit else f"converted_{len(self._used) + 1}"
            self._used.add(self._latest[call.id])
        calls = tuple(call._replace(id=self._latest[call.id]) for call in said.calls)
        answers = None if said.answers is None else self._latest.get(said.answers, said.answers)
        return said._replace(calls=calls, answers=answers)
