"""What an experiment may spend, what it is likely to, and the user's consent to that."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from context_time_machine import stand_in
from context_time_machine.analysis import models
from context_time_machine.analysis.models import Prices
from context_time_machine.errors import BadInput
from context_time_machine.providers.neutral import Usage
from context_time_machine.replay.questions import ask_to_go_on, is_attended
from context_time_machine.replay.views.text import safe
from context_time_machine.replay.wording import dollars, plural

_MOST_SAMPLES, _MOST_CONCURRENT = 10_000, 64


class Spend(NamedTuple):
    calls: float = 0
    dollars: float = 0.0

    def plus(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.dollars + other.dollars)


def total_cost(costs: Sequence[float | None]) -> float | None:
    """Unknown if any part is."""
    return None if None in costs else sum(filter(None, costs))


@dataclass(frozen=True, kw_only=True)
class Quote:
    """The plan that is shown before the first call. `cost` is None where there is no price."""

    what: str
    calls: int
    cost: float | None
    where: str
    is_exact: bool = True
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
    def cap(self) -> Spend:
        return Spend(self.max_calls or math.inf, math.inf if self.max_cost is None else self.max_cost)

    @property
    def how_to_resume(self) -> str:
        return f"the same command{', without --fresh,' * self.fresh} resumes it"

    @property
    def prices(self) -> Prices:
        return self.price or {stand_in.MODEL: (0, 0)}

    def cost(self, model: str | None, url: str, usage: Usage) -> float | None:
        return models.cost(model, url, usage, datetime.now(UTC), self.prices)

    def require_price(self, model: str | None, url: str) -> None:
        if self.max_cost is not None and self.cost(model, url, Usage(1, 1)) is None:
            raise BadInput(f"--max-cost needs the price of {model}, which is not listed; give --price IN,OUT")

    def require_consent(self, quote: Quote) -> None:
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
