"""A model's prices as plain data, so that one process looks them up for all."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from context_time_machine.analysis import models
from context_time_machine.recorder.guards import address_of
from context_time_machine.records.jsonio import Json
from context_time_machine.replay.live.account import Account

_INPUT, _OUTPUT = "input_mtok", "output_mtok"
_READ, _WRITE, _HOUR = "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"
# Where a model has no price for the first, the second applies.
_FALLBACKS = {_READ: _INPUT, _WRITE: _INPUT, _HOUR: _WRITE}


class Rates(NamedTuple):
    # By genai-prices' names: each price, with the input tokens above which it applies.
    prices: dict[str, list[tuple[int, float]]]
    window: int | None
    is_given: bool

    def cost(self, counts: Sequence[int]) -> float:
        """`counts`: all input, output, and of the input what was read, written, and written for an hour."""
        total, output, read, written, for_an_hour = counts
        fresh = max(0, total - read - written)
        tokens = {
            _INPUT: fresh,
            _OUTPUT: output,
            _READ: read,
            _WRITE: written - for_an_hour,
            _HOUR: for_an_hour,
        }
        return self._fee + sum(count * self._price(name, total) for name, count in tokens.items()) / 1e6

    def most_for_input(self, tokens: int, *, may_keep_an_hour: bool) -> float:
        names = [_INPUT, _READ, _WRITE, "input_image_mtok", *[_HOUR] * may_keep_an_hour]
        return self._fee + tokens * max(self._price(name, tokens) for name in names) / 1e6

    def most_per_output_token(self, input_tokens: int) -> float:
        return max(self._price(name, input_tokens) for name in (_OUTPUT, "output_reasoning_mtok")) / 1e6

    @property
    def _fee(self) -> float:
        return self._price("requests_kcount", 0) / 1000

    def _price(self, name: str, input_tokens: int) -> float:
        if name not in self.prices:
            return self._price(_FALLBACKS[name], input_tokens) if name in _FALLBACKS else 0
        return [price for above, price in self.prices[name] if input_tokens > above or not above][-1]


def listed_name(account: Account, model: str) -> str:
    return str(account.facts.get(f"name of {model}", model))


def learn_listed_name(account: Account, model: str, listed: str) -> None:
    """An Azure deployment has any name."""
    if listed != listed_name(account, model):
        account.learn(f"name of {model}", listed)


def rates_of(account: Account, model: str, url: str, tier: Json) -> Rates | None:
    """`tier` has the request's fields that choose another price."""
    key = f"rates of {model} at {address_of(url)} {tier}"
    if key not in account.facts:
        prices = account.caps.prices or {}
        found = _look_up(prices.get(model, prices.get("*")), listed_name(account, model), url, tier)
        account.learn(key, found and list(found))
    return Rates(*account.facts[key]) if account.facts[key] else None


def _look_up(given: Sequence[float] | None, model: str, url: str, tier: Json) -> Rates | None:
    try:
        listed, window = (
            models.listed_rates(model, url, datetime.now(UTC), tier),
            models.listed_window(model, url),
        )
    except ImportError:
        # The agent's Python may lack the list.
        listed = window = None
    if given is not None:
        names = (_INPUT, _OUTPUT, _READ, _WRITE)
        return Rates({name: [(0, price)] for name, price in zip(names, given, strict=False)}, window, True)
    return None if listed is None else Rates(listed, window, False)
