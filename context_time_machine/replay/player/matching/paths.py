"""Paths into JSON, as in `$.messages[0].content`."""

import json
import re
from typing import Any

from context_time_machine.common.errors import BadInput

Path = tuple[str | int, ...]

ANY, ANY_DEPTH = "*", ".."

_STEP = re.compile(r"""\[(-?\d+)\]|\[(\*)\]|\["([^"]*)"\]|\['([^']*)'\]|(\.\.)(?=[^.])|\.?([^.\[\]\s]+)""")


def parse_path(text: str) -> Path:
    rest = text[1:] if text.startswith(("$.", "$[")) else text
    steps: list[str | int] = []
    position = 0
    while match := _STEP.match(rest, position):
        position, step = match.end(), match[match.lastindex or 0]
        is_index = match.lastindex in (1, 6) and re.fullmatch(r"-?\d+", step)
        steps.append(int(step) if is_index else step)
    if not steps or position < len(rest):
        raise BadInput(f"{text!r} is not a JSON path; write one such as $.messages[0].content")
    return tuple(steps)


def spell_path(path: Path) -> str:
    def spell(step: str | int) -> str:
        return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{json.dumps(step)}]"

    return "$" + "".join(map(spell, path))


def with_value(holder: Any, path: Path, value: Any, above: Path = ()) -> Any:
    """A copy with `value` at `path`. None removes what is there."""
    if not path:
        return value
    step, is_removal = path[0], value is None and len(path) == 1
    if isinstance(holder, list) and isinstance(step, int) and -len(holder) <= step < len(holder):
        index = step % len(holder)
        new = [] if is_removal else [with_value(holder[index], path[1:], value, (*above, step))]
        return [*holder[:index], *new, *holder[index + 1 :]]
    if isinstance(holder, dict) or (holder is None and isinstance(step, str)):
        fields = dict(holder or {})
        fields[str(step)] = with_value(fields.get(str(step)), path[1:], value, (*above, step))
        return {name: field for name, field in fields.items() if not (is_removal and name == str(step))}
    raise BadInput(
        f"cannot set {spell_path((*above, *path))}: the request has no {spell_path((*above, step))}"
    )
