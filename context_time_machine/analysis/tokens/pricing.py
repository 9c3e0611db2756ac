"""What a bill comes to. Profiles, estimates, caps and reported spending all ask here.

Prices are plain data and the sums are done here, since a forked agent's Python may lack genai-prices.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from context_time_machine.providers.billing import Bill, Pass, price_context

CostSource = Literal["reported", "priced", "estimated", "partial", "unknown"]
# By genai-prices' units: the dollars for one, each with the input tokens above which it applies.
UnitPrices = dict[str, list[tuple[int, float]]]

_INPUT, _OUTPUT = "input_tokens", "output_tokens"
_READ, _WRITE, _HOUR = "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"
_MEDIA = ("audio", "image", "video")
# Each kind of token, with the wholes that include it. A part comes before its wholes.
_WHOLES: dict[str, tuple[str, ...]] = {
    **{f"cache_{medium}_read_tokens": (f"input_{medium}_tokens", _READ, _INPUT) for medium in _MEDIA},
    **dict.fromkeys((_HOUR, "cache_write_12h_tokens"), (_WRITE, _INPUT)),
    **dict.fromkeys((_READ, _WRITE, *(f"input_{kind}_tokens" for kind in (*_MEDIA, "tool"))), (_INPUT,)),
    **{f"output_{kind}_tokens": (_OUTPUT,) for kind in (*_MEDIA, "reasoning", "citation")},
    **dict.fromkeys((_INPUT, _OUTPUT), ()),
}
# These cost more than other tokens, so the price of their whole does not stand in for theirs.
_DEARER_TOKENS = {
    _HOUR: "one-hour cache writes",
    "cache_write_12h_tokens": "12-hour cache writes",
    "input_audio_tokens": "audio input",
    "output_audio_tokens": "audio output",
    "output_image_tokens": "image output",
    "output_video_tokens": "video output",
}
_TERM_NAMES = {
    "service_tier": "the {} tier",
    "speed": "{} speed",
    "processing": "{} processing",
    "inference_geo": "the region {}",
}
_HOST_OR_DATE = re.compile(r"^.*anthropic[./]|[-@]\d{8}.*$|-v\d+(:\d+)?$|-latest$")


class Cost(NamedTuple):
    """With the source `partial`, `dollars` leaves out what `notes` name."""

    dollars: float | None
    source: CostSource
    notes: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.source not in ("partial", "unknown")


class Rates(NamedTuple):
    """One model's prices on one set of terms."""

    prices: UnitPrices
    is_given: bool = False

    def cost(self, counts: Mapping[str, int]) -> float:
        """A token is paid for once, at the price of the narrowest kind that it is and that has one."""
        left = dict(counts) | {"requests": 1}
        left[_INPUT] = size = max(left.get(_INPUT, 0), left.get(_READ, 0) + left.get(_WRITE, 0))
        dollars = 0.0
        for unit in (*_WHOLES, *sorted(left.keys() - _WHOLES.keys())):
            if unit in self.prices and left.get(unit):
                wholes = _WHOLES.get(unit, ())
                count = max(0, min(left.get(name, 0) for name in (unit, *wholes)))
                dollars += count * self._price(unit, size)
                left.update((whole, left.get(whole, 0) - count) for whole in wholes)
        return dollars

    def unpriced(self, units: Iterable[str]) -> list[str]:
        """In words. The user's own prices are for tokens of every kind."""
        return [
            _DEARER_TOKENS.get(unit, unit.replace("_", " "))
            for unit in units
            if unit not in self.prices
            and (unit not in _WHOLES or (unit in _DEARER_TOKENS and not self.is_given))
        ]

    def most_for(self, input_tokens: int, output_tokens: int, dearer_units: Iterable[str] = ()) -> float:
        """Whatever mix they are of the ordinary kinds of token and of `dearer_units`."""
        units = (_WHOLES.keys() - _DEARER_TOKENS.keys()) | set(dearer_units)

        def dearest(whole: str) -> float:
            return max(self._price(unit, input_tokens) for unit in units if whole in (unit, *_WHOLES[unit]))

        return self._price("requests", 0) + input_tokens * dearest(_INPUT) + output_tokens * dearest(_OUTPUT)

    def _price(self, unit: str, input_tokens: int) -> float:
        steps = self.prices.get(unit, [(0, 0.0)])
        return [price for above, price in steps if input_tokens > above or not above][-1]


