"""What an experiment may spend, and what it is likely to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from context_time_machine.analysis.profile.costs import bill_of
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.tokens import models
from context_time_machine.analysis.tokens.models import Prices
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import dollars, plural
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.billing import Bill, Pass, terms_in
from context_time_machine.providers.shapes import as_dict
from context_time_machine.providers.token_bounds import fallbacks_of
from context_time_machine.recorder.processes.other_languages import able_to_call_a_model
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.replay.metering.account import Account, Caps
from context_time_machine.replay.metering.bills import Spend
from context_time_machine.replay.metering.ceiling import Ceiling, MeteredCall
from context_time_machine.replay.metering.rates import (
    cost_in,
    learn_listed_name,
    learn_terms,
    likely_terms,
    listing_of,
)

_HIGHEST = {"samples": 10_000, "max_calls": 10**9, "concurrency": 64}
# So many steps are searched for the models that a fork will call.
_STEPS_AHEAD = 200


def total_cost(costs: Sequence[float | None]) -> float | None:
    """Unknown if any part is."""
    return None if None in costs else sum(filter(None, costs))


def expected_cost(
    account: Account, model: str, url: str, request: Json, passes: Sequence[Pass]
) -> float | None:
    """Of a call with those passes, if nothing comes from the cache. Unknown if any part is."""
    uncached = tuple(
        one._replace(counts={unit: count for unit, count in one.counts.items() if "cache" not in unit})
        for one in passes
    )
    cost = cost_in(account, Bill(uncached, likely_terms(account, model, url, request)), model, url)
    return cost.dollars if cost.is_whole else None


def require_bound(account: Account, call: MeteredCall) -> None:
    """Raises now, before anything has run, if a cap on cost would refuse the call for want of a bound."""
    if account.read().caps.dollars is not None:
        Ceiling(call, account)


def about_spending(spend: Spend, account: Account) -> Iterator[str]:
    cap = account.caps.dollars
    if spend.unreported:
        most = "" if cap is None else f" All calls together cost at most {dollars(account.committed)}."
        calls = plural(spend.unreported, "call")
        yield f"{calls} reported no usage, so the cost is in part an estimate.{most}"
    if spend.left_out:
        yield f"The cost is partial: {'; '.join(spend.left_out)}."
    if cap is not None and round(spend.dollars or 0, 8) > cap:
        yield (
            f"--max-cost was passed: {dollars(spend.dollars)} was spent, since the server billed more than a "
            "request allowed. It may ignore limits on a reply; cap it with --max-calls."
        )


def about_other_languages(session: Session) -> Iterator[str]:
    """For a capped fork, whose agent is likely to start what the recorded one did."""
    record = session.record
    started = (SystemCall(record, call) for call in record.system_calls.values())
    names = {
        name
        for call in started
        if call.operation == "run"
        for name in able_to_call_a_model(call.arguments.get("command"), call.arguments.get("cwd"))
    }
    if names:
        yield (
            f"The run started {', '.join(sorted(names))}, and the caps cannot count the calls of a program "
            "that is not Python. A fork stops at one that is seen to call a model. Any other runs uncounted."
        )


@dataclass(frozen=True, kw_only=True)
class Budget:
    samples: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    concurrency: int | None = None
    price: Prices = None
    fresh: bool = False

    def __post_init__(self) -> None:
        for name, most in _HIGHEST.items():
            value = getattr(self, name)
            if value is not None and (type(value) is not int or not 1 <= value <= most):
                raise BadInput(f"--{name.replace('_', '-')} must be from 1 to {most:,}, not {value!r}")
        cost = self.max_cost
        if cost is not None and (type(cost) not in (int, float) or not 0 <= cost < math.inf):
            raise BadInput(f"--max-cost must be an amount of dollars, not {cost!r}")
        models.check_prices(self.price)

    @property
    def how_to_resume(self) -> str:
        return f"the same command{', without --fresh,' * self.fresh} resumes it"

    @property
    def prices(self) -> dict[str, list[float]]:
        given = self.price if isinstance(self.price, Mapping) else {"*": self.price} if self.price else {}
        return {model: list(price) for model, price in given.items()} or {stand_in.MODEL: [0, 0]}

    def open_account(self) -> Account:
        return Account.create(Caps(self.max_calls, self.max_cost, self.prices))


def learn_prices(account: Account, session: Session, step: int) -> None:
    """Tell the account what only the record knows about the calls from that step on."""
    index, at = session.index, session.turns.index(session.turn(step))
    ahead = [turn for turn in session.turns[at : at + _STEPS_AHEAD] if turn.model_id and not turn.error]
    # Of the steps that ask alike, the one that is nearest.
    for turn in {(turn.model_id, str(terms_in(turn.parameters))): turn for turn in ahead[::-1]}.values():
        model, bill = turn.model_id or "", bill_of(turn, session)
        url = index.record.request_event(turn.turn_number).url
        learn_listed_name(account, model, index.contexts.listed_model(turn.turn_number) or model)
        learn_terms(account, model, url, turn.parameters, bill.terms)
        # The agent's own Python may lack the list of prices, and takes a second to load it.
        for name in (model, *(fallback.model for fallback in fallbacks_of(turn.parameters))):
            listing_of(account, name, url)
    for turn in session.turns[:at] if account.caps.dollars is not None else ():
        if turn.usage and (family := FAMILIES[turn.api]).server_state.link_fields:
            account.write(stored=family.billing().stored_tokens(as_dict(turn.response), turn.usage))
