"""Send one step again and again, with changes. No tool is ever run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal

from context_time_machine.analysis.profile.costs import bill_of, output_tokens
from context_time_machine.analysis.tokens.pricing import is_same_model
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.billing import Pass, counts_of
from context_time_machine.providers.hosted import without_hosted_tools
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_text
from context_time_machine.providers.token_bounds import fallbacks_of
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.replay.callbacks import Confirm, Quote
from context_time_machine.replay.destination import without_login
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling.checks import Check, reply_of
from context_time_machine.replay.experiments.sampling.failures import Capped
from context_time_machine.replay.experiments.sampling.sampled_request import (
    SampledRequest,
    SamplerConfig,
)
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import (
    Budget,
    about_spending,
    expected_cost,
    learn_prices,
    require_bound,
)
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.fork.connection import Connection
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.resending import Resender
from context_time_machine.replay.metering.bills import spend_in
from context_time_machine.replay.metering.ceiling import MeteredCall
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.metering.rates import listing_of
from context_time_machine.replay.options import RouteOptions

Outcome = Literal["cause", "control_passes", "nothing_helps", "too_few_samples", "stopped"]

DEFAULT_SAMPLES = 10

_SHORTEST_REPLY = 32


@dataclass(frozen=True, slots=True)
class Sample:
    reply: str
    passed: bool


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """`errors` are calls that gave no reply. They are not among the `samples`."""

    name: str
    description: str
    passes: int
    samples: int
    errors: int
    rate: float | None
    interval: tuple[float, float] | None
    p_value: float | None
    helps: bool
    # Why it could not be sampled.
    error: str | None
    edits: list[Json]
    replies: list[Sample]

    @property
    def tally(self) -> PassCount:
        return PassCount(self.passes, self.samples)


def experiment_from(
    name: str,
    description: str,
    sampled: SampledRequest,
    edits: Sequence[Edit] = (),
    p_value: float | None = None,
    *,
    helps: bool = False,
    skip: int = 0,
) -> Experiment:
    """`skip` leaves out that many of the request's first samples."""
    replies = [Sample(*verdict) for verdict in sampled.judged[skip:]]
    tally = PassCount(sum(reply.passed for reply in replies), len(replies))
    return Experiment(
        name=name,
        description=description,
        passes=tally.passes,
        samples=tally.samples,
        errors=sampled.errors,
        rate=tally.rate,
        interval=tally.interval,
        p_value=p_value,
        helps=helps,
        error=sampled.error,
        edits=[edit.to_dict() for edit in edits],
        replies=replies,
    )


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(Budget, RouteOptions):
    """For the experiments that send one step."""

    check: Check = field(default_factory=Check)
    # Made in every request, the control's too.
    edits: Sequence[Edit] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.check.commands:
            raise BadInput(
                "why and blame only send one step again and run no tool, so --verify has no files to judge; "
                "check the reply with --expect or --check, or use `fork --verify`"
            )


