"""What a call is billed, by its reply, and what all of a command's calls came to."""

import math
from typing import NamedTuple

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict, dicts
from context_time_machine.records.jsonio import Json
from context_time_machine.replay.live.account import Account
from context_time_machine.replay.live.rates import Rates, rates_of

BYTES_PER_TOKEN = 4


class Spend(NamedTuple):
    calls: int = 0
    # None if a call has no price.
    dollars: float | None = 0.0
    # As the provider reported them.
    tokens: int = 0
    steps: int = 0
    steps_in_children: int = 0
    # The calls that may have been billed but reported no usage. Their dollars are estimates.
    unreported: int = 0


def usage_in(api: str | None, reply: Json) -> Usage | None:
    families = [api] if api else ["responses", "chat"]
    usage = next(filter(None, (FAMILIES[name].read_usage(reply) for name in families)), None)
    if usage is None or not usage.input_tokens:
        return None
    # Some servers leave reasoning out of the reply's count, but not out of the total.
    beyond_input = as_count(as_dict(reply.get("usage")).get("total_tokens")) - usage.input_tokens
    return usage._replace(output_tokens=max(usage.output_tokens, beyond_input))


def bill_for(reply: Json, usage: Usage) -> Json:
    """`passes` are as `Rates.cost` takes them. The server's own passes, such as a compaction, count too."""
    counts = as_dict(reply.get("usage"))
    listed = [
        (FAMILIES["anthropic"].read_usage({"usage": each}), each) for each in dicts(counts.get("iterations"))
    ]
    passes = [
        [*each[:4], min(each.cache_write_tokens, as_count(kept.get("ephemeral_1h_input_tokens")))]
        for each, raw in [pair for pair in listed if pair[0]] or [(usage, counts)]
        if each
        for kept in [as_dict(raw.get("cache_creation"))]
    ]
    charged = counts.get("cost")
    is_amount = isinstance(charged, int | float) and 0 < charged < math.inf
    tokens = sum(each[0] + each[1] for each in passes)
    return {"passes": passes, "charged": charged if is_amount else None, "tokens": tokens}


def estimated_bill(request_bytes: int, reply_bytes: int = 0) -> Json:
    passes = [[request_bytes // BYTES_PER_TOKEN, reply_bytes // BYTES_PER_TOKEN, 0, 0, 0]]
    return {"passes": passes, "is_estimate": True}


def cost_of_bill(bill: Json, rates: Rates | None) -> float | None:
    if bill.get("charged") and not (rates and rates.is_given):
        return float(bill["charged"])
    return sum(map(rates.cost, bill["passes"])) if rates else None if bill["passes"] else 0.0


def spend_in(account: Account, fork: str | None = None, *, is_priced: bool = True) -> Spend:
    """Of one fork, or of all. Prices take a second to load, so they can be left out."""
    calls = [each for each in account.read().calls.copy().values() if fork in (None, each["fork"])]
    bills = [account.bills.get(each["call"]) or estimated_bill(each["size"]) for each in calls]
    costs = [
        cost_of_bill(bill, rates_of(account, *call["priced_as"]) if call["priced_as"] else None)
        for call, bill in zip(calls, bills, strict=True)
        if is_priced
    ]
    return Spend(
        calls=len(calls),
        dollars=round(sum(filter(None, costs)), 10) if is_priced and None not in costs else None,
        tokens=sum(bill.get("tokens", 0) for bill in bills),
        steps=sum(bool(call["step"]) for call in calls),
        steps_in_children=sum(call["step"] == "child" for call in calls),
        unreported=sum("is_estimate" in bill for bill in bills),
    )
