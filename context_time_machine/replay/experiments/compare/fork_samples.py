"""One variant of a fork, run many times. Each run is a record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count

from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import Cancelled, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format import layout
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.experiments.compare.fork_sampler import ForkSampler, children_of, failure_of
from context_time_machine.replay.experiments.compare.last_replies import last_replies
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Check, Reply, reply_of
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import error_of, live_turns
from context_time_machine.replay.fork.run import ForkOptions
from context_time_machine.replay.metering.bills import Spend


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


class ForkSamples(ForkSampler):
    def __init__(
        self,
        name: str,
        draft: Draft,
        options: ForkOptions,
        scheduler: Scheduler,
        confirm: Confirm | None,
        verify: str | None,
    ) -> None:
        super().__init__(name, draft, options, scheduler, confirm, verify)
        self._forks = self._unfinished()
        self.kept = len(self._forks)
        earlier = as_dict(self._forks[0][0].record.metadata.sample) if self._forks else {}
        self._group = as_text(earlier.get("group")) or self._group
        self._numbers = count(self.kept + 1)
        self._spends: list[Spend] = []
        self.failed_records: list[str] = []

    def cheapest(self) -> Spend:
        """A sample that is cut short is wasted."""
        with self._lock:
            calls = min((spend.calls for spend in self._spends), default=1)
            return Spend(calls, min((spend.dollars or 0 for spend in self._spends), default=0))

    def draw(self) -> SampleFailure | None:
        fork = self._new_fork()
        result, session, spend = self._run(fork)
        if fork.stop and fork.stop.cause == "cancelled":
            self.failed_records.append(result.id)
            raise Cancelled("it was cancelled")
        # --max-steps chooses how many of the agent's steps are judged, unless its children took some.
        if fork.stop and (fork.stop.cause != "steps" or spend.steps_in_children):
            failure: SampleFailure | None = failures.of_stop(fork.stop)
        else:
            failure = failure_of(session, has_children=spend.steps_in_children > 0)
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
    return [fork, *(children_of(fork) if entry.get("has_children", True) else ())]


def final_replies(with_children: list[Session], step: int) -> dict[int, Reply]:
    """By step, each reply that may end the fork's conversation, with the tool calls of every live step."""
    fork = with_children[0]
    if step not in fork.record.attempts:
        return {}
    answered = [[turn for turn in live_turns(session) if not turn.error] for session in with_children]
    turns = sorted(chain(*answered), key=lambda turn: turn.timestamp)
    replies = {turn: reply_of(turn) for turn in turns}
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
