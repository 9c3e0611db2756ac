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
from context_time_machine.common.errors import TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import terms_in
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format import layout
from context_time_machine.records.store.child_records import descendants
from context_time_machine.replay.experiments.compare.last_replies import last_replies
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Check, Reply
from context_time_machine.replay.experiments.sampling.failures import Failure
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from context_time_machine.replay.experiments.sampling.scheduler import Subject
from context_time_machine.replay.experiments.sampling.spending import (
    Budget,
    expected_cost,
    require_bound,
    total_cost,
)
from context_time_machine.replay.fork.direct import Direct
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.report import error_of, live_turns, was_interrupted
from context_time_machine.replay.fork.run import Fork, ForkOptions, How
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


class ForkSamples(Subject):
    def __init__(
        self,
        name: str,
        draft: Draft,
        options: ForkOptions,
        how: How,
        budget: Budget,
        sample_cache: SampleCache,
    ) -> None:
        super().__init__()
        self.name, self.draft = name, draft
        self._options, self._how, self._budget, self._sample_cache = options, how, budget, sample_cache
        self.cautions = Fork(draft, options).check(how)
        self._url = options.destination.base_url or draft.point.recorded_call.start["url"]
        assert options.account is not None
        self._account = options.account
        first_call = self._first_call()
        require_bound(self._account, first_call)
        self._edited_terms = terms_in(first_call.request or {})
        way = (
            [how.provider, str(how.tools)]
            if isinstance(how, Direct)
            else [str(how.command), how.setup, how.verify, list(how.current), options.in_place]
        )
        edits = [edit.to_dict() for edit in draft.edits]
        self._key = sample_cache.key(name, draft.point.step, edits, self._url, options.max_steps, way)
        if budget.fresh:
            sample_cache.forget(self._key)
        self._forks = self._unfinished()
        self.kept = len(self._forks)
        earlier = as_dict(self._forks[0][0].index.record.metadata.sample) if self._forks else {}
        self._group = as_text(earlier.get("group")) or os.urandom(4).hex()
        self._numbers, self._lock = count(self.kept + 1), threading.Lock()
        self._spends: list[Spend] = []
        self.failed_records: list[str] = []

    @property
    def expected(self) -> tuple[int, float | None]:
        """One sample's calls and cost, if it goes on as the parent did."""
        session, turn = self.draft.session, self.draft.turn
        later = session.turns[session.turns.index(turn) :]
        if isinstance(self._how, Direct):
            later = [each for each in later if each.agent_name == turn.agent_name]
            answered = (at for at, each in enumerate(later) if not any(said.call_ids for said in each.reply))
            later = later[: next(answered, len(later)) + 1]
        steps = [(each.timestamp, self._cost_like(each)) for each in later]
        steps += [
            (each.timestamp, cost_of(each, child, self._budget.prices).dollars)
            for child in (() if isinstance(self._how, Direct) else _children_of(session))
            for each in child.turns
            if each.timestamp >= turn.timestamp
        ]
        costs = [cost for _, cost in sorted(steps, key=lambda step: step[0])[: self._options.max_steps]]
        return len(costs), total_cost(costs)

    def cheapest(self) -> Spend:
        """A sample that is cut short is wasted."""
        with self._lock:
            calls = min((spend.calls for spend in self._spends), default=1)
            return Spend(calls, min((spend.dollars or 0 for spend in self._spends), default=0))

    def draw(self) -> Failure | None:
        options, name = (
            self._options,
            self._options.name or f"{self.draft.session.name}@{self.draft.point.step}",
        )
        with self._lock:
            fork = Fork(
                self.draft,
                replace(
                    options,
                    name=f"{name} {self.name}",
                    sample={"group": self._group, "variant": self.name, "number": next(self._numbers)},
                ),
            )
        report = fork.start(self._how)
        if was_interrupted(report):
            raise KeyboardInterrupt
        assert fork.share is not None
        session, spend = load(report.path), spend_in(self._account, fork.share.fork)
        # --max-steps chooses how many of the agent's steps are judged, unless its children took some.
        if fork.stop and (fork.stop.cause != "steps" or spend.steps_in_children):
            failure: Failure | None = failures.of_stop(fork.stop)
        else:
            failure = _failure_of(session, has_children=spend.steps_in_children > 0)
        entry = {"record": report.id, "steps": spend.steps, "tokens": spend.tokens, "cost": spend.dollars}
        entry |= {"reused_answers": report.reused_answers, "has_children": spend.steps_in_children > 0}
        entry |= {"files": report.files, "verified": report.verified}
        with self._lock:
            if failure:
                self.failed_records.append(report.id)
            else:
                self._sample_cache.add(self._key, entry)
                self._forks.append((session, entry))
                self._spends.append(spend)
        return failure

    @property
    def verifications(self) -> list[Json | None]:
        return [entry.get("verified") for _, entry in self._forks]

    def runs(self, check: Check, count: int, doubt: str | None) -> list[SampleRun]:
        """With a `doubt`, none has a verdict."""
        return [self._judged(*fork, check, doubt) for fork in self._forks[:count]]

    def finish(self) -> None:
        """The agent's code may change, so the samples of a finished comparison are not used again."""
        self._sample_cache.forget(self._key)

    def _unfinished(self) -> list[tuple[Session, Json]]:
        folder, forks = layout.records_folder(layout.store_root(self._options.directory)), []
        for entry in (each for each in self._sample_cache.entries(self._key) if "steps" in each):
            with suppress(TimeMachineError):
                forks.append((load(folder / as_text(entry.get("record"))), entry))
        return forks

    def _judged(self, session: Session, entry: Json, check: Check, doubt: str | None) -> SampleRun:
        live, record, step = live_turns(session), session.index.record, self.draft.point.step
        family = [session, *(_children_of(session) if entry.get("has_children", True) else ())]
        replies = final_replies(family, step)
        stops = [note.fields["text"] for note in record.notes if note.fields["kind"] == "stopped"]
        crash = error_of(record)
        verified = entry.get("verified")
        may_pass = not crash and (not check.commands or as_dict(verified).get("exit_code") == 0)
        is_read = may_pass and check.reads_replies
        verdicts = {check.passes(reply) for reply in replies.values()} if is_read else set()
        unsure = doubt or _doubt(family, list(replies), verdicts)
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

    def _first_call(self) -> MeteredCall:
        """Another provider's request keeps nothing that would have no bound."""
        turn, is_converted = self.draft.turn, isinstance(self._how, Direct) and self._how.provider
        request = {} if is_converted else self.draft.editor.request()
        model = self.draft.editor.overlay.model or turn.model_id
        return MeteredCall("the step", self._url, turn.api, request | {"model": model})

    def _cost_like(self, turn: Turn) -> float | None:
        draft = self.draft
        model, request, passes = turn.model_id or "", turn.parameters, bill_of(turn, draft.session).passes
        url = draft.session.index.record.attempts[turn.turn_number][0].start.fields["url"]
        # The fork's edits are to its own agent's requests.
        if turn.agent_name == draft.turn.agent_name:
            url = self._url
            if self._edited_terms != terms_in(draft.turn.parameters):
                request = self._edited_terms
            if new_model := draft.editor.overlay.model:
                passes = tuple(
                    one._replace(model=None) if is_same_model(one.model, model) else one for one in passes
                )
                model = new_model
        return expected_cost(self._account, model, url, request, passes)


