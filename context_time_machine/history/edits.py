"""The edits that a person asks for. A position is the one that `show` prints, whatever else is edited."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json

_SYSTEM_PATHS = ("context.system_prompt", "context.system", "system_prompt", "system", "instructions")
# Every field that an edit can have, in the order that records store them, with its type and its description.
_FIELDS: dict[str, tuple[type | None, str]] = {
    "position": (int, "a message's position"),
    "text": (str, "a text"),
    "role": (str, "a role"),
    "step": (int, "a step"),
    "call_id": (str, "a tool call's id"),
    "path": (str, "a path"),
    "value": (None, "a value"),
}


@dataclass(frozen=True)
class Edit:
    """A subclass lists its fields in the order that they are typed. `Editor` checks it against the step."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            wanted, description = _FIELDS[name]
            if wanted and (not isinstance(value, wanted) or isinstance(value, bool)):
                raise BadInput(f"{self.kind} needs {description}, not {value!r}")

    def to_dict(self) -> Json:
        fields = vars(self)
        return {"kind": self.kind} | {name: fields[name] for name in _FIELDS if fields.get(name) is not None}


@dataclass(frozen=True)
class SetSystem(Edit):
    """An empty text removes the prompt."""

    kind = "system"
    text: str


@dataclass(frozen=True)
class SetModel(Edit):
    kind = "model"
    text: str


@dataclass(frozen=True)
class SetParameter(Edit):
    """None removes what is at the path."""

    kind = "set"
    path: str
    value: Any


@dataclass(frozen=True)
class ReplaceText(Edit):
    kind = "edit"
    position: int
    text: str


@dataclass(frozen=True)
class DropMessage(Edit):
    kind = "drop"
    position: int


@dataclass(frozen=True)
class InsertMessage(Edit):
    kind = "insert"
    position: int
    role: str
    text: str


@dataclass(frozen=True)
class AppendMessage(Edit):
    """Stored as an insertion with no position."""

    kind = "insert"
    role: str
    text: str


@dataclass(frozen=True)
class RestoreMessage(Edit):
    kind = "restore"
    step: int
    position: int


@dataclass(frozen=True)
class ReplaceResult(Edit):
    kind = "tool_result"
    call_id: str
    text: str


@dataclass(frozen=True)
class SpliceExchange(Edit):
    """Only experiments splice. `value` is a tool exchange from another record, as its wire items."""

    kind = "splice"
    position: int
    value: list[Any]


# Those that a person can ask for by name.
_BY_KIND: dict[str, type[Edit]] = {
    variant.kind: variant
    for variant in (
        SetSystem,
        SetModel,
        SetParameter,
        ReplaceText,
        DropMessage,
        InsertMessage,
        RestoreMessage,
        ReplaceResult,
    )
}


def parse_edit(fields: Mapping[str, Any]) -> Edit:
    """From a client's `kind` and fields. For `set`, `text` is the value as JSON."""
    kind = str(fields.get("kind"))
    if kind not in _BY_KIND:
        raise BadInput(f"unknown edit {kind!r}; choose one of {', '.join(_BY_KIND)}")
    names = ("path", "text") if kind == SetParameter.kind else _BY_KIND[kind].__match_args__
    if missing := [name for name in names if fields.get(name) is None]:
        raise BadInput(f"the edit {kind!r} needs a {missing[0]}")
    given = {name: fields[name] for name in names}
    return parse_setting(**given) if kind == SetParameter.kind else _BY_KIND[kind](**given)


def describe(stored: Json) -> str:
    """An edit from `to_dict` or a record's metadata, spelled as in the shell."""
    name, words = _spelled(stored, " ")
    text = [json.dumps(stored["text"], ensure_ascii=False)] if "text" in stored else []
    return " ".join([name, *words, *text])


def flags_for(edits: Iterable[Edit]) -> list[str] | None:
    """None if `timemachine fork` has no flag for one of them."""
    flags: list[str] = []
    for edit in edits:
        if type(edit) not in _BY_KIND.values():
            return None
        stored = edit.to_dict()
        name, words = _spelled(stored, "=")
        flags += [f"--{name}", *words, *([stored["text"]] if "text" in stored else [])]
    return flags


def _spelled(stored: Json, equals: str) -> tuple[str, list[str]]:
    """The command's name, and its arguments before any text."""
    kind, position = str(stored.get("kind")), stored.get("position")
    if kind == SetParameter.kind:
        return kind, [f"{stored.get('path')}{equals}{json.dumps(stored.get('value'))}"]
    if kind == RestoreMessage.kind:
        return kind, [f"{stored.get('step')}:{position}"]
    name = "append" if kind == InsertMessage.kind and position is None else kind.replace("_", "-")
    return name, [str(stored[field]) for field in ("position", "role", "call_id") if field in stored]


def setting(path: str, value: Any) -> Edit:
    """The system prompt and the model have edits of their own, which know each family's place for them."""
    name = path.removeprefix("$.")
    if name in _SYSTEM_PATHS or name.removeprefix("context.") == "model":
        if not isinstance(value, str):
            raise BadInput(f"{path} takes a string, not {value!r}")
        return SetSystem(value) if name in _SYSTEM_PATHS else SetModel(value)
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"the value for {path} is not JSON: {error}") from None
    return SetParameter(name.removeprefix("context."), value)


def parse_setting(path: str, text: str) -> Edit:
    try:
        return setting(path, json.loads(text))
    except (ValueError, RecursionError):
        edit = setting(path, text)
    if isinstance(edit, SetParameter):
        raise BadInput(
            f"the value for {path} is not JSON: {text!r}; a string needs its quotes, as in '\"high\"'"
        )
    return edit


def restoration(source: str | tuple[int, int]) -> Edit:
    spelled = source if isinstance(source, str) else ":".join(map(str, source))
    if not (match := re.fullmatch(r"(\d{1,9}):(\d{1,9})", spelled)):
        raise BadInput(f"{source!r} does not name a message to restore; write STEP:I, as in 3:1")
    return RestoreMessage(int(match[1]), int(match[2]))


def collect(
    *,
    system: str | None = None,
    model: str | None = None,
    set: Mapping[str, Any] | None = None,
    edit: Mapping[int, str] | None = None,
    drop: Iterable[int] | int = (),
    insert: Iterable[tuple[int, str, str]] = (),
    restore: Iterable[str | tuple[int, int]] | str = (),
    tool_result: Mapping[str, str] | None = None,
) -> list[Edit]:
    """The keyword arguments of `tm.fork`, as a list."""
    try:
        return [
            *([SetSystem(system)] if system is not None else []),
            *([SetModel(model)] if model is not None else []),
            *(setting(path, value) for path, value in dict(set or {}).items()),
            *(ReplaceText(position, text) for position, text in dict(edit or {}).items()),
            *map(DropMessage, [drop] if isinstance(drop, int) else drop),
            *map(restoration, [restore] if isinstance(restore, str) else restore),
            *(InsertMessage(position, role, text) for position, role, text in insert),
            *(ReplaceResult(call_id, text) for call_id, text in dict(tool_result or {}).items()),
        ]
    except BadInput:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise BadInput(
            f"an edit has the wrong shape ({error}); they are set={{path: value}}, edit={{I: text}}, "
            'drop=[I], insert=[(I, role, text)], restore=["STEP:I"] and tool_result={id: text}'
        ) from None
