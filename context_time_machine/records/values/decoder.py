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

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import MASK, TAG

FACTORIES = {f"builtins:{kind.__name__}": kind for kind in (list, dict, set, int, float, str)}

_INSTANCE_TAGS = frozenset(
    {"enum", "exception", "pydantic", "dataclass", "namedtuple", "numpy", "subclass", "object", "codec"}
)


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


def cause_of_failure(metadata: Metadata) -> str:
    return describe_exception(metadata.error) if metadata.error else f"exit status {metadata.exit_code}"


class Decoder:
    """Gives stand-ins for whatever is not a built-in or standard type. A subclass may do better."""

    def decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [self.decode(item) for item in encoded]
        if not isinstance(encoded, dict):
            return encoded
        if TAG not in encoded:
            return {key: self.decode(value) for key, value in encoded.items()}
        try:
            return self._tagged(encoded[TAG], encoded)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
            # A mask in the middle of a date, or a tag from a later release.
            kind = str(encoded.get("type", encoded[TAG]))
            return self.lost(Lost(kind, "unreadable", str(encoded.get("text", ""))))

    def instance(self, tagged: Json) -> Any:
        args = tagged.get("args", [tagged["value"]] if "value" in tagged else [])
        return Instance(tagged["type"], self.decode(list(args)), dict(self.decode(tagged.get("fields", {}))))

    def lost(self, lost: Lost) -> Any:
        return lost

    def factory(self, name: str) -> Callable[[], Any] | None:
        return FACTORIES.get(name)

    def _tagged(self, tag: str, tagged: Json) -> Any:
        if tag in _INSTANCE_TAGS:
            return self.instance(tagged)
        if tag in _FROM_ITEMS:
            return _FROM_ITEMS[tag](self._decode_as(list, tagged["items"]))
        if tag in _FROM_MAPPING:
            return _FROM_MAPPING[tag](self._decode_as(dict, tagged["value"]))
        if tag == "deque":
            return deque(self._decode_as(list, tagged["items"]), tagged["maxlen"])
        if tag == "defaultdict":
            factory = self.factory(tagged["factory"]) if tagged["factory"] else None
            return defaultdict(factory, self.decode(tagged["value"]))
        if tag == "lost":
            return self.lost(Lost(tagged["type"], tagged["reason"]))
        return _FROM_TEXT[tag](tagged)

    def _decode_as(self, kind: type, encoded: Any) -> Any:
        """Anything else could be a range, which is short to write and endless to go through."""
        decoded = self.decode(encoded)
        if not isinstance(decoded, kind):
            raise TypeError
        return decoded


decode_value = Decoder().decode


def _bytes(tagged: Json) -> bytes:
    spelled = str(tagged["text"] if "text" in tagged else tagged["base64"])
    is_text = "text" in tagged or MASK.fullmatch(spelled)
    return spelled.encode() if is_text else base64.b64decode(spelled, validate=True)


def _moment(tagged: Json) -> dt.datetime | dt.time:
    kind = dt.datetime if tagged[TAG] == "datetime" else dt.time
    moment = kind.fromisoformat(tagged["text"]).replace(fold=tagged["fold"])
    if "name" in tagged:
        return moment.replace(tzinfo=dt.timezone(moment.utcoffset() or dt.timedelta(), tagged["name"]))
    try:
        return moment.replace(tzinfo=ZoneInfo(tagged["zone"])) if tagged["zone"] else moment
    except (LookupError, OSError):
        return moment  # This machine lacks the zone; the offset still gives the same instant.


def _path(tagged: Json) -> pathlib.PurePath:
    if tagged["type"] == type(pathlib.Path()).__name__:
        return pathlib.Path(tagged["text"])
    return (pathlib.PureWindowsPath if "Windows" in tagged["type"] else pathlib.PurePosixPath)(tagged["text"])


_FROM_ITEMS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (tuple, set, frozenset, dict)},
    "complex": lambda items: complex(*items),
    "range": lambda items: range(*items),
    "timedelta": lambda items: dt.timedelta(*items),
}
_FROM_MAPPING: dict[str, Callable[[Any], Any]] = {
    "OrderedDict": OrderedDict,
    "Counter": Counter,
    "namespace": lambda mapping: SimpleNamespace(**mapping),
}
_FROM_TEXT: dict[str, Callable[[Json], Any]] = {
    "json": lambda tagged: jsonio.loads(tagged["text"].encode()),
    "str": lambda tagged: "".join(tagged["parts"]),
    "int": lambda tagged: int(tagged["text"], 16),
    "float": lambda tagged: float(tagged["text"]),
    "bytes": _bytes,
    "bytearray": lambda tagged: bytearray(_bytes(tagged)),
    "datetime": _moment,
    "time": _moment,
    "date": lambda tagged: dt.date.fromisoformat(tagged["text"]),
    "decimal": lambda tagged: Decimal(tagged["text"]),
    "fraction": lambda tagged: Fraction(*map(int, tagged["text"].split("/"))),
    "uuid": lambda tagged: tagged["text"] if MASK.fullmatch(tagged["text"]) else UUID(tagged["text"]),
    "path": _path,
}
