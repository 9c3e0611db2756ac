"""Results as plain data."""

from typing import Any

from context_time_machine.common.jsonio import Json

_SIMPLE = frozenset({str, int, float, bool, type(None)})


def as_plain(result: Any) -> Json:
    """What `dataclasses.asdict` gives, without the deep copy of each number that makes it slow."""
    return {
        name: each if type(each := getattr(result, name)) in _SIMPLE else _plain(each)
        for name in result.__dataclass_fields__
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return as_plain(value) if hasattr(value, "__dataclass_fields__") else value
