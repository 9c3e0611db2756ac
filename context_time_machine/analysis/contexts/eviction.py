"""Simulated eviction: which messages would have to go for a context to fit."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import accumulate, chain, islice, takewhile
from operator import mul
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.contexts.token_sums import tokens_in
from context_time_machine.analysis.contexts.units import Units
from context_time_machine.common.errors import BadInput
from context_time_machine.common.user_code import import_function
from context_time_machine.history.shared_list import SharedList

# Given the messages and the tokens that they may take, returns those to keep.
OwnStrategy = Callable[[list[Message], int], Iterable[Message]]
Strategy = str | OwnStrategy

# How far back the sliding window looks, and how much local-global keeps at each end, as shares of the room.
_REACH, _START, _END = 1.25, 0.25, 0.5


class KeptMessages(NamedTuple):
    """Every message from `stays_from` on, and before that those at `spared`."""

    spared: list[int]
    stays_from: int


class _Choice(NamedTuple):
    """The first `number` units may go, and `room` tokens are left for them."""

    sizes: list[int]
    number: int
    room: float

    def fitting(self, units: Iterable[int], share: float = 1) -> int:
        """How many of these, taken in turn, fit into a share of the room."""
        totals = accumulate(map(self.sizes.__getitem__, units))
        return len(list(takewhile(float(share * self.room).__ge__, totals)))

    @property
    def newest_first(self) -> range:
        return range(self.number - 1, -1, -1)


def _oldest_first(choice: _Choice) -> Iterable[Sequence[int]]:
    return [choice.newest_first]


def _sliding_window(choice: _Choice) -> Iterable[Sequence[int]]:
    """What lies behind the window goes first. Within it, the old and bulky go before the new and small."""
    behind = max(1, choice.number - choice.fitting(choice.newest_first, _REACH))
    within = range(choice.number - 1, behind - 1, -1)
    bulk = map(mul, map(choice.sizes.__getitem__, within), range(1, len(within) + 1))
    return [sorted(within, key=dict(zip(within, bulk, strict=True)).__getitem__), range(behind - 1, -1, -1)]


def _local_global(choice: _Choice) -> Iterator[Sequence[int]]:
    """The middle is thinned by halves, so that the sample stays even and much the same from step to step."""
    every = range(choice.number)
    start = max(choice.fitting(every, _START), choice.fitting(every[:1]))
    end = max(start, choice.number - choice.fitting(choice.newest_first, _END))
    yield from (every[: min(1, start)], every[end:][::-1], every[1:start])
    for power in reversed(range(end.bit_length())):
        odd_multiples = range(1 << power, end, 2 << power)
        yield odd_multiples[bisect_left(odd_multiples, start) :][::-1]
    yield every[start : min(1, end)]


# Each gives the units from the last to leave to the first, so that only those that stay are looked at.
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
        if name == "all":
            raise BadInput("strategies are compared across runs; use `fact --all` or `profile --all`")
        raise BadInput(f"unknown strategy {strategy!r}; choose {', '.join(STRATEGIES)} or module:function")
    return _OTHER_NAMES.get(name, name)


def name_of(strategy: Strategy) -> str:
    return strategy if isinstance(strategy, str) else getattr(strategy, "__name__", "custom")


def evict(
    messages: SharedList[Message], units: Units, room: float, strategy: Strategy, newest: int
) -> KeptMessages:
    """`room` is for all the units. Those of the `newest` messages stay, even if that is too much."""
    staying = units.newest(newest)
    choice = _Choice(
        units.sizes, len(units.sizes) - len(staying), room - sum(units.sizes[n] for n in staying)
    )
    members, are_last = units.members, min(staying, default=0) == choice.number
    if not choice.number:
        return KeptMessages([], 0)
    if strategy == "oldest-first" and are_last:
        first = bisect_left(units.sums, units.sums[choice.number] - choice.room, hi=choice.number)
        if (start := units.clean_start(first)) is not None:
            return KeptMessages(units.system[: bisect_left(units.system, start)], start)
    positions = [*units.system, *(position for unit in staying for position in members[unit])]
    if not are_last:
        others = [unit for unit in range(len(members)) if unit not in staying]
        members = [members[unit] for unit in others]
        choice = choice._replace(sizes=[units.sizes[unit] for unit in others])
    if isinstance(strategy, str):
        order = list(STRATEGIES[strategy](choice))
    else:
        wanted = _kept_by(strategy, messages.to_list(), _for_text(room, messages, units))
        order = [[unit for unit in choice.newest_first if wanted.issuperset(members[unit])]]
    kept = islice(chain(*order), choice.fitting(chain(*order)))
    positions += chain.from_iterable(map(members.__getitem__, kept))
    return KeptMessages(sorted(positions), len(messages))


def _for_text(room: float, messages: SharedList[Message], units: Units) -> float:
    """The room as a user's strategy sees it: system messages included, and framing left out."""
    text = tokens_in(messages)
    whole = text + units.framing * len(messages)
    return (room + whole - units.sums[-1]) * text / (whole or 1)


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