def _children_of(session: Session) -> Iterator[Session]:
    for folder in descendants(session.index.record.folder, session.index.record.metadata):
        with suppress(TimeMachineError):
            yield load(folder)


def final_replies(family: list[Session], step: int) -> dict[int, Reply]:
    """By step, each reply that may end the fork's conversation, with the tool calls of every live step."""
    fork = family[0]
    if step not in fork.index.record.attempts:
        return {}
    answered = [[turn for turn in live_turns(each) if not turn.error] for each in family]
    turns = sorted(chain(*answered), key=lambda turn: turn.timestamp)
    replies = {turn: Reply.read(turn.api, as_dict(turn.response)) for turn in turns}
    calls = [call for reply in replies.values() for call in reply.tool_calls]
    finals = {turn.turn_number: replies[turn] for turn in last_replies(fork, fork.turn(step), answered[0])}
    for number, reply in finals.items():
        # What others called must not make up for an agent that said and did nothing.
        if number != step or reply.spoken.strip():
            reply.tool_calls = calls
    return finals


def _doubt(family: list[Session], final_steps: list[int], verdicts: set[bool]) -> str | None:
    if verdicts and any(each.index.record.metadata.gaps for each in family):
        return "the record has gaps, so a step may be missing"
    if len(verdicts) > 1:
        steps = " or ".join(map(str, sorted(final_steps)))
        return (
            f"the last reply may be that of step {steps}, and only some of those pass; "
            "`tm.agent` tells an agent from its side calls"
        )
    return None


def _failure_of(fork: Session, *, has_children: bool) -> Failure | None:
    for session in (fork, *(_children_of(fork) if has_children else ())):
        if failure := _failure_in(session, live_turns(session)):
            return failure
    if fork.status == "incomplete":
        return Failure("fatal", f"the process of the fork {fork.session_id} died")
    return None


def _failure_in(session: Session, live: list[Turn]) -> Failure | None:
    """An error that the agent did not get past by asking the same again."""
    for at, turn in enumerate(live):
        ending = session.index.contexts.final_call(turn.turn_number).end
        fields, reply = ending.fields if ending else {}, Reply.read(turn.api, as_dict(turn.response))
        # An agent may stop reading a stream, or cancel a call, on purpose.
        was_read = turn.status in ("complete", "partial") and not fields.get("closed_early")
        if not (turn.error or (was_read and failures.has_broken_off(reply, turn.parameters))):
            continue
        failure = failures.of_status(
            fields.get("status"), turn.error or failures.BROKE_OFF, as_dict(fields.get("headers"))
        )
        later = [each for each in live[at + 1 :] if each.agent_name == turn.agent_name]
        # An agent that shortens a refused request and goes on is only doing its job.
        if not any(failure.kind == "rejected" or each.messages == turn.messages for each in later):
            return failure
    return None
