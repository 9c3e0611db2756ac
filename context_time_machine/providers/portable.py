"""A request between two families: what any family can express, and the names of all that was left behind."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import ToolRequest
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict

PARAMETER, TOOL_FIELD, MESSAGE_FIELD, CONTENT_FIELD = (
    f"the {kind} " for kind in ("parameter", "tool field", "message field", "content field")
)
EMPTY: tuple[Any, ...] = (None, "", [], {})

# Wherever they stand, these change what a request costs and not what it says.
_CACHE_HINTS = ("cache_control", "prompt_cache_breakpoint")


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
        self._read = set(_CACHE_HINTS)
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
