"""Read wire data without trusting its shape: compatible servers send null, or anything, anywhere."""

import json
from typing import Any

from context_time_machine.common.jsonio import Json


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def dicts(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Any) -> str:
    """A string as it is, nothing for None, and JSON for the rest."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def as_count(value: Any) -> int:
    return int(value) if isinstance(value, (int, float)) and 0 <= value < 2**53 else 0


def without(item: Json, *names: str) -> Json:
    return {name: value for name, value in item.items() if name not in names}


def field_at(holder: Json, path: str) -> Any:
    """A dot in `path` goes into an object."""
    name, _, rest = path.partition(".")
    return field_at(as_dict(holder.get(name)), rest) if rest else holder.get(name)


def with_field(holder: Json, path: str, value: Any) -> Json:
    """A copy. None removes the field, and any object that this leaves empty."""
    name, _, rest = path.partition(".")
    if rest:
        value = with_field(as_dict(holder.get(name)), rest, value) or None
    return without(holder, name) if value is None else holder | {name: value}
