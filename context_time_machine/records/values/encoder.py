"""Python values to JSON, keeping their types. What cannot be kept is marked, never raised.

A value that JSON cannot hold becomes `{"$": kind, ...}`. A dict that has the key "$" itself is
stored as pairs, so data can never be mistaken for a tag.
"""

import base64
import dataclasses
import datetime as dt
import json
import math
import re
import sys
import traceback
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.payloads import LONG
from context_time_machine.records.masking.credential_fields import is_credential_field
from context_time_machine.records.masking.redaction import TAG, Redactor, mask_encoded
from context_time_machine.records.values.codecs import codec_for
from context_time_machine.records.values.own_objects import attributes_of, is_agents_own

MAX_DEPTH = 100
MAX_ITEMS = 1_000_000

# Plain objects tend to reach everything else in a program, and to be clients that hold a token.
_MAX_OBJECT_DEPTH = 3
_CLIENT_FIELDS = {"token", "_token", "secret", "_secret"}
# JSON would read two halves side by side as one character.
_BETWEEN_HALVES = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")
# Named, not imported: a value of one of these types means that its module is loaded.
_AS_TEXT = {"decimal:Decimal": "decimal", "uuid:UUID": "uuid", "fractions:Fraction": "fraction"}
_BUILT_IN_FIELDS = {
    OSError: ("filename", "filename2"),
    ImportError: ("name", "path"),
    NameError: ("name",),
    AttributeError: ("name",),
}
_COLLECTIONS: dict[type, str] = {tuple: "tuple", set: "set", frozenset: "frozenset"}
_SUBCLASSABLE: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    dict: lambda value: dict(dict.items(value)),
    list: list.copy,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    set: set,
    frozenset: frozenset,
}


def encode_value(value: Any, redactor: Redactor) -> Any:
    """The user's patterns are applied here. The writer masks the rest."""
    kind = type(value)
    if not redactor.patterns and (value.isascii() if kind is str else kind is int and abs(value) < 2**63):
        return value
    encoder = _Encoder(redactor)
    encoded = encoder.encode(value)
    if redactor.patterns:
        return mask_encoded(encoded, redactor)
    # Agents mostly send such a result back as json.dumps(result). Holding it as that same text
    # lets the two share one payload.
    if not encoder.tagged and isinstance(encoded, dict | list) and len(text := json.dumps(encoded)) >= LONG:
        return {TAG: "json", "text": text}
    return encoded


def is_kept_whole(value: Any) -> bool:
    encoder = _Encoder(Redactor(b""))
    encoder.encode(value)
    return not encoder.has_lost


def encode_arguments(arguments: Json, redactor: Redactor) -> Json:
    return {
        name: encode_value(_screened(name, value, redactor), redactor) for name, value in arguments.items()
    }


def encode_error(error: BaseException, redactor: Redactor) -> Json:
    """An exception as text to show, and as a value from which it can be rebuilt."""
    value = encode_value(error, redactor)
    return masked_error(error, redactor) | {"value": value}


def masked_error(error: BaseException, redactor: Redactor) -> Json:
    return {name: redactor.mask(text) for name, text in describe_error(error).items()}


def _screened(name: Any, value: Any, redactor: Redactor) -> Any:
    is_credential = type(value) is str and type(name) is str and is_credential_field(name[-40:])
    return redactor.mask_credential(value) if is_credential else value


def describe_error(error: BaseException, *, with_traceback: bool = True) -> Json:
    described = {"type": type_name(type(error)), "message": _message(error)}
    if with_traceback:
        described["traceback"] = "".join(traceback.format_tb(error.__traceback__, limit=-20))
    return described


def type_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _message(error: BaseException) -> str:
    try:
        return str.__str__(str(error))
    except Exception as failure:
        return f"<str() raised {type(failure).__name__}>"


