"""Context windows and prices, from genai-prices unless the user has their own."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from context_time_machine.errors import BadInput
from context_time_machine.providers.neutral import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

T = TypeVar("T")

ASSUMED_WINDOW = 128_000

# One value for every model, or one for each by its name, with "*" for the rest.
Windows = int | Mapping[str, int] | None
Prices = Sequence[float] | Mapping[str, Sequence[float]] | None


class Window(NamedTuple):
    tokens: int
    source: Literal["given", "logged", "genai-prices", "assumed"]


def for_model(setting: T | Mapping[str, T] | None, model: str | None) -> T | None:
    return setting.get(model or "", setting.get("*")) if isinstance(setting, Mapping) else setting


def check_tokens(setting: Windows, what: str) -> None:
    for tokens in setting.values() if isinstance(setting, Mapping) else [setting]:
        if tokens is not None and (type(tokens) is not int or not 0 < tokens < 10**12):
            raise BadInput(f"the {what} must be a number of tokens, 1 or more, not {tokens!r}")


def check_prices(setting: Prices) -> None:
    for price in (
        setting.values() if isinstance(setting, Mapping) else [setting] if setting is not None else []
    ):
        is_listed = isinstance(price, Sequence) and 2 <= len(price) <= 4
        if not is_listed or not all(isinstance(each, int | float) and 0 <= each < math.inf for each in price):
            raise BadInput(
                f"{price!r} is not a price; give dollars a million tokens for input and output, "
                "and if wanted for cache reads and writes"
            )


def listed_window(model: str | None, url: str) -> int | None:
    """A model that its maker does not list may be listed by those who host it. The largest is its own."""
    if found := _find(model, _without_query(url)):
        return found[1].context_window or _hosted_windows().get(_bare(found[1].id))
    return _hosted_windows().get(_bare(model)) if model else None


def cost(
    model: str | None, url: str, usage: Usage, when: datetime, prices: Prices, kept_an_hour: int = 0
) -> float | None:
    """At the user's own price, or else at the listed one."""
    if (price := for_model(prices, model)) is not None:
        return _cost_at(price, usage)
    return _listed_cost(model, url, usage, when, kept_an_hour)


def _cost_at(price: Sequence[float], usage: Usage) -> float:
    """Cached tokens cost as much as other input, unless they have a price of their own."""
    input, output, read, written = (*price, price[0], price[0])[:4]
    fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
    cached = usage.cached_tokens * read + usage.cache_write_tokens * written
    return (fresh * input + cached + usage.output_tokens * output) / 1e6


def _listed_cost(
    model: str | None, url: str, usage: Usage, when: datetime, kept_an_hour: int
) -> float | None:
    """`kept_an_hour` is how many of the tokens written to the cache have the dearer, longer life."""
    found = _find(model, _without_query(url))
    if found is None:
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=min(kept_an_hour, usage.cache_write_tokens) or None,
    )
    try:
        return float(found[1].calc_price(counts, found[0], genai_request_timestamp=when).total_price)
    except (ValueError, LookupError):
        return None


def listed_rates(
    model: str, url: str, when: datetime, tier: Mapping[str, str]
) -> dict[str, list[tuple[int, float]]] | None:
    """Each of a model's prices by its name, with the input tokens above which it applies."""
    found = _find(model, _without_query(url))
    if found is None:
        return None
    # Older releases of the list have no prices by tier.
    by_tier = [tier] if tier and getattr(found[1], "price_variants", None) else []
    return {
        name: [
            (0, float(getattr(price, "base", price))),
            *((each.start, float(each.price)) for each in getattr(price, "tiers", ())),
        ]
        for name, price in vars(found[1].get_prices(when, *by_tier)).items()
        if price is not None and not name.startswith("_")
    }


def _without_query(url: str) -> str:
    return url.partition("?")[0]


@cache
def _find(model: str | None, url: str) -> "tuple[Provider, ModelInfo] | None":
    if not model:
        return None
    from genai_prices.data_snapshot import get_snapshot

    for name, provider, address in _guesses(model, url):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, address)
    return None


def _guesses(model: str, url: str) -> Iterator[tuple[str, str | None, str | None]]:
    if url:
        yield model, None, url
    name = re.split(r"/|^\w+:(?=[a-z].*\d)", model)[-1]
    yield name, None, None
    if name.startswith("text-embedding-"):
        yield name, "openai", None
    yield name, "aws", None
    yield model, "openrouter", None


@cache
def _hosted_windows() -> dict[str, int]:
    from genai_prices.data_snapshot import get_snapshot

    windows: dict[str, int] = {}
    for model in (model for provider in get_snapshot().providers for model in provider.models):
        if model.context_window:
            windows[_bare(model.id)] = max(model.context_window, windows.get(_bare(model.id), 0))
    return windows


def _bare(model: str) -> str:
    return re.sub(r"-(it|instruct)$", "", model.rpartition("/")[2].lower())
