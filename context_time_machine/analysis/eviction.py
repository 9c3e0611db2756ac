"""Simulated eviction: which messages would have to go for a context to fit."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, islice

from context_time_machine.analysis.messages import Message
from context_time_machine.errors import BadInput
from context_time_machine.providers.neutral import Role
from context_time_machine.user_code import import_function

# Given the messages and the tokens that they may take, returns those to keep.
OwnStrategy = Callable[[list[Message], int], Iterable[Message]]
Strategy = str | OwnStrategy

# How far back the sliding window looks, and how much local-global keeps at each end, as shares of the room.
_REACH, _START, _END = 1.25, 0.25, 0.5


@dataclass(slots=True, eq=False)
class _Unit:
    """Messages that leave together: one alone, or tool calls with their results."""

    positions: list[int]
    tokens: float


def _oldest_first(units: list[_Unit], room: float) -> list[_Unit]:
    return units


def _sliding_window(units: list[_Unit], room: float) -> list[_Unit]:
    """What lies behind the window goes first. Within it, the old and bulky go before the new and small."""
    behind = max(1, len(units) - _fitting(units[::-1], _REACH * room))
    ages = {unit: age for age, unit in enumerate(reversed(units), 1)}
    return units[:behind] + sorted(units[behind:], key=lambda unit: -unit.tokens * ages[unit])


def _local_global(units: list[_Unit], room: float) -> list[_Unit]:
    """The middle is thinned by halves, so that the sample stays even and much the same from step to step."""
    start = max(_fitting(units, _START * room), _fitting(units[:1], room))
    end = max(start, len(units) - _fitting(units[::-1], _END * room))
    middle = sorted(range(start, end), key=lambda number: (number & -number, number))
    return [units[number] for number in middle] + units[1:start][::-1] + units[end:] + units[: min(1, start)]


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
    messages: list[Message], sizes: list[float], room: float, strategy: Strategy, newest: int = 1
) -> set[int]:
    """The positions that go. System messages and the `newest` others stay, even if that is too much."""
    over = sum(sizes) - room
    units = _units(messages, sizes)
    others = (at for at in reversed(range(len(messages))) if messages[at].role is not Role.SYSTEM)
    protected = set(islice(others, newest))
    units = [unit for unit in units if protected.isdisjoint(unit.positions)]
    gone: set[int] = set()
    if callable(strategy):
        kept = _kept_by(
            strategy, messages, room * sum(each.token_count for each in messages) / (sum(sizes) or 1)
        )
        for unit in (unit for unit in units if not kept.issuperset(unit.positions)):
            gone.update(unit.positions)
            over -= unit.tokens
    else:
        units = STRATEGIES[strategy](units, sum(unit.tokens for unit in units) - over)
    for unit in units:
        if over <= 0:
            break
        if unit.positions[0] not in gone:
            gone.update(unit.positions)
            over -= unit.tokens
    return gone


def _units(messages: list[Message], sizes: list[float]) -> list[_Unit]:
    units: list[_Unit] = []
    # An id may be used again, so a result belongs to the latest call with it. One with none follows its call.
    callers: dict[str | None, _Unit] = {}
    system, assistant = Role.SYSTEM, Role.ASSISTANT
    for position, message in enumerate(messages):
        if message.role is system:
            continue
        unit = None
        for part in () if message.role is assistant else message.parts:
            if part.kind == "tool_result" and (unit := callers.get(part.call_id)):
                unit.positions.append(position)
                unit.tokens += sizes[position]
                break
        if unit is None:
            units.append(unit := _Unit([position], sizes[position]))
            callers.pop(None, None)
        if message.role is assistant:
            callers[None] = unit
            for call_id in message.call_ids:
                callers[call_id] = unit
    return units


def _fitting(units: list[_Unit], room: float) -> int:
    return sum(total <= room for total in accumulate(unit.tokens for unit in units))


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
