"""Simulated eviction: which messages would have to go for a context to fit."""

from collections.abc import Callable, Iterable
from copy import copy
from itertools import accumulate, islice, takewhile

from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.tally import begins_with
from context_time_machine.errors import BadInput
from context_time_machine.providers.neutral import Role
from context_time_machine.user_code import import_function

# Given the messages and the tokens that they may take, returns those to keep.
OwnStrategy = Callable[[list[Message], int], Iterable[Message]]
Strategy = str | OwnStrategy

# How far back the sliding window looks, and how much local-global keeps at each end, as shares of the room.
_REACH, _START, _END = 1.25, 0.25, 0.5


# A unit is what leaves together: a message alone, or tool calls with their results. It goes by the
# position of its first message, and this gives each one's tokens, oldest first.
_Units = dict[int, float]
# In place of a unit, for a system message.
_STAYS = -1


class Grouping:
    """Each message's unit. That depends only on what comes before it, so a growing history is read once."""

    def __init__(self) -> None:
        self._longest: tuple[list[Message], list[int], dict[str | None, int]] = ([], [], {})

    def of(self, messages: list[Message]) -> list[int]:
        known, units, callers = self._longest
        if begins_with(known, messages):
            return units[: len(messages)]
        units, callers = (units.copy(), callers.copy()) if begins_with(messages, known) else ([], {})
        for position, message in enumerate(messages[len(units) :], len(units)):
            units.append(_unit_of(message, position, callers))
        self._longest = (messages, units, callers)
        return units


def _unit_of(message: Message, position: int, callers: dict[str | None, int]) -> int:
    """An id may be used again, so a result belongs to the latest call with it, or with no id to the last."""
    if message.role is Role.SYSTEM:
        return _STAYS
    if message.role is Role.ASSISTANT:
        callers.update(dict.fromkeys([None, *message.call_ids], position))
        return position
    for part in message.parts:
        if part.kind == "tool_result" and part.call_id in callers:
            return callers[part.call_id]
    callers.pop(None, None)
    return position


def _oldest_first(units: _Units, room: float) -> Iterable[int]:
    return units


def _sliding_window(units: _Units, room: float) -> Iterable[int]:
    """What lies behind the window goes first. Within it, the old and bulky go before the new and small."""
    order = list(units)
    behind = max(1, len(order) - _fitting(reversed(units.values()), _REACH * room))
    bulk = {unit: units[unit] * age for age, unit in enumerate(reversed(order[behind:]), 1)}
    return order[:behind] + sorted(order[behind:], key=lambda unit: -bulk[unit])


def _local_global(units: _Units, room: float) -> Iterable[int]:
    """The middle is thinned by halves, so that the sample stays even and much the same from step to step."""
    order, sizes = list(units), list(units.values())
    start = max(_fitting(sizes, _START * room), _fitting(sizes[:1], room))
    end = max(start, len(order) - _fitting(reversed(sizes), _END * room))
    middle = sorted(range(start, end), key=lambda number: number & -number)
    return [order[number] for number in middle] + order[1:start][::-1] + order[end:] + order[: min(1, start)]


# Each gives the order in which units leave.
STRATEGIES = {"oldest-first": _oldest_first, "sliding-window": _sliding_window, "local-global": _local_global}
_OTHER_NAMES = {"oldest": "oldest-first", "left-truncate": "oldest-first", "sliding": "sliding-window"}


def default_strategy(model: str | None) -> str:
    name = (model or "").lower()
    return "sliding-window" if "deepseek" in name else "local-global" if "gemma" in name else "oldest-first"


def checked(strategy: Strategy) -> Strategy:
    if callable(strategy):
        return strategy
    if ":" in str(strategy):
        return import_function(strategy, "the strategy")
    name = str(strategy).lower().replace("_", "-")
    if _OTHER_NAMES.get(name, name) not in STRATEGIES:
        raise BadInput(f"unknown strategy {strategy!r}; choose {', '.join(STRATEGIES)} or module:function")
    return _OTHER_NAMES.get(name, name)


def name_of(strategy: Strategy) -> str:
    return strategy if isinstance(strategy, str) else getattr(strategy, "__name__", "custom")


def evict(
    messages: list[Message],
    unit_of: list[int],
    sizes: list[float],
    room: float,
    strategy: Strategy,
    newest: int,
) -> list[bool]:
    """Whether each message goes. System messages and the `newest` others stay, even if that is too much."""
    over = sum(sizes) - room
    units: _Units = dict.fromkeys(unit_of, 0.0)
    for unit, size in zip(unit_of, sizes, strict=True):
        units[unit] += size
    for unit in (_STAYS, *islice((each for each in reversed(unit_of) if each != _STAYS), newest)):
        units.pop(unit, None)
    gone: set[int] = set()
    order: Iterable[int]
    if callable(strategy):
        kept = _kept_by(
            strategy, messages, room * sum(each.token_count for each in messages) / (sum(sizes) or 1)
        )
        gone = {unit for position, unit in enumerate(unit_of) if position not in kept and unit in units}
        over -= sum(units[unit] for unit in gone)
        order = [unit for unit in units if unit not in gone]
    else:
        order = STRATEGIES[strategy](units, sum(units.values()) - over)
    for unit in order:
        if over <= 0:
            break
        gone.add(unit)
        over -= units[unit]
    return list(map(gone.__contains__, unit_of))


def _fitting(sizes: Iterable[float], room: float) -> int:
    return len(list(takewhile(lambda total: total <= room, accumulate(sizes))))


def _kept_by(strategy: OwnStrategy, messages: list[Message], room: float) -> set[int]:
    # Copies, since a message that is said twice is one object.
    given = list(map(copy, messages))
    positions = {id(message): position for position, message in enumerate(given)}
    try:
        kept = list(strategy(given.copy(), max(0, int(room))))
    except Exception as error:
        raise BadInput(f"the strategy {name_of(strategy)} failed: {error!r}") from error
    if not all(id(message) in positions for message in kept):
        raise BadInput(f"the strategy {name_of(strategy)} must return some of the messages that it was given")
    return {positions[id(message)] for message in kept}
