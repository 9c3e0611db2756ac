"""What a call is billed for: the counts of each pass of a model, and the terms that choose the prices."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.count_names import HELPING_COUNTS, named_counts
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts, without

_TERMS = ("service_tier", "speed", "inference_geo")
# What the servers call the terms on which their standard prices apply.
_STANDARD = ("auto", "default", "standard", "standard_only", "on_demand", "global", "not_available")
# The units of `Usage`, in its order.
_MAIN_UNITS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    "output_reasoning_tokens",
)


class Pass(NamedTuple):
    """One run of a model. A call has several if the server compacts, asks an advisor or falls back."""

    # By genai-prices' units, where a whole includes its parts.
    counts: dict[str, int]
    # None for those of the call.
    model: str | None = None
    speed: str | None = None


class Bill(NamedTuple):
    passes: tuple[Pass, ...]
    # The tier, speed and region that are stated. A log may add the `provider` and the `model` that answered.
    terms: dict[str, str]
    # Dollars, where the provider states them.
    charged: float | None = None

    @classmethod
    def plain(cls, usage: Usage, terms: dict[str, str] | None = None) -> "Bill":
        return cls((Pass(counts_of(usage)),), terms or {})

    @classmethod
    def from_dict(cls, stored: Json) -> "Bill":
        passes = tuple(
            Pass(
                {unit: as_count(count) for unit, count in as_dict(one.get("counts")).items()},
                as_text(one.get("model")) or None,
                as_text(one.get("speed")) or None,
            )
            for one in dicts(stored.get("passes"))
        )
        terms = {name: as_text(value) for name, value in as_dict(stored.get("terms")).items()}
        return cls(passes, terms, _amount(stored.get("charged")))

    def to_dict(self) -> Json:
        return self._asdict() | {"passes": [one._asdict() for one in self.passes]}

    @property
    def tokens(self) -> int:
        return sum(one.counts.get(unit, 0) for one in self.passes for unit in _MAIN_UNITS[:2])


def counts_of(usage: Usage, details: Mapping[str, int] | None = None) -> dict[str, int]:
    """`details` are as `named_counts` gives them."""
    counts = {unit: count for unit, count in (details or {}).items() if unit not in HELPING_COUNTS}
    return counts | {unit: count for unit, count in zip(_MAIN_UNITS, usage, strict=True) if count}


def terms_in(*holders: Json) -> dict[str, str]:
    """A later holder overrules an earlier one, as a reply does its request."""
    return {
        name: value.lower()
        for holder in holders
        for name in _TERMS
        if (value := holder.get(name)) and isinstance(value, str) and value != "auto"
    }


def price_context(terms: Mapping[str, str]) -> dict[str, str]:
    """The terms that are not the standard ones, as genai-prices names them."""
    special = {name: terms[name] for name in _TERMS if terms.get(name, "auto") not in _STANDARD}
    if special.get("service_tier") == "batch":
        special["processing"] = special.pop("service_tier")
    return special


class Billing:
    """A family's rules. These are for one run of one model, with no hosted tools."""

    def __init__(self, family: BodyFormat) -> None:
        self.family = family

    def bill(self, request: Json, reply: Json, usage: Usage) -> Bill:
        """`usage` is the reply's own, as its family reads it."""
        stated, passes = as_dict(reply.get("usage")), self.passes(request, reply, usage)
        if passes:
            searches = Counter(web_searches=named_counts(stated).get("web_searches", 0))
            passes[-1].counts.update(self.hosted_uses(request, reply) | searches)
        return Bill(tuple(passes), terms_in(request, reply, stated), charged_in(stated))

    def passes(self, request: Json, reply: Json, usage: Usage) -> list[Pass]:
        details = without(named_counts(as_dict(reply.get("usage"))), "web_searches")
        may_be_another = request.get("fallbacks") or request.get("models")
        model = as_text(reply.get("model")) if may_be_another else ""
        return [Pass(counts_of(with_all_output(usage, reply), details), model or None)]

    def hosted_uses(self, request: Json, reply: Json) -> Counter[str]:
        """The uses of the provider's own tools that have a fee."""
        return Counter()

    def is_counted(self, reply: Json, usage: Usage) -> bool:
        """Some servers report zeros when they have not counted."""
        return bool(usage.input_tokens)

    def counts_the_request(self, reply: Json) -> bool:
        """Whether its input tokens are the request's, as the request's own model counts them."""
        return True

    def stored_tokens(self, reply: Json, usage: Usage) -> dict[str, int]:
        """The ids by which a later request may bring in some of this call, each with its most tokens."""
        reply_id = self.family.server_state.reply_id(reply)
        return {reply_id: usage.input_tokens + usage.output_tokens} if reply_id else {}


def with_all_output(usage: Usage, reply: Json) -> Usage:
    """Some servers leave reasoning out of the reply's count, but not out of the total."""
    stated = as_dict(reply.get("usage"))
    totals = [usage.output_tokens, as_count(stated.get("total_tokens")) - usage.input_tokens]
    if "citation_tokens" in stated:
        # Perplexity leaves these out of both.
        totals.append(
            sum(as_count(stated.get(f"{kind}_tokens")) for kind in ("completion", "citation", "reasoning"))
        )
    return usage._replace(output_tokens=max(totals))


def charged_in(stated: Json) -> float | None:
    """OpenRouter and Perplexity put the cost among the counts."""
    cost = stated.get("cost")
    # With the user's own key, `cost` is only OpenRouter's fee.
    upstream = (
        as_dict(stated.get("cost_details")).get("upstream_inference_cost") if stated.get("is_byok") else 0
    )
    return (_amount(as_dict(cost).get("total_cost", cost)) or 0) + (_amount(upstream) or 0) or None


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 < value < math.inf else None
