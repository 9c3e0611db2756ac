"""What an account knows about prices. One process looks them up for all."""

from datetime import UTC, datetime
from typing import NamedTuple

from context_time_machine.analysis.tokens import models
from context_time_machine.analysis.tokens.pricing import Cost, PriceList, cost_of_bill
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import Bill, price_context, terms_in
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.replay.metering.account import Account


class Listing(NamedTuple):
    prices: PriceList | None
    window: int | None


def listed_name(account: Account, model: str) -> str:
    return str(account.facts.get(f"name of {model}", model))


def learn_listed_name(account: Account, model: str, listed: str) -> None:
    """An Azure deployment has any name."""
    if listed != listed_name(account, model):
        account.learn(f"name of {model}", listed)


def listing_of(account: Account, model: str, url: str) -> Listing:
    """The user's own prices come before the listed ones."""
    key, name = f"listing of {model} at {address_of(url)}", listed_name(account, model)
    if key not in account.facts:
        try:
            prices = models.listed_prices(name, url, datetime.now(UTC))
            account.learn(key, [prices and list(prices), models.listed_window(name, url)])
        except ImportError:
            # The agent's Python may lack the list, which another process has.
            account.facts[key] = [None, None]
    listed, window = account.facts[key]
    own = account.caps.prices or {}
    given = own.get(model, own.get("*"))
    return Listing(PriceList.given(given) if given else listed and PriceList(*listed), window)


def cost_in(account: Account, bill: Bill, model: str, url: str) -> Cost:
    return cost_of_bill(bill, model, lambda name: listing_of(account, name or "", url).prices)


def learn_terms(account: Account, model: str, url: str, request: Json, served: dict[str, str]) -> None:
    """The settings of the user's project can choose a tier or a region that the request does not name."""
    terms = terms_in(served)
    for key in _keys_for_terms(model, url, request):
        # A busy server gives the standard tier for a while, and then the dearer one again.
        if key not in account.facts or (price_context(terms) and account.facts[key] != terms):
            account.learn(key, terms)


def likely_terms(account: Account, model: str, url: str, request: Json) -> dict[str, str]:
    """Those on which such a request has been served, or else those that it asks for."""
    known = (account.facts[key] for key in _keys_for_terms(model, url, request) if key in account.facts)
    return next(known, terms_in(request))


def _keys_for_terms(model: str, url: str, request: Json) -> list[str]:
    return [f"terms of {subject} for {terms_in(request)}" for subject in (model, address_of(url))]
