"""Recorded values back to Python, without importing or calling anything that the record names."""

import base64
import datetime as dt
import pathlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.value_masks import TAG


@dataclass(frozen=True, eq=False)
class Instance:
    """Stands in for an object of the agent's own class."""

    type: str
    args: list[Any] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        shown = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.fields.items())]
        return f"{short_type(self.type)}({', '.join(shown)})"


@dataclass(frozen=True, eq=False)
class Lost:
    """Stands where the record could not keep a value."""

    type: str
    reason: str
    shown: str = ""

    def __repr__(self) -> str:
        return f"<{short_type(self.type)} not kept: {self.reason}{self.shown and f': {self.shown}'}>"


def short_type(name: object) -> str:
    return str(name).rpartition(":")[2].rpartition("<locals>.")[2]


def describe_exception(error: Json) -> str:
    message = str(error.get("message") or "")
    return f"{short_type(error.get('type', 'Error'))}{message and ': '}{message}"


def decode_value(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [decode_value(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    if TAG not in encoded:
        return {key: decode_value(value) for key, value in encoded.items()}
    try:
        return _DECODERS[encoded[TAG]](encoded)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        # A mask in the middle of a date, or a tag from a later release.
        return Lost(str(encoded.get("type", encoded[TAG])), "unreadable", str(encoded.get("text", "")))


def _items(tagged: Json) -> list[Any]:
    return [decode_value(item) for item in tagged["items"]]


def _bytes(tagged: Json) -> bytes:
    return str(tagged["text"]).encode() if "text" in tagged else base64.b64decode(tagged["base64"])


def _moment(tagged: Json) -> dt.datetime | dt.time:
    kind = dt.datetime if tagged[TAG] == "datetime" else dt.time
    moment = kind.fromisoformat(tagged["text"]).replace(fold=tagged["fold"])
    try:
        return moment.replace(tzinfo=ZoneInfo(tagged["zone"])) if tagged["zone"] else moment
    except (LookupError, OSError):
        return moment  # This machine lacks the zone; the offset still gives the same instant.


def _path(tagged: Json) -> pathlib.PurePath:
    if tagged["type"] == type(pathlib.Path()).__name__:
        return pathlib.Path(tagged["text"])
    return (pathlib.PureWindowsPath if "Windows" in tagged["type"] else pathlib.PurePosixPath)(tagged["text"])


def _instance(tagged: Json) -> Instance:
    args = tagged.get("args", [tagged["value"]] if "value" in tagged else [])
    fields = dict(decode_value(tagged.get("fields", {})))
    return Instance(tagged["type"], [decode_value(item) for item in args], fields)


_FACTORIES = {f"builtins:{kind.__name__}": kind for kind in (list, dict, set, int, float, str)}

_DECODERS: dict[str, Callable[[Json], Any]] = {
    "json": lambda tagged: jsonio.loads(tagged["text"].encode()),
    "str": lambda tagged: "".join(tagged["parts"]),
    "int": lambda tagged: int(tagged["text"], 16),
    "float": lambda tagged: float(tagged["text"]),
    "complex": lambda tagged: complex(*_items(tagged)),
    "range": lambda tagged: range(*_items(tagged)),
    "bytes": _bytes,
    "bytearray": lambda tagged: bytearray(_bytes(tagged)),
    "tuple": lambda tagged: tuple(_items(tagged)),
    "set": lambda tagged: set(_items(tagged)),
    "frozenset": lambda tagged: frozenset(_items(tagged)),
    "dict": lambda tagged: dict(_items(tagged)),
    "deque": lambda tagged: deque(_items(tagged), tagged["maxlen"]),
    "OrderedDict": lambda tagged: OrderedDict(decode_value(tagged["value"])),
    "Counter": lambda tagged: Counter(decode_value(tagged["value"])),
    "defaultdict": lambda tagged: defaultdict(
        _FACTORIES.get(tagged["factory"]), decode_value(tagged["value"])
    ),
    "namespace": lambda tagged: SimpleNamespace(**decode_value(tagged["value"])),
    "datetime": _moment,
    "time": _moment,
    "date": lambda tagged: dt.date.fromisoformat(tagged["text"]),
    "timedelta": lambda tagged: dt.timedelta(*tagged["items"]),
    "decimal": lambda tagged: Decimal(tagged["text"]),
    "fraction": lambda tagged: Fraction(*map(int, tagged["text"].split("/"))),
    "uuid": lambda tagged: UUID(tagged["text"]),
    "path": _path,
    "lost": lambda tagged: Lost(tagged["type"], tagged["reason"]),
    **dict.fromkeys(
        ("enum", "exception", "pydantic", "dataclass", "namedtuple", "numpy", "subclass", "object"), _instance
    ),
}