class PriceList(NamedTuple):
    """One model's prices at one time. It passes between processes as JSON."""

    standard: UnitPrices
    # The terms on which other prices apply, those prices, and whether they are listed only from a later day.
    variants: Sequence[tuple[dict[str, str], UnitPrices, bool]] = ()
    is_given: bool = False

    @classmethod
    def given(cls, per_million: Sequence[float]) -> "PriceList":
        units = zip((_INPUT, _OUTPUT, _READ, _WRITE), per_million, strict=False)
        return cls({unit: [(0, price / 1e6)] for unit, price in units}, (), True)

    def rates(self, terms: Mapping[str, str]) -> Rates:
        prices = dict(self.standard)
        for _, others, _ in reversed(self._variants_for(terms)):
            prices |= others
        return Rates(prices, self.is_given)

    def unlisted_terms(self, terms: Mapping[str, str]) -> dict[str, str]:
        """Each in words, by its name. The user's own prices hold on any terms."""
        listed = {name for when, _, _ in self._variants_for(terms) for name in when}
        return {
            name: _TERM_NAMES[name].format(value)
            for name, value in price_context(terms).items()
            if name not in listed and not self.is_given
        }

    def is_listed_only_later(self, terms: Mapping[str, str]) -> bool:
        return any(is_later for _, _, is_later in self._variants_for(terms))

    def _variants_for(self, terms: Mapping[str, str]) -> list[tuple[dict[str, str], UnitPrices, bool]]:
        context = price_context(terms).items()
        return [variant for variant in self.variants if variant[0].items() <= context]


def cost_of_bill(bill: Bill, model: str | None, prices_of: Callable[[str | None], PriceList | None]) -> Cost:
    """`model` is the one that the request named. Another that answered decides the price."""
    own = prices_of(model)
    if bill.charged and not (own and own.is_given):
        return Cost(bill.charged, "reported")
    costs, doubt = [], None
    answering = None if own and own.is_given else bill.terms.get("model")
    if answering and (own is None or not is_same_model(answering, model)):
        if prices_of(answering):
            model = answering
        elif own and not answering.startswith(model or ""):
            # It may be a deployment's own name for the same model.
            doubt = f"{answering} answered, and is priced as {model}"
    for one in bill.passes:
        name = model if is_same_model(one.model, model) else one.model
        costs.append(_cost_of_pass(one, bill.terms, name or "an unnamed model", prices_of(name)))
    total = total_of(costs)
    return (
        total._replace(source="estimated", notes=(*total.notes, doubt)) if doubt and total.is_whole else total
    )


def is_same_model(of_a_pass: str | None, asked: str | None) -> bool:
    """A pass names its model by the maker's own id, where the request may have an alias or a host's."""
    return of_a_pass is None or _HOST_OR_DATE.sub("", of_a_pass) == _HOST_OR_DATE.sub("", asked or "")


def total_of(costs: Sequence[Cost]) -> Cost:
    notes = tuple(dict.fromkeys(note for cost in costs for note in cost.notes))
    known = [cost.dollars for cost in costs if cost.dollars is not None]
    if costs and not known:
        return Cost(None, "unknown", notes)
    if not all(cost.is_whole for cost in costs):
        return Cost(sum(known), "partial", notes)
    return Cost(
        sum(known, 0.0), "estimated" if any(c.source == "estimated" for c in costs) else "priced", notes
    )


def _cost_of_pass(one: Pass, terms: dict[str, str], model: str, listed: PriceList | None) -> Cost:
    if listed is None:
        return Cost(None, "unknown", (f"no price for {model}",))
    terms = terms | ({"speed": one.speed} if one.speed else {})
    unlisted = listed.unlisted_terms(terms)
    # A region only adds to the price, while another tier may cost more or less.
    if unlisted.keys() - {"inference_geo"}:
        return Cost(None, "unknown", (f"no price for {model} with {' and '.join(unlisted.values())}",))
    rates = listed.rates(terms)
    dollars = rates.cost(_with_least_overlap(one.counts))
    if lacking := [*unlisted.values(), *rates.unpriced(one.counts)]:
        return Cost(dollars, "partial", tuple(f"no price for {model} with {what}" for what in lacking))
    doubts = tuple(_doubts(one.counts, rates, model))
    if listed.is_listed_only_later(terms):
        doubts += (f"the price of {model} in that tier is listed only from a later day",)
    return Cost(dollars, "estimated" if doubts else "priced", doubts)


def _with_least_overlap(counts: dict[str, int]) -> dict[str, int]:
    """Few servers say how much of the audio came from the cache, but what does not fit beside it did."""
    fresh = counts.get(_INPUT, 0) - counts.get(_READ, 0)
    overlaps = {f"cache_{kind}_read_tokens": counts.get(f"input_{kind}_tokens", 0) - fresh for kind in _MEDIA}
    return {unit: count for unit, count in overlaps.items() if count > 0} | counts


def _doubts(counts: dict[str, int], rates: Rates, model: str) -> Iterator[str]:
    for medium in _MEDIA:
        cached = f"cache_{medium}_read_tokens"
        has_both = counts.get(_READ) and counts.get(f"input_{medium}_tokens")
        if has_both and cached in rates.prices and cached not in counts:
            yield f"{model} did not say how much of its {medium} input was cached"
