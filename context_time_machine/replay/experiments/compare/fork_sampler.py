"""What all forks that are samples share: their estimate, their key in the cache, and how one is run."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

from context_time_machine.analysis.profile.costs import bill_of, cost_of
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.pricing import is_same_model
from context_time_machine.common.errors import TimeMachineError
from context_time_machine.providers.billing import terms_in
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.callbacks import Callbacks, Confirm, Streams
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import reply_of
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler, Subject
from context_time_machine.replay.experiments.sampling.spending import (
    expected_cost,
    require_bound,
    total_cost,
)
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import ForkResult, is_interruption, live_turns
from context_time_machine.replay.fork.run import ForkOptions, ForkRun, SampleTerms
from context_time_machine.replay.metering.account import Account
from context_time_machine.replay.metering.bills import Spend, spend_in
from context_time_machine.replay.metering.ceiling import MeteredCall


class ForkEstimate:
    """A fork's calls and their cost, if it goes on as the parent did."""

    def __init__(self, draft: Draft, options: ForkOptions, account: Account) -> None:
        self._draft, self._options, self._account = draft, options, account
        self._is_direct = options.is_direct(draft.session)
        self.model = str(draft.editor.overlay.model or draft.turn.model_id)
        self.url = options.base_url or draft.point.recorded_call.start.url
        self.first_call = self._first_call()
        self._edited_terms = terms_in(self.first_call.request or {})

    def calls_and_cost(self) -> tuple[int, float | None]:
        session, turn = self._draft.session, self._draft.turn
        later = session.turns[session.turns.index(turn) :]
        if self._is_direct:
            later = [other for other in later if other.agent_name == turn.agent_name]
            answered = (
                at for at, other in enumerate(later) if not any(said.call_ids for said in other.reply)
            )
            later = later[: next(answered, len(later)) + 1]
        steps = [(other.timestamp, self._cost_like(other)) for other in later]
        steps += [
            (other.timestamp, cost_of(other, child, self._account.caps.prices).dollars)
            for child in (() if self._is_direct else children_of(session))
            for other in child.turns
            if other.timestamp >= turn.timestamp
        ]
        costs = [cost for _, cost in sorted(steps, key=lambda step: step[0])[: self._options.max_steps]]
        return len(costs), total_cost(costs)

    def _first_call(self) -> MeteredCall:
        """Another provider's request keeps nothing that would have no bound."""
        turn, is_converted = self._draft.turn, self._options.provider
        request = {} if is_converted else self._draft.editor.request()
        model = self._draft.editor.overlay.model or turn.model_id
        return MeteredCall("the step", self.url, turn.api, request | {"model": model})

    def _cost_like(self, turn: Turn) -> float | None:
        draft = self._draft
        model, request, passes = turn.model_id or "", turn.parameters, bill_of(turn, draft.session).passes
        url = draft.session.record.request_event(turn.turn_number).url
        # The fork's edits are to its own agent's requests.
        if turn.agent_name == draft.turn.agent_name:
            url = self.url
            if self._edited_terms != terms_in(draft.turn.parameters):
                request = self._edited_terms
            if new_model := draft.editor.overlay.model:
                passes = tuple(
                    one._replace(model=None) if is_same_model(one.model, model) else one for one in passes
                )
                model = new_model
        return expected_cost(self._account, model, url, request, passes)


class ForkSampler(Subject):
    """One way to fork from one step. A subclass decides what is kept of each fork."""

    # A fork ends its own program when it is cancelled, which may take a few signals.
    seconds_after_cancel = 10
    stays_guarded = False
    # Whether the programs write to the user's stderr.
    shows_errors = True

    def __init__(
        self,
        name: str,
        draft: Draft,
        options: ForkOptions,
        scheduler: Scheduler,
        confirm: Confirm | None,
        verify: str | None,
        terms: Sequence[object] = (),
    ) -> None:
        """Samples are shared only where the `terms` are equal too."""
        super().__init__()
        self.name, self.draft = name, draft
        self._options, self._scheduler, self._confirm, self._verify = options, scheduler, confirm, verify
        self._account, self._sample_cache = scheduler.account, scheduler.cache_of(draft.session.session_id)
        self.cautions = ForkRun(draft, options).prepare(confirm).cautions
        self.estimate = ForkEstimate(draft, options, self._account)
        require_bound(self._account, self.estimate.first_call)
        way = (
            [options.provider, str(options.tools)]
            if options.is_direct(draft.session)
            else [str(options.command), options.setup, verify, options.current_paths, options.in_place]
        )
        edits = [edit.to_dict() for edit in draft.edits]
        self._key = self._sample_cache.key(
            name, draft.point.step, edits, self.estimate.url, options.max_steps, way, *terms
        )
        if scheduler.budget.fresh:
            self._sample_cache.forget(self._key)
        self._group, self._numbers, self._lock = os.urandom(4).hex(), count(1), threading.Lock()

    def finish(self) -> None:
        """The agent's code may change, so the samples of a finished experiment are not used again."""
        self._sample_cache.forget(self._key)

    def _new_fork(self) -> ForkRun:
        name = self._options.name or f"{self.draft.session.name}@{self.draft.point.step}"
        with self._lock:
            label = {"group": self._group, "variant": self.name, "number": next(self._numbers)}
            terms = SampleTerms(label, self._account, self._verify, self.stays_guarded)
            return ForkRun(self.draft, replace(self._options, name=f"{name} {self.name}"), terms)

    def _run(self, fork: ForkRun) -> tuple[ForkResult, Session, Spend]:
        # Many programs cannot share one terminal.
        shared = self._scheduler.callbacks
        streams = Streams(stderr=shared.streams.stderr) if self.shows_errors else Streams()
        quiet = Callbacks(is_cancelled=shared.is_cancelled, streams=streams)
        result = fork.prepare(self._confirm).start(quiet)
        if is_interruption(result.error):
            raise KeyboardInterrupt
        assert fork.share is not None
        return result, load(result.path), spend_in(self._account, fork.share.fork)


def children_of(session: Session) -> Iterator[Session]:
    for folder in session.child_folders():
        with suppress(TimeMachineError):
            yield load(folder)


def failure_of(fork: Session, *, has_children: bool) -> SampleFailure | None:
    for session in (fork, *(children_of(fork) if has_children else ())):
        if failure := _failure_in(session, live_turns(session)):
            return failure
    if fork.status == "incomplete":
        return SampleFailure("fatal", f"the process of the fork {fork.session_id} died")
    return None


def _failure_in(session: Session, live: list[Turn]) -> SampleFailure | None:
    """An error that the agent did not get past by asking the same again."""
    for at, turn in enumerate(live):
        end = session.index.contexts.final_call(turn.turn_number).end
        reply = reply_of(turn)
        # An agent may stop reading a stream, or cancel a call, on purpose.
        was_read = turn.status in ("complete", "partial") and not (end and end.closed_early)
        if not (turn.error or (was_read and failures.has_broken_off(reply, turn.parameters))):
            continue
        failure = failures.of_status(
            end.status if end else None, turn.error or failures.BROKE_OFF, as_dict(end and end.headers)
        )
        later = [other for other in live[at + 1 :] if other.agent_name == turn.agent_name]
        # An agent that shortens a refused request and goes on is only doing its job.
        if not any(failure.kind == "rejected" or other.messages == turn.messages for other in later):
            return failure
    return None