class StepSampler:
    """Making one sends nothing. It samples while its scheduler runs, whose `calls` and `cost` it gives."""

    def __init__(
        self, scheduler: Scheduler, draft: Draft, options: SamplingOptions, confirm: Confirm | None
    ) -> None:
        """`draft` has the options' edits."""
        options.destination.check()
        self.scheduler, self.draft, self.options = scheduler, draft, options
        self.warnings = draft.check()
        self.resender = Resender(draft, options.destination, options.provider, confirm, options.allow_masks)
        self._account, self._requests = scheduler.account, dict[str, SampledRequest]()
        self._sample_cache = scheduler.cache_of(draft.session.session_id)
        self._recorded_passes = bill_of(draft.turn, draft.session).passes
        self._reply_tokens = max(_SHORTEST_REPLY, output_tokens(draft.turn))
        mask = self.resender.known_secrets.mask
        self.checker = Checker(scheduler, options.check, draft.session, options, confirm, mask)
        self._config = SamplerConfig(self.resender, self._sample_cache, self.checker, cache(self._connect))
        learn_prices(self._account, draft.session, draft.point.step)
        self._learn_secrets()
        target = self.resender.target
        request, hosted = without_hosted_tools(target.api, self.resender.request)
        self.warnings += [*self.resender.notes, *self._about_the_request(request, hosted)]
        require_bound(self._account, MeteredCall("the step", target.base_url, target.api, request))

    def quote(self, what: str, calls: int, cost: float | None, *, is_exact: bool = True) -> Quote:
        quote = Quote(
            what=what,
            calls=calls,
            is_exact=is_exact,
            where=f"{self.resender.request.get('model')} at {without_login(self.resender.target.base_url)}",
            cost=cost,
            max_calls=self.scheduler.budget.max_calls,
            max_cost=self.scheduler.budget.max_cost,
            cautions=list(self.warnings),
        )
        kept = (reply for sampled in self._requests.values() for reply in sampled.upcoming(sampled.unused))
        return self.checker.added_to(quote, calls + self.checker.calls_for(kept))

    @property
    def fork_flags(self) -> list[str]:
        """What a fork needs in order to go where these requests do. Only a direct one can change its API."""
        return ["--direct"] if self.resender.api != self.draft.turn.api else []

    @property
    def calls(self) -> int:
        return len(self._account.calls)

    @property
    def cost(self) -> float | None:
        dollars = spend_in(self._account).dollars
        model, url = as_text(self.resender.request.get("model")), self.resender.target.base_url
        is_priced = dollars is not None and listing_of(self._account, model, url).prices
        return round(dollars or 0, 8) if is_priced else None

    @property
    def reused(self) -> int:
        return sum(min(sampled.kept, len(sampled.judged)) for sampled in self._requests.values())

    @property
    def lacks_verdicts(self) -> bool:
        """Whether some request may have helped for all that the judge could tell."""
        return any(sampled.is_mostly_unsure for sampled in self._requests.values())

    def request_with(
        self, edits: Sequence[Edit] = (), added_tokens: int = 0, pool: str = ""
    ) -> SampledRequest:
        """Raises BadInput if the request would be invalid. Pools share no sample."""
        target = self.resender.target
        request, _ = without_hosted_tools(target.api, self.resender.request_of(self.draft.trying(edits)))
        key = self._sample_cache.key(target.api, target.base_url, pool, request)
        if key not in self._requests:
            if self.scheduler.budget.fresh:
                self._sample_cache.forget(key)
            usage = Usage(max(1, self.draft.turn.total_tokens + added_tokens), self._reply_tokens)
            self._requests[key] = SampledRequest(
                self._config, key, request, partial(self._price, request, usage)
            )
        return self._requests[key]

    def sample(self, requests: Sequence[SampledRequest], count: int) -> list[PassCount]:
        """So many more samples of each, taken in turn so that a stop leaves them level. Raises Halted."""
        distinct = list(dict.fromkeys(requests))
        try:
            self.scheduler.collect(
                [sampled for nth in range(count) for sampled in distinct if nth >= sampled.unused]
            )
            self.checker.ask(reply for sampled in distinct for reply in sampled.upcoming(count))
        finally:
            tallies = {sampled: sampled.use(count) for sampled in distinct}
        return [tallies[sampled] for sampled in requests]

    def notes(self, found_a_cause: bool) -> Iterator[str]:
        yield from self.warnings
        unsure = (reply for sampled in self._requests.values() for reply in sampled.unsure)
        yield from self.checker.about_the_unsure(unsure)
        yield from self.checker.notes()
        yield from about_spending(spend_in(self._account), self._account)
        if found_a_cause and self.options.check.is_only_negative:
            yield "The check only rules things out, so an evasive reply passes too; read the usual reply."
        if reused := self.reused:
            yield f"{plural(reused, 'sample')} came from an earlier run, at no cost; --fresh draws new ones."

    def _connect(self) -> Connection:
        # Retries are the scheduler's, so that they count against the budget and all calls pause together.
        connection = Connection(self.resender.target, Meter(self._account, Capped))
        return self.scheduler.resources.enter_context(closing(connection))

    def _price(self, request: Json, usage: Usage) -> float | None:
        """It has as much sound as the recorded step had, and falls back if that did."""
        model, recorded = as_text(request.get("model")), self._recorded_passes
        last = recorded[-1] if recorded and model == self.draft.turn.model_id else Pass({})
        media = {unit: count for unit, count in last.counts.items() if unit.endswith("_tokens")}
        passes = [Pass(counts_of(usage, media))]
        if fallbacks_of(request) and not is_same_model(last.model, model):
            declined = [one for one in recorded if is_same_model(one.model, model)]
            passes = [*declined, last._replace(counts=passes[0].counts)]
        return expected_cost(self._account, model, self.resender.target.base_url, request, passes)

    def _learn_secrets(self) -> None:
        """A server may repeat its key in an error, and a kept reply may hide what the check looks for."""
        known_secrets, target = self.resender.known_secrets, self.resender.target
        headers = [value for name, value in target.headers.items() if names_a_credential(name)]
        for secret in (os.environ.get(target.key_variable or ""), *headers):
            known_secrets.mask_credential(secret or "")
        for text in self.options.check.texts:
            known_secrets.mask(text)

    def _about_the_request(self, request: Json, hosted: list[str]) -> Iterator[str]:
        turn, check = self.draft.turn, self.options.check
        if hosted:
            yield f"The provider would run these tools itself, so they are left out: {', '.join(hosted)}."
        yield from check.about_tools(set(FAMILIES[self.resender.api].tool_names(request)))
        if request.get("seed") is not None:
            yield "The request has a seed, so its samples may be copies of one; --set seed=null frees them."
        # This also finds a broken check while that is still free.
        passes = turn.reply and not turn.error and check.passes(reply_of(turn))
        if passes and not check.statements:
            yield f"The recorded reply of step {turn.turn_number} passes this check; is it the right one?"
