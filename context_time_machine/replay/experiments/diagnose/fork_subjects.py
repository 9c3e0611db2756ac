"""One fork of a search, or one rerun for --verify, boiled down to an entry of the sample cache."""

from contextlib import suppress
from pathlib import Path

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import Cancelled, RerunMismatch, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import squeeze
from context_time_machine.records.store.deleting import delete_run
from context_time_machine.replay.callbacks import Callbacks, Confirm
from context_time_machine.replay.containment.denials import BLOCKED_WHILE_LIVE
from context_time_machine.replay.experiments.compare.fork_sampler import ForkSampler, children_of, failure_of
from context_time_machine.replay.experiments.compare.verifying import describe_ending
from context_time_machine.replay.experiments.diagnose.effects import outside_effects
from context_time_machine.replay.experiments.diagnose.outcome import OutcomeScope, answered
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import reply_of
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler, Subject
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import ForkResult, error_of, live_turns
from context_time_machine.replay.fork.run import ForkOptions, ForkRun
from context_time_machine.replay.launch.restart import INTERRUPTED, Program, restart
from context_time_machine.replay.metering.bills import Spend

_LONGEST_REASON = 240


class OutcomeForks(ForkSampler):
    """An entry has `uncounted`, with the reason, or else what a check needs."""

    stays_guarded = True
    shows_errors = False

    def __init__(
        self,
        pool: str,
        draft: Draft,
        options: ForkOptions,
        scheduler: Scheduler,
        confirm: Confirm | None,
        verify: str | None,
        scope: OutcomeScope,
    ) -> None:
        terms = [scope.agent, scope.since, options.allow_effects, str(options.ignore), options.allow_masks]
        super().__init__(pool, draft, options, scheduler, confirm, verify, terms)
        self._scope = scope
        self.entries = self._sample_cache.entries(self._key)
        self.kept = len(self.entries)
        self._calls = self.estimate.calls_and_cost()[0]
        # Whether one record should stay as an example, which only the reader of the verdicts can pick.
        self.keeps_records = False

    def cheapest(self) -> Spend:
        """A fork that is cut short is paid for twice, so it starts only if it is likely to fit."""
        with self._lock:
            spent = [entry for entry in self.entries if "outcome" in entry]
        calls = max((entry["calls"] for entry in spent), default=self._calls)
        return Spend(calls, min((entry["cost"] or 0 for entry in spent), default=0))

    def draw(self) -> SampleFailure | None:
        fork = self._new_fork()
        stays = False
        try:
            entry = self._entry_of(fork)
            if isinstance(entry, SampleFailure):
                return entry
            stays = self.keeps_records and "outcome" in entry
            with self._lock:
                self.entries.append(entry)
                # What cost nothing is tried again next time, when its cause may have been put right.
                if fork.result:
                    self._sample_cache.add(self._key, entry)
            return None
        finally:
            if fork.result and not stays:
                discard(fork.result.path)

    def _entry_of(self, fork: ForkRun) -> Json | SampleFailure:
        try:
            result, session, spend = self._run(fork)
        except RerunMismatch as error:
            return {"uncounted": squeeze(str(error), _LONGEST_REASON)}
        if fork.stop and fork.stop.cause == "cancelled":
            raise Cancelled("it was cancelled")
        children = list(children_of(session))
        for note in result.notes:
            if note.startswith(BLOCKED_WHILE_LIVE):
                attempt = squeeze(note.removeprefix(BLOCKED_WHILE_LIVE), _LONGEST_REASON)
                return {"uncounted": f"{attempt}, which only --allow-effects permits", "blocked": attempt}
        if effect := self._new_effect([session, *children]):
            self.error = f"it acted outside the workspace: {effect}"
            return {"uncounted": self.error, "effect": effect}
        if fork.stop and fork.stop.cause != "steps":
            return failures.of_stop(fork.stop)
        has_ended = session.status != "incomplete" and not fork.stop
        if has_ended and (failure := failure_of(session, has_children=bool(children))):
            if failure.kind != "rejected":
                return failure
            if not self._ends_as_recorded(session):
                return {"uncounted": squeeze(failure.message, _LONGEST_REASON)}
        outcome = self._scope.of_fork(session, children, self.draft.point.step)
        if reason := self._why_uncounted(result, session) or ("" if outcome else "it gave no last reply"):
            return {"uncounted": squeeze(reason, _LONGEST_REASON)}
        live = answered(live_turns(session))
        # Steps that run together may come in another order.
        together = live[: 1 + sum(call.step is not None for call in self.draft.point.under_way)]
        return {
            "record": result.id,
            "calls": spend.calls,
            "cost": spend.dollars,
            "outcome": outcome,
            "crashed": bool(error_of(session.record)),
            "verified": result.verified,
            "first": [[turn.turn_number, turn.api, turn.response] for turn in together],
            "departs": self._first_other_action(session),
        }

    def _new_effect(self, with_children: list[Session]) -> str | None:
        """Temporary folders are not guarded, and a file there that is added to is no scratch file."""
        live = [turn.timestamp.timestamp() for turn in live_turns(with_children[0])]
        effects = () if self._options.allow_effects or not live else outside_effects(with_children)
        added = (effect for effect in effects if effect.operation == "append" and effect.time >= min(live))
        return next((effect.description for effect in added), None)

    def _ends_as_recorded(self, fork: Session) -> bool:
        """A run whose failure was a crash is repeated by a fork that crashes in the same way."""
        ours, theirs = error_of(fork.record), error_of(self.draft.session.record)
        return bool(ours and theirs and ours.partition(":")[0] == theirs.partition(":")[0])

    def _why_uncounted(self, result: ForkResult, fork: Session) -> str | None:
        if result.stopped:
            return result.stopped
        if result.error and not self._ends_as_recorded(fork):
            return f"the agent crashed: {result.error}"
        if self.draft.point.step not in fork.record.attempts:
            return "the agent did not make the step's request"
        if fork.record.metadata.gaps and not self.draft.session.record.metadata.gaps:
            return "its record has gaps, so a step may be missing"
        return _why_unverified(result.verified) if self._verify else None

    def _first_other_action(self, fork: Session) -> int | None:
        parent = self.draft.session
        for turn in answered(live_turns(fork)):
            if turn.turn_number not in parent.record.attempts:
                return None
            if reply_of(turn).tool_calls != reply_of(parent.turn(turn.turn_number)).tool_calls:
                return turn.turn_number
        return None


