"""What a call is billed for: the counts of each pass of a model, and the terms that choose the prices."""

import math
from collections import Counter
from typing import NamedTuple

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.count_names import named_counts
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts
from context_time_machine.records.jsonio import Json

TERMS = ("service_tier", "speed", "inference_geo")
# The units of `Usage`, in its order.
_MAIN_UNITS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    "output_reasoning_tokens",
)
_NOT_BILLED = ("total_tokens", "input_text_tokens", "uncached_input_in_tier", "shown_output_in_tier")
_HOSTED_CALLS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}


class Pass(NamedTuple):
    """One run of a model. A call has several if the server compacts, asks an advisor or falls back."""

    # By genai-prices' units, where a whole includes its parts.
    counts: dict[str, int]
    # None for the model of the call.
    model: str | None = None
    # As in Anthropic's `usage.iterations`.
    kind: str = "message"


class Bill(NamedTuple):
    passes: tuple[Pass, ...]
    # Those of `TERMS` that are stated, and the `provider` and the `model` that answered.
    terms: dict[str, str]
    # Dollars, where the provider states them.
    charged: float | None = None

    @property
    def tokens(self) -> int:
        return sum(one.counts.get(unit, 0) for one in self.passes for unit in _MAIN_UNITS[:2])

    def to_dict(self) -> Json:
        return self._asdict() | {"passes": [one._asdict() for one in self.passes]}

    @classmethod
    def from_dict(cls, stored: Json) -> "Bill":
        passes = tuple(
            Pass(
                {unit: as_count(count) for unit, count in as_dict(one.get("counts")).items()},
                as_text(one.get("model")) or None,
                as_text(one.get("kind")),
            )
            for one in dicts(stored.get("passes"))
        )
        terms = {name: as_text(value) for name, value in as_dict(stored.get("terms")).items()}
        return cls(passes, terms, _amount(stored.get("charged")))


def counts_of(usage: Usage, details: dict[str, int] | None = None) -> dict[str, int]:
    """`details` are as `named_counts` gives them."""
    counts = (details or {}) | dict(zip(_MAIN_UNITS, usage, strict=True))
    return {unit: count for unit, count in counts.items() if count and unit not in _NOT_BILLED}


def terms_in(*holders: Json) -> dict[str, str]:
    """A later holder overrules an earlier one, as a reply does its request."""
    return {
        name: value.lower()
        for holder in holders
        for name in TERMS
        if (value := holder.get(name)) and isinstance(value, str)
    }


def bill_for(reply: Json, usage: Usage) -> Bill:
    """`usage` is the reply's own, as its family reads it."""
    stated = as_dict(reply.get("usage"))
    details = named_counts(stated)
    hosted = Counter(hosted_uses(reply)) | Counter(web_searches=details.pop("web_searches", 0))
    passes = [
        Pass(
            counts_of(counted, named_counts(one)), as_text(one.get("model")) or None, as_text(one.get("type"))
        )
        for one in dicts(stated.get("iterations"))
        if (counted := FAMILIES["anthropic"].read_usage({"usage": one}))
    ]
    if not passes:
        # Some servers leave reasoning out of the reply's count, but not out of the total.
        beyond_input = details.get("total_tokens", 0) - usage.input_tokens
        passes = [
            Pass(counts_of(usage._replace(output_tokens=max(usage.output_tokens, beyond_input)), details))
        ]
    passes[-1].counts.update(hosted)
    return Bill(tuple(passes), terms_in(reply, stated), _amount(stated.get("cost")))


def hosted_uses(reply: Json) -> dict[str, int]:
    """A Responses reply has an item for each use of a tool that is billed by the call."""
    kinds = (as_text(item.get("type")) for item in dicts(reply.get("output")))
    return Counter(_HOSTED_CALLS[kind] for kind in kinds if kind in _HOSTED_CALLS)


def _amount(value: object) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if isinstance(value, int | float) and is_number and 0 < value < math.inf else None
