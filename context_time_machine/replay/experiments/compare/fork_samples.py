"""One variant of a fork, run many times. Each run is a record."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count

from context_time_machine.analysis.profile.costs import bill_of, cost_of
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.pricing import is_same_model
from context_time_machine.common.errors import Cancelled, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import terms_in
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format import layout
from context_time_machine.replay.callbacks import Callbacks, Confirm, Streams
from context_time_machine.replay.experiments.compare.last_replies import last_replies
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Check, Reply
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler, Subject
from context_time_machine.replay.experiments.sampling.spending import (
    expected_cost,
    require_bound,
    total_cost,
)
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import error_of, is_interruption, live_turns
from context_time_machine.replay.fork.run import ForkOptions, ForkRun, SampleTerms
from context_time_machine.replay.metering.account import Account
from context_time_machine.replay.metering.bills import Spend, spend_in
from context_time_machine.replay.metering.ceiling import MeteredCall


@dataclass(frozen=True, kw_only=True)
class SampleRun:
    """One sample's live part, with that of its child processes. `passed` is None without a check."""

    id: str
    path: str
    passed: bool | None
    # Why the check has no verdict on it, which also leaves `passed` None.
    unsure: str | None
    reply: str
    steps: int
    tokens: int
    cost: float | None
    seconds: float
    # Why it ended before the agent did, or how the agent failed.
    stopped: str | None
    reused_answers: list[Json]
    # How its files differ from the parent's at the end, and how the command of --verify ended.
    files: list[Json]
    verified: Json | None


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
            for child in (() if self._is_direct else _children_of(session))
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


class ForkSamples(Subject):
    # A fork ends its own program when it is cancelled, which may take a few signals.
    seconds_after_cancel = 10

    def __init__(
        self,
        name: str,
        draft: Draft,
        options: ForkOptions,
        scheduler: Scheduler,
        confirm: Confirm | None,
        verify: str | None,
    ) -> None:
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
            name, draft.point.step, edits, self.estimate.url, options.max_steps, way
        )
        if scheduler.budget.fresh:
            self._sample_cache.forget(self._key)
        self._forks = self._unfinished()
        self.kept = len(self._forks)
        earlier = as_dict(self._forks[0][0].record.metadata.sample) if self._forks else {}
        self._group = as_text(earlier.get("group")) or os.urandom(4).hex()
        self._numbers, self._lock = count(self.kept + 1), threading.Lock()
        self._spends: list[Spend] = []
        self.failed_records: list[str] = []

    def cheapest(self) -> Spend:
        """A sample that is cut short is wasted."""
        with self._lock:
            calls = min((spend.calls for spend in self._spends), default=1)
            return Spend(calls, min((spend.dollars or 0 for spend in self._spends), default=0))

    def draw(self) -> SampleFailure | None:
        name = self._options.name or f"{self.draft.session.name}@{self.draft.point.step}"
        with self._lock:
            label = {"group": self._group, "variant": self.name, "number": next(self._numbers)}
            options = replace(self._options, name=f"{name} {self.name}")
            fork = ForkRun(self.draft, options, SampleTerms(label, self._account, self._verify))
        # Many programs cannot share one terminal.
        shared = self._scheduler.callbacks
        quiet = Callbacks(is_cancelled=shared.is_cancelled, streams=Streams(stderr=shared.streams.stderr))
        result = fork.prepare(self._confirm).start(quiet)
        if is_interruption(result.error):
            raise KeyboardInterrupt
        assert fork.share is not None
        session, spend = load(result.path), spend_in(self._account, fork.share.fork)
        if fork.stop and fork.stop.cause == "cancelled":
            self.failed_records.append(result.id)
            raise Cancelled("it was cancelled")
        # --max-steps chooses how many of the agent's steps are judged, unless its children took some.
        if fork.stop and (fork.stop.cause != "steps" or spend.steps_in_children):
            failure: SampleFailure | None = failures.of_stop(fork.stop)
        else:
            failure = _failure_of(session, has_children=spend.steps_in_children > 0)
        entry = {"record": result.id, "steps": spend.steps, "tokens": spend.tokens, "cost": spend.dollars}
        entry |= {"reused_answers": result.reused_answers, "has_children": spend.steps_in_children > 0}
        entry |= {"files": result.files, "verified": result.verified}
        with self._lock:
            if failure:
                self.failed_records.append(result.id)
            else:
                self._sample_cache.add(self._key, entry)
                self._forks.append((session, entry))
                self._spends.append(spend)
        return failure

    @property
    def verifications(self) -> list[Json | None]:
        return [entry.get("verified") for _, entry in self._forks]

    def replies(self, check: Check, count: int) -> Iterator[Reply]:
        """Those that the judge must be asked about before `runs`."""
        for session, entry in self._forks[:count] if check.statements else ():
            if _may_pass(session, entry, check):
                yield from final_replies(_with_children(session, entry), self.draft.point.step).values()

    def runs(self, checker: Checker, count: int, unsure: str | None) -> list[SampleRun]:
        """Given a reason to be `unsure`, none has a verdict."""
        return [self._judged(*fork, checker, unsure) for fork in self._forks[:count]]

    def finish(self) -> None:
        """The agent's code may change, so the samples of a finished comparison are not used again."""
        self._sample_cache.forget(self._key)

    def _unfinished(self) -> list[tuple[Session, Json]]:
        folder, forks = layout.records_folder(layout.store_root(self._options.dir)), []
        for entry in (cached for cached in self._sample_cache.entries(self._key) if "steps" in cached):
            with suppress(TimeMachineError):
                forks.append((load(folder / as_text(entry.get("record"))), entry))
        return forks

    def _judged(self, session: Session, entry: Json, checker: Checker, unsure: str | None) -> SampleRun:
        live, record, step = live_turns(session), session.record, self.draft.point.step
        check, with_children = checker.check, _with_children(session, entry)
        replies = final_replies(with_children, step)
        stops = [note.text for note in record.notes("stopped")]
        crash = error_of(record)
        verified = entry.get("verified")
        may_pass = _may_pass(session, entry, check)
        is_read = may_pass and check.reads_replies
        verdicts = {checker.verdict(reply): reply for reply in replies.values()} if is_read else {}
        if None in verdicts:
            unsure = unsure or checker.why_unsure(verdicts[None])
        unsure = unsure or _why_unsure(with_children, list(replies), set(verdicts))
        return SampleRun(
            id=session.session_id,
            path=str(session.path),
            passed=(True in verdicts if is_read else may_pass) if check and not unsure else None,
            unsure=unsure,
            reply=replies[max(replies)].spoken if replies else "",
            **{name: entry[name] for name in ("steps", "tokens", "cost", "reused_answers")},
            seconds=round(record.events[-1].time - live[0].timestamp.timestamp(), 3) if live else 0,
            stopped=crash or next(iter(stops), None),
            files=entry.get("files", []),
            verified=verified,
        )


