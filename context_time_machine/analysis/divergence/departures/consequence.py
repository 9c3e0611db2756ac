"""How likely it is that a call left a mark."""

import re
from enum import IntEnum

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.sameness import is_noise

_CONFIRMS = re.compile(
    r'"(?:status|result|state)": ?"(?:\w+ed|ok|sent|paid|done)"|success|"ok": ?true', re.IGNORECASE
)
_MOST_KEYS_IN_LOOKUP, _LONGEST_RECEIPT = 2, 40


class Consequence(IntEnum):
    NONE = 0
    # The tool's effect is unknown, and its result looks like a lookup's.
    UNLIKELY = 1
    UNKNOWN = 2
    SURE = 3


def consequence_of(action: ToolAction, *, is_frequent: bool = False) -> Consequence:
    """`is_frequent` says that the run calls the tool many times."""
    effect = action.effect
    if effect.changes is False:
        return Consequence.NONE
    if action.failed and effect.basis != "record":
        # A command may do part of its work and then fail.
        return Consequence.UNKNOWN if effect.changes and effect.basis == "command" else Consequence.NONE
    if effect.changes:
        return Consequence.SURE
    return (
        Consequence.UNLIKELY
        if effect.basis != "command" and _gave_data(action, is_frequent)
        else Consequence.UNKNOWN
    )


def is_sure_write(action: ToolAction) -> bool:
    return consequence_of(action) is Consequence.SURE


def _gave_data(action: ToolAction, is_frequent: bool) -> bool:
    """A list, a number, a record that is much fuller than its key, or a frequent tool's long answer."""
    if action.result is None:
        return False
    text, arguments = action.result.text, action.arguments
    # The states in a list that was asked for with no arguments are those of its items.
    if _CONFIRMS.search(text[:200] + text[-200:]) and (arguments or not text.startswith("[")):
        return False
    if is_frequent and len(text) > _LONGEST_RECEIPT:
        return True
    result = parse_arguments(text)
    if isinstance(result, dict) and isinstance(arguments, dict):
        fields = sum(not is_noise(name, value, is_result=True) for name, value in result.items())
        return len(arguments) <= _MOST_KEYS_IN_LOOKUP and fields > len(arguments) + 1
    return type(result) in (list, int, float)
