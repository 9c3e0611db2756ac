"""Context windows and prices, from genai-prices unless the user has their own."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from context_time_machine.analysis.tokens.pricing import PriceList, UnitPrices
from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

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
        if not is_listed or not all(isinstance(rate, int | float) and 0 <= rate < math.inf for rate in price):
            raise BadInput(
                f"{price!r} is not a price; give dollars a million tokens for input and output, "
                "and if wanted for cache reads and writes"
            )


def listed_window(model: str | None, url: str) -> int | None:
    """A model that its maker does not list may be listed by those who host it. The largest is its own."""
    if found := _find(model, _without_query(url)):
        return found[1].context_window or _hosted_windows().get(_bare(found[1].id))
    return _hosted_windows().get(_bare(model)) if model else None


def listed_prices(
    model: str | None, url: str, when: datetime, provider: str | None = None
) -> PriceList | None:
    """`provider` is what a log calls it, where there is no URL."""
    # Off-peak prices begin and end on a quarter of an hour.
    quarter = when.replace(minute=when.minute // 15 * 15, second=0, microsecond=0)
    return _listed_prices(model, _without_query(url), quarter, provider)


@lru_cache(maxsize=256)
def _listed_prices(model: str | None, url: str, when: datetime, provider: str | None) -> PriceList | None:
    found = _find(model, url, provider)
    if found is None:
        return None
    host, listed = found
    # A host that is listed with the maker's standard prices has tiers of its own.
    variants = (listed.price_variants or []) if any(listed is own for own in host.models) else []
    on_terms = []
    for terms in {str(variant.when): variant.when for variant in variants}.values():
        alike = [variant for variant in variants if variant.when == terms]
        starts = [getattr(variant.constraint, "start_date", when.date()) for variant in alike]
        is_later = min(starts) > when.date()
        moment = datetime.combine(min(starts), time(), UTC) if is_later else when
        prices: UnitPrices = {}
        for variant in reversed(alike):
            if variant.constraint is None or variant.constraint.active(moment):
                prices |= _by_unit(variant.prices)
        on_terms.append((terms, prices, is_later))
    return PriceList(_by_unit(listed.get_prices(when)), on_terms)


def _by_unit(prices: "ModelPrice") -> UnitPrices:
    from genai_prices.data_units import unit_data

    return {
        unit: [
            (0, float(getattr(price, "base", price) / about["per"])),
            *((tier.start, float(tier.price / about["per"])) for tier in getattr(price, "tiers", ())),
        ]
        for unit, about in unit_data.items()
        if (price := vars(prices).get(about["price_key"])) is not None
    }


def _without_query(url: str) -> str:
    return url.partition("?")[0]


@cache
def _find(
    model: str | None, url: str, named_provider: str | None = None
) -> "tuple[Provider, ModelInfo] | None":
    if not model:
        return None
    from genai_prices.data_snapshot import get_snapshot

    for name, provider, address in _guesses(model, url, named_provider):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, address)
    return None


def _guesses(model: str, url: str, provider: str | None) -> Iterator[tuple[str, str | None, str | None]]:
    if url:
        yield model, None, url
    if provider:
        yield model, provider, None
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