class VerifiedReruns(Subject):
    """The recorded run with every reply served, so that --verify can judge the files that it left."""

    seconds_after_cancel = 10

    def __init__(
        self,
        scope: OutcomeScope,
        options: ForkOptions,
        scheduler: Scheduler,
        confirm: Confirm | None,
        verify: str,
    ) -> None:
        super().__init__()
        self._record, self._options, self._verify = scope.session.record, options, verify
        self._scheduler, self._cache = scheduler, scheduler.cache_of(scope.session.session_id)
        self._program = Program.find(self._record, options, confirm, may_hold_masks=options.allow_masks)
        self._key = self._cache.key(
            "rerun", str(options.command), options.setup, options.current_paths, verify
        )
        if scheduler.budget.fresh:
            self.finish()
        self.entries = self._cache.entries(self._key)

    def cheapest(self) -> Spend:
        return Spend()

    def draw(self) -> SampleFailure | None:
        quiet, settings = (
            Callbacks(is_cancelled=self._scheduler.callbacks.is_cancelled),
            self._options.player_settings(),
        )
        findings, status = restart(self._record, self._program, settings, quiet, None, self._verify)
        quiet.raise_if_cancelled()
        if status == INTERRUPTED:
            raise KeyboardInterrupt
        verified = findings.verified.value and dict(findings.verified.value)
        mismatch = next((found["message"] for found in findings.mismatches), None)
        if reason := mismatch or _why_unverified(verified or None):
            self.entries.append({"uncounted": squeeze(reason, _LONGEST_REASON)})
        else:
            self.entries.append(entry := {"verified": verified})
            self._cache.add(self._key, entry)
        return None

    def finish(self) -> None:
        self._cache.forget(self._key)


def _why_unverified(verified: Json | None) -> str | None:
    if verified is None:
        return "--verify did not run"
    is_cut_short = verified["exit_code"] is None or verified["exit_code"] < 0
    return f"--verify was cut short ({describe_ending(verified)})" if is_cut_short else None


def discard(record: Path) -> None:
    """Only for the record of a fork that this search made."""
    with suppress(TimeMachineError, OSError):
        delete_run(record, record.parent.parent)
