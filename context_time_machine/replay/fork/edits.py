"""The edits that a person asks for. A position is the one that `show` prints, whatever else is edited."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json

# Only experiments splice: `value` is then a tool exchange from another record, as its wire items.
Kind = Literal["system", "model", "set", "edit", "drop", "insert", "restore", "tool_result", "splice"]

_SYSTEM_PATHS = ("context.system_prompt", "context.system", "system_prompt", "system", "instructions")


@dataclass(frozen=True, slots=True)
class Edit:
    kind: Kind
    # None inserts at the end.
    position: int | None = None
    text: str | None = None
    role: str | None = None
    step: int | None = None
    call_id: str | None = None
    path: str | None = None
    value: Any = None

    def to_dict(self) -> Json:
        fields = {name: getattr(self, name) for name in self.__match_args__}
        return {name: value for name, value in fields.items() if value is not None}


def describe(edit: Json) -> str:
    """An edit from a record's metadata, spelled as in the shell."""
    kind, position = str(edit.get("kind")), edit.get("position")
    special: dict[str, list[Any]] = {
        "set": [edit.get("path"), json.dumps(edit.get("value"))],
        "restore": [f"{edit.get('step')}:{position}"],
    }
    words = special.get(kind, [position, edit.get("role"), edit.get("call_id")])
    text = [json.dumps(edit["text"], ensure_ascii=False)] if "text" in edit else []
    name = "append" if kind == "insert" and position is None else kind.replace("_", "-")
    return " ".join(str(word) for word in [name, *words, *text] if word is not None)


def setting(path: str, value: Any) -> Edit:
    """The system prompt and the model have edits of their own, which know each family's place for them."""
    name = path.removeprefix("$.")
    if name in _SYSTEM_PATHS or name.removeprefix("context.") == "model":
        if not isinstance(value, str):
            raise BadInput(f"{path} takes a string, not {value!r}")
        return Edit("system" if name in _SYSTEM_PATHS else "model", text=value)
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"the value for {path} is not JSON: {error}") from None
    return Edit("set", path=name.removeprefix("context."), value=value)


def parse_setting(path: str, text: str) -> Edit:
    try:
        return setting(path, json.loads(text))
    except (ValueError, RecursionError):
        edit = setting(path, text)
    if edit.kind == "set":
        raise BadInput(
            f"the value for {path} is not JSON: {text!r}; a string needs its quotes, as in '\"high\"'"
        )
    return edit


def restoration(source: str | tuple[int, int]) -> Edit:
    spelled = source if isinstance(source, str) else ":".join(map(str, source))
    if not (match := re.fullmatch(r"(\d{1,9}):(\d{1,9})", spelled)):
        raise BadInput(f"{source!r} does not name a message to restore; write STEP:I, as in 3:1")
    return Edit("restore", int(match[2]), step=int(match[1]))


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
        edits = [
            *([Edit("system", text=system)] if system is not None else []),
            *([Edit("model", text=model)] if model is not None else []),
            *(setting(path, value) for path, value in dict(set or {}).items()),
            *(Edit("edit", position, text) for position, text in dict(edit or {}).items()),
            *(Edit("drop", position) for position in ([drop] if isinstance(drop, int) else drop)),
            *map(restoration, [restore] if isinstance(restore, str) else restore),
            *(Edit("insert", position, text, role) for position, role, text in insert),
            *(Edit("tool_result", text=text, call_id=id) for id, text in dict(tool_result or {}).items()),
        ]
    except BadInput:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise BadInput(
            f"an edit has the wrong shape ({error}); they are set={{path: value}}, edit={{I: text}}, "
            'drop=[I], insert=[(I, role, text)], restore=["STEP:I"] and tool_result={id: text}'
        ) from None
    for each in edits:
        if each.kind in ("edit", "drop", "insert") and type(each.position) is not int:
            raise BadInput(f"{each.kind} needs a message's position, not {each.position!r}")
        if each.kind not in ("set", "drop", "restore") and not isinstance(each.text, str):
            raise BadInput(f"{each.kind} needs a text, not {each.text!r}")
    return edits
