"""What a call is billed for: the counts of each pass of a model, and the terms that choose the prices."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.count_names import HELPING_COUNTS, named_counts
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts

_TERMS = ("service_tier", "speed", "inference_geo")
# What the servers call the terms on which their standard prices apply.
_STANDARD = ("auto", "default", "standard", "standard_only", "on_demand", "global", "not_available")
# The units of `Usage`, in its order.
_MAIN_UNITS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    "output_reasoning_tokens",
)
_HOSTED_CALLS = {
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
# Anthropic does not bill a refusal in one of these categories if it comes before any output.
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")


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


def bill_for(request: Json, reply: Json, usage: Usage) -> Bill:
    """`usage` is the reply's own, as its family reads it."""
    stated = as_dict(reply.get("usage"))
    details = named_counts(stated)
    searches = details.pop("web_searches", 0)
    passes = list(_iterations(request, reply))
    kinds = {as_text(one.get("type")) for one in dicts(stated.get("iterations"))}
    # The top of `usage` leaves out compactions and advice.
    if not passes or (usage.input_tokens and kinds <= {"compaction", "advisor_message"}):
        passes.append(_top_pass(request, reply, usage, details))
    if _was_refused_for_free(reply, passes[-1]):
        passes.pop()
    if passes:
        passes[-1].counts.update(hosted_uses(request, reply) | Counter(web_searches=searches))
    return Bill(tuple(passes), terms_in(request, reply, stated), charged_in(stated))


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


def hosted_uses(request: Json, reply: Json) -> Counter[str]:
    """The uses of the provider's own tools that have a fee."""
    uses: Counter[str] = Counter()
    for item in (*dicts(reply.get("output")), *dicts(reply.get("content"))):
        kind = as_text(item.get("type"))
        if kind in _HOSTED_CALLS:
            uses[_HOSTED_CALLS[kind]] += 1
        elif kind == "web_search_call":
            # Opening a page, or looking within it, is free.
            uses["web_searches"] += as_dict(item.get("action")).get("type") in (None, "search")
        elif kind == "server_tool_use":
            uses["code_executions"] += as_text(item.get("name")).endswith("code_execution")
        elif kind == "shell_call":
            place = as_text(as_dict(item.get("environment")).get("type"))
            uses["code_executions"] += place.startswith("container")
    counted = as_count(as_dict(as_dict(reply.get("tool_usage")).get("web_search")).get("num_requests"))
    uses["web_searches"] = counted or uses["web_searches"] or int("web_search_options" in request)
    return +uses


def _top_pass(request: Json, reply: Json, usage: Usage, details: dict[str, int]) -> Pass:
    may_be_another = request.get("fallbacks") or request.get("models")
    model = as_text(reply.get("model")) if may_be_another else ""
    return Pass(counts_of(with_all_output(usage, reply), details), model or None)


def _iterations(request: Json, reply: Json) -> Iterator[Pass]:
    listed = dicts(as_dict(reply.get("usage")).get("iterations"))
    handovers = [block for block in dicts(reply.get("content")) if block.get("type") == "fallback"]
    fallbacks = [one.get("model") for one in listed if one.get("type") == "fallback_message"]
    entries = {as_text(entry.get("model")): entry for entry in dicts(request.get("fallbacks"))}
    for position, one in enumerate(listed):
        usage = FAMILIES["anthropic"].read_usage({"usage": one})
        if usage is None:
            continue
        model, speed = as_text(one.get("model")), None
        if one.get("type") == "advisor_message":
            model, speed = model or _advisor_of(request), "standard"
        elif one.get("type") == "fallback_message":
            model = model or as_text(reply.get("model"))
        elif fallbacks and one.get("model") not in fallbacks:
            # It declined. The top of `usage` has only the speed of the attempt that answered.
            speed = as_text((request | entries.get(model, {})).get("speed")) or "standard"
            is_last_of_its_model = all(
                later.get("model") != one.get("model") for later in listed[position + 1 :]
            )
            if one.get("type") == "message" and is_last_of_its_model and handovers:
                trigger = handovers.pop(0).get("trigger")
                if not usage.output_tokens and _is_free(trigger):
                    continue
        yield Pass(counts_of(usage, named_counts(one)), model or None, speed)


def _advisor_of(request: Json) -> str:
    named = (tool.get("model") for tool in dicts(request.get("tools")) if tool.get("name") == "advisor")
    return as_text(next(named, None)) or "an unnamed advisor"


def _was_refused_for_free(reply: Json, last: Pass) -> bool:
    has_spoken = any(block.get("type") != "fallback" for block in dicts(reply.get("content")))
    # A refusal may count the one token that ends it.
    is_silent = not has_spoken and last.counts.get("output_tokens", 0) <= 1
    return reply.get("stop_reason") == "refusal" and is_silent and _is_free(reply.get("stop_details"))


def _is_free(refusal: Any) -> bool:
    return isinstance(refusal, dict) and refusal.get("category") in _FREE_REFUSALS


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 < value < math.inf else None
