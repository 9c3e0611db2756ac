"""A log's token counts, and what else it says about the price of a call."""

import re
from collections.abc import Iterable
from itertools import product

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.billing import Bill, Pass, charged_in, counts_of, terms_in
from context_time_machine.providers.count_names import named_counts, tier_in_names
from context_time_machine.providers.count_names import whole as whole
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict

_HOLDERS = ("usage_metadata", "usageMetadata", "usage", "token_usage", "tokenUsage")
_OF_THE_CACHE, _OF_THE_OUTPUT = re.compile("cache|ephemeral"), re.compile("output|reasoning|thoughts")


class _BilledUsage(Usage):
    """Carries its bill to the record, so that a format has only one value to pass on."""

    bill: Bill


def usage_in(holder: Json) -> Usage | None:
    """From a reply, or from a message that has its reply's counts beside it."""
    about = as_dict(holder.get("response_metadata"))
    found = [
        usage
        for place in (holder, about)
        for name in _HOLDERS
        if (usage := _read(as_dict(place.get(name)), place))
    ]
    if not found:
        return None
    # LangChain keeps the provider's own counts beside its summary of them, which has no passes or searches.
    usage = max(found, key=lambda usage: _detail(_bill(usage)))
    terms = {name: value for other in found for name, value in _bill(other).terms.items()}
    return billed_as(usage, **terms | terms_in(about, holder))


def read_counts(
    counts: Json, *, cache_is_apart: bool | None = None, reasoning_is_apart: bool | None = None
) -> Usage | None:
    """Say so if the producer is known to leave the cache out of the input, or reasoning out of the output.

    Otherwise the total decides, and failing that a part counts as within its whole if it fits there.
    """
    named = named_counts(counts)
    given, made = named.get("input_tokens", 0), named.get("output_tokens", 0)
    given += named.get("input_tool_tokens", 0)
    cached = named.get("cache_read_tokens", 0) + named.get("cache_write_tokens", 0)
    if (
        "prompt_tokens" in counts
        and not cache_is_apart
        and named.get("cache_read_tokens", 0) <= given < cached
    ):
        # Some versions of LiteLLM count the cache's reads within the input, but not its writes.
        given += named["cache_write_tokens"]
    reasoning = named.get("output_reasoning_tokens", 0)
    # Gemini, which alone speaks of thoughts, leaves them out of its output.
    likely = (cached > given, reasoning > made or any("thoughts" in name for name in counts))
    adding_up = [
        (with_cache, with_reasoning)
        for with_cache, with_reasoning in product((likely[0], True), (likely[1], not likely[1]))
        if given + made + cached * with_cache + reasoning * with_reasoning == named.get("total_tokens")
    ]
    with_cache, with_reasoning = (adding_up or [likely])[0]
    given += cached * (with_cache if cache_is_apart is None else cache_is_apart or cached > given)
    made += reasoning * (with_reasoning if reasoning_is_apart is None else reasoning_is_apart)
    return _usage(given, made, named, counts)


def read_langfuse_counts(details: Json) -> Usage | None:
    """Langfuse's `usageDetails` count each kind of token apart, though some of its integrations do not."""
    named = named_counts(details)
    given, made = named.get("input_tokens", 0), named.get("output_tokens", 0)
    if not details.keys() & {"input", "output"} or named.get("total_tokens") == given + made:
        return read_counts(details)
    read, reasoning = named.get("cache_read_tokens", 0), named.get("output_reasoning_tokens", 0)
    # The cache may be counted under two names at once.
    uncached = (
        count for name, count in details.items() if "input" in name and not _OF_THE_CACHE.search(name)
    )
    given = sum(map(whole, uncached)) + read + named.get("cache_write_tokens", 0)
    made = sum(whole(count) for name, count in details.items() if _OF_THE_OUTPUT.search(name))
    if "uncached_input_in_tier" in named:
        given = named["uncached_input_in_tier"] + read
    if "shown_output_in_tier" in named:
        made = named["shown_output_in_tier"] + reasoning
    return _usage(given, made, named, details)


def billed_as(usage: Usage | None, **terms: object) -> Usage | None:
    """Adds a `service_tier`, `speed`, `inference_geo`, `provider` or answering `model`, if it is text."""
    stated = {name: value for name, value in terms.items() if value and isinstance(value, str)}
    if usage is None or not stated:
        return usage
    bill = _bill(usage)
    return _with_bill(usage, bill._replace(terms=bill.terms | stated))


def in_passes(passes: Iterable[tuple[str | None, Usage | None]]) -> Usage | None:
    """One step that ran a model several times. Each pass has its model, or None for that of the step."""
    counted = [(model, usage) for model, usage in passes if usage]
    if not counted:
        return None
    last = counted[-1][1]
    billed = tuple(
        one._replace(model=one.model or model) for model, usage in counted for one in _bill(usage).passes
    )
    whole_step = last._replace(output_tokens=sum(usage.output_tokens for _, usage in counted))
    return _with_bill(whole_step, Bill(billed, _bill(last).terms))


def usage_fields(usage: Usage) -> Json:
    """For the event that ends the step. It has a `bill` only if the counts do not say it all."""
    bill = _bill(usage)
    return {"usage": usage._asdict()} | ({} if bill == Bill.plain(usage) else {"bill": bill.to_dict()})


def _read(counts: Json, holder: Json) -> Usage | None:
    # Anthropic's own counts leave the cached tokens out of the input.
    if counts.keys() & {"cache_read_input_tokens", "cache_creation_input_tokens", "iterations"}:
        numbers = {name: whole(value) for name, value in counts.items() if name.endswith("_tokens")}
        reply = holder | {"usage": counts | numbers}
        if "prompt_tokens" not in counts and (usage := FAMILIES["anthropic"].read_usage(reply)):
            return _with_bill(usage, FAMILIES["anthropic"].billing().bill({}, reply, usage))
    return read_counts(counts)


def _usage(given: int, made: int, named: dict[str, int], counts: Json) -> Usage | None:
    if not (given or made):
        return None
    parts = ("cache_read_tokens", "cache_write_tokens", "output_reasoning_tokens")
    usage = Usage(given, made, *(named.get(unit, 0) for unit in parts))
    # OpenRouter's. Any other `cost` in a log is its writer's own guess.
    charged = charged_in(counts) if "prompt_tokens" in counts else None
    terms = terms_in({"service_tier": tier_in_names(counts)}, counts)
    return _with_bill(usage, Bill((Pass(counts_of(usage, named)),), terms, charged))


def _detail(bill: Bill) -> int:
    return sum(len(one.counts) for one in bill.passes)


def _bill(usage: Usage) -> Bill:
    bill: Bill | None = getattr(usage, "bill", None)
    return bill or Bill.plain(usage)


def _with_bill(usage: Usage, bill: Bill) -> Usage:
    billed = _BilledUsage(*usage)
    billed.bill = bill
    return billed
