"""Rebuild a tool's values and exceptions as their own types, without their `__init__` or validators."""

import builtins
import dataclasses
import sys
from collections.abc import Callable
from enum import Enum
from typing import Any, NoReturn

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.tools import Printed
from context_time_machine.records.masking.redaction import TAG
from context_time_machine.records.values.codecs import known_codecs
from context_time_machine.records.values.decoder import Decoder, Lost, short_type
from context_time_machine.records.values.own_objects import is_agents_own
from context_time_machine.replay.player.tools.classes import ClassFinder

_RUN_IT = 'or let it run with @tm.tool(rerun="live")'
_BASES = (str, int, float, bytes, dict, list, tuple, set, frozenset)


class Unfaithful(Exception):
    """The message says why a value cannot be rebuilt, and then the fix."""


class ValueBuilder(Decoder):
    def __init__(self, tool: Callable[..., Any], on_use: Callable[[Unfaithful], BaseException]) -> None:
        """`on_use` gives the exception to raise when the agent touches an attribute that was not kept."""
        self._classes = ClassFinder(tool)
        self._on_use = on_use
        self.has_left_out = False

    def lost(self, lost: Lost) -> NoReturn:
        name = short_type(lost.type)
        if lost.reason == "unreadable":
            raise Unfaithful(f"its {name} is masked or damaged in the record; record again, {_RUN_IT}")
        raise Unfaithful(
            f"the record could not keep its {name} ({lost.reason}); "
            f"call tm.register_codec for that type and record again, {_RUN_IT}"
        )

    def factory(self, name: str) -> Callable[[], Any]:
        factory: Callable[[], Any] = super().factory(name) or self._find(name)
        return factory

    def instance(self, tagged: Json) -> Any:
        tag, name = tagged[TAG], tagged["type"]
        kind = self._find(name)
        try:
            return getattr(self, f"_{tag}")(kind, tagged)
        except Unfaithful:
            raise
        except Exception as error:
            raise Unfaithful(
                f"its {short_type(name)} is no longer what was recorded, or cannot be made without its own "
                f"code ({error}); record again after any tm.register_codec for it, {_RUN_IT}"
            ) from None

    def _find(self, name: str) -> Any:
        kind = self._classes.find(name)
        if kind is None:
            raise Unfaithful(
                f"{name.replace(':', '.')} is not loaded; if it was renamed, record again or keep the old "
                f"name as an alias; if the tool imports or defines it, do that outside the tool, {_RUN_IT}"
            )
        return kind

    def _codec(self, kind: Any, tagged: Json) -> Any:
        codec = next((codec for codec in known_codecs() if codec.kind is kind), None)
        if codec is None:
            raise Unfaithful(f"no codec is registered for {kind.__name__}; call tm.register_codec for it")
        return codec.decode(self.decode(tagged["value"]))

    def _enum(self, kind: Any, tagged: Json) -> Any:
        _require(issubclass(kind, Enum), "it is not an enum")
        members = kind.__members__
        return members[tagged["name"]] if tagged["name"] in members else kind(self.decode(tagged["value"]))

    def _namedtuple(self, kind: Any, tagged: Json) -> Any:
        fields = self.decode(tagged["fields"])
        _check_fields(fields, dict.fromkeys(kind._fields, True))
        return tuple.__new__(kind, [fields[name] for name in kind._fields])

    def _dataclass(self, kind: Any, tagged: Json) -> Any:
        if kind is Printed:
            return self._printed(tagged["fields"])
        fields = self.decode(tagged["fields"])
        declared = dataclasses.fields(kind)
        for field in declared:
            if field.name not in fields and field.default_factory is not dataclasses.MISSING:
                fields[field.name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                fields.setdefault(field.name, field.default)
        _check_fields(fields, {field.name: field.init for field in declared})
        return _filled(object.__new__(kind), self._attributes(tagged.get("extra", {})) | fields)

    def _printed(self, fields: Json) -> Printed:
        text = self.decode(fields["text"])
        try:
            return Printed(self.decode(fields["value"]), text)
        except Unfaithful:
            return Printed(text, text)

    def _pydantic(self, kind: Any, tagged: Json) -> Any:
        fields, explicit = self.decode(tagged["fields"]), set(tagged["fields_set"])
        if not hasattr(kind, "__pydantic_validator__"):
            return kind.construct(explicit, **fields)
        declared = kind.model_fields
        undeclared = {name: fields.pop(name) for name in list(fields) if name not in declared}
        allows_extra = kind.model_config.get("extra") == "allow"
        # A cached property keeps its value among the fields.
        unknown = {} if allows_extra else {name: 0 for name in undeclared if not hasattr(kind, name)}
        _check_fields(fields | unknown, {name: field.is_required() for name, field in declared.items()})
        for name in declared.keys() - fields.keys():
            fields[name] = declared[name].get_default(call_default_factory=True)
        state = {
            "__dict__": fields if allows_extra else fields | undeclared,
            "__pydantic_fields_set__": explicit,
            "__pydantic_extra__": undeclared if allows_extra else None,
            "__pydantic_private__": self._attributes(tagged["private"])
            if kind.__private_attributes__
            else None,
        }
        model = object.__new__(kind)
        model.__setstate__(state)
        return model

    def _numpy(self, kind: Any, tagged: Json) -> Any:
        numpy = sys.modules["numpy"]
        array = numpy.array(self.decode(tagged["value"]), dtype=tagged["dtype"]).reshape(tagged["shape"])
        return array[()] if issubclass(kind, numpy.generic) else array.view(kind)

    def _subclass(self, kind: Any, tagged: Json) -> Any:
        value = self.decode(tagged["value"])
        base: Any = next((base for base in _BASES if issubclass(kind, base)), None)
        if base is None:
            _require(kind.__module__.startswith("pydantic"), "it has another base class")
            return kind(value)
        if base is tuple and hasattr(kind, "n_sequence_fields"):
            return kind(value, self.decode(tagged["fields"]))
        if base is dict:
            # Not dict's own methods, which would leave an OrderedDict's order empty.
            made = kind.__new__(kind)
            setter = next(base for base in kind.__mro__ if base.__module__ in ("builtins", "collections"))
            for key, item in value.items():
                setter.__setitem__(made, key, item)
        else:
            made = base.__new__(kind, value)
            if base in (list, set):
                base.__init__(made, value)
        return _filled(made, self._attributes(tagged["fields"]))

    def _object(self, kind: Any, tagged: Json) -> Any:
        _require(is_agents_own(kind), "it is a library's class now")
        return _filled(object.__new__(kind), self._attributes(tagged["fields"]))

    def _exception(self, kind: Any, tagged: Json) -> BaseException:
        _require(issubclass(kind, BaseException), "it is not an exception")
        args = [self._attribute(argument) for argument in tagged["args"]]
        built_in: Any = next(base for base in kind.__mro__ if vars(builtins).get(base.__name__) is base)
        error: BaseException = built_in.__new__(kind, *args)
        built_in.__init__(error, *args)
        _filled(error, self._attributes(tagged["fields"]))
        cause = self._attribute(tagged.get("cause"))
        error.__cause__ = cause if issubclass(type(cause), BaseException) else None
        return error

    def _attributes(self, fields: Json) -> Json:
        if TAG in fields:
            return dict(self.decode(fields))
        return {name: self._attribute(value) for name, value in fields.items()}

    def _attribute(self, encoded: Any) -> Any:
        """An object often holds a client or a lock that the agent never looks at."""
        try:
            return self.decode(encoded)
        except Unfaithful as reason:
            self.has_left_out = True
            return _unkept(reason, self._on_use)


def _unkept(reason: Unfaithful, on_use: Callable[[Unfaithful], BaseException]) -> Any:
    def use(*args: Any, **kwargs: Any) -> NoReturn:
        raise on_use(reason)

    def attribute(self: Any, name: str) -> NoReturn:
        # Libraries probe any value for special methods.
        raise AttributeError(name) if name.startswith("_") else on_use(reason)

    uses = ("call", "bool", "eq", "iter", "len", "getitem", "contains", "enter", "exit", "int", "float")
    methods: dict[str, Any] = {f"__{name}__": use for name in uses}
    methods |= {"__getattr__": attribute, "__repr__": lambda self: "<not kept in the record>"}
    return type("NotKept", (), methods)()


def _filled(made: Any, attributes: Json) -> Any:
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    return made


def _check_fields(recorded: Json, is_required: dict[str, bool]) -> None:
    for name in recorded:
        _require(name in is_required, f"it has lost the field {name!r}")
    for name, required in is_required.items():
        _require(name in recorded or not required, f"it has gained the field {name!r}")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
