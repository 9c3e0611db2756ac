"""Serve a record up to a step, then go live with edits."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.operations.requests import StepRequest
from context_time_machine.recorder.core.scope import Span
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.experiments.compare.fork_sampler import ForkEstimate
from context_time_machine.replay.experiments.sampling.spending import Budget, learn_prices
from context_time_machine.replay.fork.answers import Ask, Tools
from context_time_machine.replay.fork.result import ForkResult
from context_time_machine.replay.fork.run import ForkOptions, ForkRun
from context_time_machine.replay.launch.restart import require_command
from context_time_machine.replay.options import Command, Paths
from context_time_machine.replay.player.block import PlayerBlock


@dataclass(frozen=True, kw_only=True)
class ForkRequest(StepRequest, ForkOptions):
    """The fields mean what the flags of `timemachine fork` do."""


@dataclass(frozen=True)
class ForkPlan:
    fork: ForkRun

    @property
    def partial_result(self) -> ForkResult | None:
        """What ran for real, even if `run` has raised."""
        return self.fork.result

    @cached_property
    def quote(self) -> Quote:
        fork, draft = self.fork, self.fork.draft
        with closing(Budget().open_account()) as account:
            learn_prices(account, draft.session, draft.point.step)
            estimate = ForkEstimate(draft, fork.options, account)
            calls, cost = estimate.calls_and_cost()
        return Quote(
            what="1 fork, if it goes on as long as the parent did",
            calls=calls,
            is_exact=False,
            where=estimate.model,
            cost=cost,
            effects=fork.description,
            cautions=list(fork.cautions),
        )


def plan(request: ForkRequest, confirm: Confirm | None = None) -> ForkPlan:
    return ForkPlan(ForkRun(request.draft(), request).prepare(request.confirmer(confirm)))


def run(plan: ForkPlan, callbacks: Callbacks) -> ForkResult:
    if plan.fork.share is not None:
        raise BadInput("this plan has been run already; make another")
    callbacks.require_consent(lambda: plan.quote)
    return plan.fork.start(callbacks)


class Fork(PlayerBlock["Fork"]):
    """`id` and `path` are the new record's, from when it starts. `report` is there once it has ended."""

    _decorator = "@fork"

    def __init__(self, request: ForkRequest, callbacks: Callbacks) -> None:
        super().__init__()
        draft = request.draft()
        self.parent = draft.session.session_id
        self._request, self._callbacks = replace(request, record=draft, edits=()), callbacks
        # The latest run. This first one only checks the request.
        self._run = ForkRun(draft, request)

    @property
    def id(self) -> str | None:
        return self.path.name if self.path else None

    @property
    def path(self) -> Path | None:
        return self._run.path

    @property
    def report(self) -> ForkResult | None:
        return self._run.result

    def run(
        self, command: Command = None, *, setup: str | None = None, current: Paths = (), trust: bool = False
    ) -> ForkResult:
        """Start the recorded command, or another, as `timemachine fork` does."""
        if not command:
            require_command(self._run.draft.session.record)
        request = replace(self._request, command=command, setup=setup, current=current, trust=trust)
        return self._start(request, self._callbacks)

    def run_direct(
        self, *, provider: str | None = None, tools: Tools = None, ask: Ask | None = None, trust: bool = False
    ) -> ForkResult:
        """Go on from the step's request with no agent code, as `timemachine fork --direct` does."""
        request = replace(self._request, direct=True, provider=provider, tools=tools, trust=trust)
        return self._start(request, replace(self._callbacks, tool_result=ask))

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: Any) -> Any:
        """An agent that fails because a part of it was stopped ends the block as a stop does."""
        is_our_stop = super().__exit__(kind, error, traceback)
        return is_our_stop or bool(self.report and self.report.stopped and not self.report.error)

    def _start(self, request: ForkRequest, callbacks: Callbacks) -> ForkResult:
        planned = plan(request)
        self._run = planned.fork
        return run(planned, callbacks)

    def _begin(self, default_name: str | None) -> tuple[Span, "Fork"]:
        self._run = ForkRun(self._run.draft, self._request)
        return self._run.begin_block(self._callbacks), self