def _may_pass(fork: Session, entry: Json, check: Check) -> bool:
    is_verified = not check.commands or as_dict(entry.get("verified")).get("exit_code") == 0
    return is_verified and not error_of(fork.record)


def _with_children(fork: Session, entry: Json) -> list[Session]:
    return [fork, *(_children_of(fork) if entry.get("has_children", True) else ())]


def _children_of(session: Session) -> Iterator[Session]:
    for folder in session.child_folders():
        with suppress(TimeMachineError):
            yield load(folder)


def final_replies(with_children: list[Session], step: int) -> dict[int, Reply]:
    """By step, each reply that may end the fork's conversation, with the tool calls of every live step."""
    fork = with_children[0]
    if step not in fork.record.attempts:
        return {}
    answered = [[turn for turn in live_turns(session) if not turn.error] for session in with_children]
    turns = sorted(chain(*answered), key=lambda turn: turn.timestamp)
    replies = {turn: Reply.read(turn.api, as_dict(turn.response)) for turn in turns}
    calls = [call for reply in replies.values() for call in reply.tool_calls]
    finals = {turn.turn_number: replies[turn] for turn in last_replies(fork, fork.turn(step), answered[0])}
    for number, reply in finals.items():
        # What others called must not make up for an agent that said and did nothing.
        if number != step or reply.spoken.strip():
            reply.tool_calls = calls
    return finals


def _why_unsure(
    with_children: list[Session], final_steps: list[int], verdicts: set[bool | None]
) -> str | None:
    if verdicts and any(session.record.metadata.gaps for session in with_children):
        return "the record has gaps, so a step may be missing"
    if len(verdicts) > 1:
        steps = " or ".join(map(str, sorted(final_steps)))
        return (
            f"the last reply may be that of step {steps}, and only some of those pass; "
            "`tm.agent` tells an agent from its side calls"
        )
    return None


def _failure_of(fork: Session, *, has_children: bool) -> SampleFailure | None:
    for session in (fork, *(_children_of(fork) if has_children else ())):
        if failure := _failure_in(session, live_turns(session)):
            return failure
    if fork.status == "incomplete":
        return SampleFailure("fatal", f"the process of the fork {fork.session_id} died")
    return None


def _failure_in(session: Session, live: list[Turn]) -> SampleFailure | None:
    """An error that the agent did not get past by asking the same again."""
    for at, turn in enumerate(live):
        end = session.index.contexts.final_call(turn.turn_number).end
        reply = Reply.read(turn.api, as_dict(turn.response))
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
