"""Paths into JSON, as in `$.messages[0].content`."""

import json
import re

from context_time_machine.errors import BadInput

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