class _Encoder:
    def __init__(self, redactor: Redactor) -> None:
        self.tagged = self.has_lost = False
        self._redactor = redactor
        self._ancestors: set[int] = set()
        self._budget = MAX_ITEMS
        self._open_objects = 0
        # The value is held so that its id cannot be reused.
        self._walked: dict[tuple[int, int], tuple[Any, Any, int]] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        self._budget -= 1
        if kind is str:
            if value.isascii() or len(parts := _BETWEEN_HALVES.split(value)) == 1:
                return value
            return self._tag("str", parts=parts)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**63 else self._tag("int", text=hex(value))
        if kind is float:
            return value if math.isfinite(value) else self._tag("float", text=repr(value))
        if id(value) in self._ancestors:
            return self._lost(value, "cycle")
        if len(self._ancestors) >= MAX_DEPTH:
            return self._lost(value, "too deep")
        # Shared parts are walked once, or a few dozen lists could stand for billions of items.
        place = (id(value), len(self._ancestors))
        if place not in self._walked:
            budget = self._budget
            encoded = self._walk(value, kind)
            self._walked[place] = (value, encoded, budget - self._budget)
            return encoded
        _, encoded, cost = self._walked[place]
        self._require_budget(cost)
        self._budget -= cost
        return encoded

    def _walk(self, value: Any, kind: type) -> Any:
        self._ancestors.add(id(value))
        try:
            return self._builtin(value, kind)
        except _TooLarge:
            if len(self._ancestors) > 1:
                raise
            return self._lost(value, "too large")
        except Exception as error:
            return self._lost(value, f"reading it raised {type(error).__name__}")
        finally:
            self._ancestors.discard(id(value))

    def _builtin(self, value: Any, kind: type) -> Any:
        if kind is list:
            return self._items(value)
        if kind is dict:
            return self._mapping(value)
        if kind in _COLLECTIONS:
            items = self._items(value)
            # Set order changes with the hash seed.
            return self._tag(_COLLECTIONS[kind], items=items if kind is tuple else sorted(items, key=repr))
        if kind in (bytes, bytearray):
            try:
                return self._tag(kind.__name__, text=value.decode())
            except UnicodeDecodeError:
                masked = self._redactor.mask_bytes(bytes(value))
                return self._tag(kind.__name__, base64=base64.b64encode(masked).decode())
        if kind is complex:
            return self._tag("complex", items=self._items((value.real, value.imag)))
        if kind is range:
            return self._tag("range", items=self._items((value.start, value.stop, value.step)))
        return self._standard(value, kind)

    def _standard(self, value: Any, kind: type) -> Json:
        if kind in (dt.datetime, dt.time):
            zone = getattr(value.tzinfo, "key", None)
            is_named = type(value.tzinfo) is dt.timezone and not value.tzname().startswith("UTC")
            name = {"name": value.tzname()} if is_named else {}
            return self._tag(kind.__name__, text=value.isoformat(), zone=zone, fold=value.fold, **name)
        if kind is dt.date:
            return self._tag("date", text=value.isoformat())
        if kind is dt.timedelta:
            return self._tag("timedelta", items=[value.days, value.seconds, value.microseconds])
        if kind is deque:
            return self._tag("deque", items=self._items(value), maxlen=value.maxlen)
        if kind in (OrderedDict, Counter):
            return self._tag(kind.__name__, value=self._mapping(value))
        if kind is defaultdict:
            factory = value.default_factory
            named = factory and f"{factory.__module__}:{getattr(factory, '__qualname__', '?')}"
            return self._tag("defaultdict", value=self._mapping(value), factory=named)
        if kind is SimpleNamespace:
            return self._tag("namespace", value=self._mapping(vars(value)))
        if issubclass(kind, PurePath):
            return self._tag("path", type=kind.__name__, text=str(value))
        if tag := _AS_TEXT.get(type_name(kind)):
            return self._tag(tag, text=str(value))
        return self._instance(value, kind)

    def _instance(self, value: Any, kind: Any) -> Json:
        name = type_name(kind)
        if codec := codec_for(kind):
            return self._tag("codec", type=type_name(codec.kind), value=self.encode(codec.encode(value)))
        if issubclass(kind, Enum):
            return self._tag("enum", type=name, name=value.name, value=self.encode(value.value))
        if issubclass(kind, BaseException):
            bases = [type_name(base) for base in kind.__mro__[1:-1]]
            fields = attributes_of(value) | _built_in_fields(value)
            cause = {} if value.__cause__ is None else {"cause": self.encode(value.__cause__)}
            return self._object("exception", name, fields, args=self._items(value.args), bases=bases, **cause)
        if _is_a(kind, "pydantic.main", "BaseModel") or _is_a(kind, "pydantic.v1.main", "BaseModel"):
            return self._pydantic(value, name)
        if dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
            # What __post_init__ has worked out.
            rest = {
                field: attribute for field, attribute in attributes_of(value).items() if field not in names
            }
            extra = {"extra": self._attributes(rest)} if rest else {}
            return self._object("dataclass", name, {field: getattr(value, field) for field in names}, **extra)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return self._object("namedtuple", name, dict(zip(kind._fields, value, strict=True)))
        if _is_a(kind, "numpy", "ndarray") or _is_a(kind, "numpy", "generic"):
            self._require_budget(value.size)
            content = self.encode(value.tolist())
            return self._tag("numpy", type=name, dtype=str(value.dtype), shape=[*value.shape], value=content)
        for base, plain in _SUBCLASSABLE.items():
            if issubclass(kind, base):
                # A struct such as os.stat_result has more fields than its tuple shows.
                is_struct = base is tuple and hasattr(kind, "n_sequence_fields")
                fields = value.__reduce__()[1][1] if is_struct else getattr(value, "__dict__", {})
                return self._object("subclass", name, fields, value=self.encode(plain(value)))
        if name.startswith(("pydantic.networks:", "pydantic_core._pydantic_core:Url")):
            return self._object("subclass", name, {}, value=str(value))
        # Not even its repr() is taken: that can wait for a lock, or run a query.
        if not is_agents_own(kind) or self._open_objects >= _MAX_OBJECT_DEPTH:
            return self._lost(value, "unsupported type")
        return self._tag("object", type=name, fields=self._attributes(attributes_of(value)))

    def _attributes(self, fields: dict[str, Any]) -> Json:
        for field in fields.keys() & _CLIENT_FIELDS:
            fields[field] = _screened("api_key", fields[field], self._redactor)
        self._open_objects += 1
        try:
            return self._mapping(fields)
        finally:
            self._open_objects -= 1

    def _pydantic(self, model: Any, name: str) -> Json:
        """Attributes, not `model_dump()`, which flattens nested types and runs the user's serialisers."""
        is_v2 = hasattr(type(model), "__pydantic_validator__")
        extra = (model.__pydantic_extra__ or {}) if is_v2 else {}
        private = (model.__pydantic_private__ or {}) if is_v2 else {}
        explicit = sorted(model.__pydantic_fields_set__ if is_v2 else model.__fields_set__)
        return self._object(
            "pydantic", name, vars(model) | extra, fields_set=explicit, private=self._mapping(private)
        )

    def _object(self, tag: str, name: str, fields: Mapping[Any, Any], **more: Any) -> Json:
        return self._tag(tag, type=name, fields=self._mapping(fields), **more)

    def _items(self, items: Iterable[Any]) -> list[Any]:
        # Copied first, since another thread may be changing it.
        copied = list(items)
        self._require_budget(len(copied))
        return [self.encode(item) for item in copied]

    def _mapping(self, mapping: Mapping[Any, Any]) -> Json:
        pairs = [(key, _screened(key, value, self._redactor)) for key, value in list(mapping.items())]
        self._require_budget(len(pairs))
        if all(type(key) is str and key != TAG and (key.isascii() or key.isprintable()) for key, _ in pairs):
            return {key: self.encode(value) for key, value in pairs}
        return self._tag("dict", items=[[self.encode(key), self.encode(value)] for key, value in pairs])

    def _require_budget(self, items: int) -> None:
        if items > self._budget:
            raise _TooLarge

    def _lost(self, value: Any, reason: str) -> Json:
        self.has_lost = True
        return self._tag("lost", type=type_name(type(value)), reason=reason)

    def _tag(self, tag: str, /, **fields: Any) -> Json:
        self.tagged = True
        return {TAG: tag, **fields}


class _TooLarge(Exception):
    pass


def _is_a(kind: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(kind, base)


def _built_in_fields(error: BaseException) -> Json:
    """What some built-in exceptions keep outside both `args` and `__dict__`."""
    names = [name for kind, fields in _BUILT_IN_FIELDS.items() if isinstance(error, kind) for name in fields]
    return {name: getattr(error, name) for name in names if getattr(error, name) is not None}
