"""What a call is billed, by its reply, and what all of a command's calls came to."""

from typing import NamedTuple

from context_time_machine.analysis.tokens.pricing import Cost
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.billing import Bill, Billing, with_all_output
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.replies import usage_of_other_call
from context_time_machine.replay.metering.account import Account
from context_time_machine.replay.metering.rates import cost_in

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
    # What `dollars` leaves out, for want of a price.
    left_out: tuple[str, ...] = ()


def usage_in(api: str | None, reply: Json) -> tuple[Billing, Usage] | None:
    """With the rules by which it is billed."""
    family, usage = (
        (FAMILIES[api], FAMILIES[api].read_usage(reply))
        if api
        else usage_of_other_call(reply) or (None, None)
    )
    if family and usage and (billing := family.billing()).is_counted(reply, usage):
        return billing, with_all_output(usage, reply)
    return None


def estimated_bill(request_bytes: int, reply_bytes: int = 0, terms: dict[str, str] | None = None) -> Bill:
    return Bill.plain(Usage(request_bytes // BYTES_PER_TOKEN, reply_bytes // BYTES_PER_TOKEN), terms)


def spend_in(account: Account, fork: str | None = None, *, is_priced: bool = True) -> Spend:
    """Of one fork, or of all. Prices take a second to load, so they can be left out."""
    calls = [call for call in account.read().calls.copy().values() if fork in (None, call["fork"])]
    settled = [account.bills.get(call["call"]) for call in calls]
    costs = [_cost_of(account, call, line) for call, line in zip(calls, settled, strict=True) if is_priced]
    amounts = [cost.dollars for cost in costs]
    return Spend(
        calls=len(calls),
        dollars=round(sum(filter(None, amounts)), 10) if is_priced and None not in amounts else None,
        tokens=sum(line["tokens"] for line in settled if line),
        steps=sum(bool(call["step"]) for call in calls),
        steps_in_children=sum(call["step"] == "child" for call in calls),
        unreported=sum(line is None or line["is_estimate"] for line in settled),
        left_out=tuple(
            dict.fromkeys(note for cost in costs if cost.source == "partial" for note in cost.notes)
        ),
    )


def _cost_of(account: Account, call: Json, settled: Json | None) -> Cost:
    model, url, terms = call["priced_as"] or (None, "", {})
    bill = Bill.from_dict(settled) if settled else estimated_bill(call["size"], terms=terms)
    if model is None:
        return Cost(None, "unknown") if bill.passes else Cost(0.0, "priced")
    return cost_in(account, bill, model, url)
