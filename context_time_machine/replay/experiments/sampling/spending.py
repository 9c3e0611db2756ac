"""What an experiment may spend, what it is likely to, and the user's consent to that."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from context_time_machine.analysis.profile.costs import bill_of
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.tokens import models
from context_time_machine.analysis.tokens.models import Prices
from context_time_machine.cli.questions import ask_to_go_on, is_attended
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import dollars, plural, safe
from context_time_machine.providers.billing import Bill, Pass, terms_in
from context_time_machine.providers.request_sizes import stored_by
from context_time_machine.providers.shapes import as_dict, as_text, dicts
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

_MOST_SAMPLES, _MOST_CONCURRENT = 10_000, 64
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
    record = session.index.record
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
class CostEstimate:
    """The plan that is shown before the first call. `cost` is None where there is no price."""

    what: str
    calls: int
    cost: float | None
    where: str
    is_exact: bool = True
    # What it does besides calling a model, which is said first.
    effects: str | None = None
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Budget:
    samples: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    concurrency: int | None = None
    price: Prices = None
    yes: bool = False
    fresh: bool = False
    # Whether piped input is there to answer the question, as it is not in the shell or a program.
    reads_pipe: bool = False

    def __post_init__(self) -> None:
        for name, most in (
            ("samples", _MOST_SAMPLES),
            ("max_calls", 10**9),
            ("concurrency", _MOST_CONCURRENT),
        ):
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

    def open_account(self, session: Session, step: int) -> Account:
        """It is told what only the record knows."""
        account = Account.create(Caps(self.max_calls, self.max_cost, self.prices))
        index, at = session.index, session.turns.index(session.turn(step))
        ahead = [turn for turn in session.turns[at : at + _STEPS_AHEAD] if turn.model_id and not turn.error]
        # Of the steps that ask alike, the one that is nearest.
        for turn in {(turn.model_id, str(terms_in(turn.parameters))): turn for turn in ahead[::-1]}.values():
            model, bill = turn.model_id or "", bill_of(turn, session)
            url = index.record.attempts[turn.turn_number][0].start.fields["url"]
            learn_listed_name(account, model, index.contexts.listed_model(turn.turn_number) or model)
            learn_terms(account, model, url, turn.parameters, bill.terms)
            fallbacks = [as_text(entry.get("model")) for entry in dicts(turn.parameters.get("fallbacks"))]
            # The agent's own Python may lack the list of prices, and takes a second to load it.
            for name in (model, *fallbacks):
                listing_of(account, name, url)
        for turn in session.turns[:at] if self.max_cost is not None else ():
            if turn.api == "responses" and turn.usage:
                account.write(stored=stored_by(as_dict(turn.response), turn.usage))
        return account

    def require_consent(self, quote: CostEstimate) -> None:
        calls = f"{'' if quote.is_exact else 'about '}{plural(quote.calls, 'call')} to {quote.where}"
        cost = (
            "unknown (--price gives it)"
            if quote.cost is None
            else dollars(quote.cost)
            if quote.cost
            else "nothing"
        )
        caps = [
            *([plural(self.max_calls, "call")] if self.max_calls else []),
            *([dollars(self.max_cost)] if self.max_cost is not None else []),
        ]
        lines = [
            *filter(None, [quote.effects]),
            *(f"warning: {remark}" for remark in quote.remarks),
            f"Plan: {quote.what}: {calls}.",
            f"Estimated cost: {cost}." + (f" It stops at {' or '.join(caps)}." if caps else ""),
        ]
        sys.stderr.write(safe("\n".join(lines)) + "\n")
        if self.yes:
            return
        agrees = ask_to_go_on() if is_attended() or (self.reads_pipe and sys.stdin) else None
        if agrees is None:
            raise BadInput(f"nobody agreed to {calls}, so nothing was sent; pass --yes (in Python, yes=True)")
        if not agrees:
            raise BadInput("the plan was declined, so nothing was sent")
