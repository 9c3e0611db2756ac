"""Turn the forks that a search asks for into verdicts, from the sample cache where it has them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit
from context_time_machine.records.format.layout import records_folder, store_root
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.experiments.compare.verifying import verify_command, why_never_started
from context_time_machine.replay.experiments.diagnose.bisection import Contrast
from context_time_machine.replay.experiments.diagnose.conclusions import Unforkable
from context_time_machine.replay.experiments.diagnose.fork_subjects import (
    OutcomeForks,
    VerifiedReruns,
    discard,
)
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.outcome import OutcomeScope, outcome_reply
from context_time_machine.replay.experiments.diagnose.result import ConfirmedSide, ForkTally, FreshTest
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling.checks import Reply
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import learn_prices
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.result import error_of

# A step is given up once so many of its forks have no verdict, if those are also most of them.
_MOST_UNCOUNTED = 3
# The search is given up after so many such steps: fewer if no fork at all has had a verdict.
_MOST_GIVEN_UP, _MOST_GIVEN_UP_AT_FIRST = 12, 5
# The blocked forks may be just those that would pass, so a search may leave out only a small share.
_MOST_BLOCKED_SHARE = 0.1


class JudgedFork(NamedTuple):
    passed: bool
    # The replies of its step, and of the steps that ran together with that.
    first: dict[int, Reply]
    # The first step at which it called other tools than the recorded run.
    departs: int | None


@dataclass(eq=False)
class ForkPool:
    """Forks from one step with the same edits, which share no sample with any other pool."""

    step: int | None
    is_edited: bool
    subject: OutcomeForks | VerifiedReruns | None
    error: str | None = None
    judged: list[JudgedFork] = field(default_factory=list)
    uncounted: list[str] = field(default_factory=list)
    # The record of a fork that passed.
    example: Path | None = None

    @property
    def tally(self) -> PassCount:
        return PassCount(sum(fork.passed for fork in self.judged), len(self.judged))

    @property
    def used(self) -> int:
        return len(self.judged) + len(self.uncounted)


def fresh_test(claim: Literal["step", "fix"], pools: Sequence[ForkPool], contrast: Contrast) -> FreshTest:
    better, worse = (
        ConfirmedSide(
            description=f"{'fixed' if pool.is_edited else 'unchanged'} forks from step {pool.step}"
            if pool.step
            else "the recorded run",
            step=pool.step,
            passes=tally.passes,
            samples=tally.samples,
            record=pool.example.name if pool.example and contrast.holds else None,
        )
        for pool, tally in zip(pools, (contrast.better, contrast.worse), strict=True)
    )
    return FreshTest(claim=claim, better=better, worse=worse, p_value=contrast.p_value, holds=contrast.holds)


class ForkPools:
    """Making one sends nothing."""

    def __init__(
        self, scheduler: Scheduler, scope: OutcomeScope, options: ProofOptions, confirm: Confirm | None
    ) -> None:
        self.scope, self._scheduler, self._options, self._confirm = scope, scheduler, options, confirm
        self.checker = Checker(scheduler, options.check, scope.session, options, confirm)
        self.draft = lru_cache(4)(partial(Draft, scope.session))
        self._verify = verify_command(options.check.commands, is_direct=False, has_setup=bool(options.setup))
        self._records = records_folder(store_root(options.dir))
        self._pools: dict[tuple[int | None, str, str], ForkPool] = {}

    def subject(self, step: int, name: str, edits: Sequence[Edit] = ()) -> OutcomeForks:
        """Raises BadInput if there can be no such fork."""
        session = self.scope.session
        learn_prices(self._scheduler.account, session, step)
        options = self._options.for_forks(sum(turn.turn_number >= step for turn in session.turns))
        draft = self.draft(step).plus(edits)
        return OutcomeForks(name, draft, options, self._scheduler, self._confirm, self._verify, self.scope)

    def pool(
        self, step: int | None, name: str, edits: Sequence[Edit] = (), *, keeps_one: bool = False
    ) -> ForkPool:
        """The step None is the recorded run itself, which has one subject for all its pools."""
        key = step, name if step else "", repr(list(edits))
        if key not in self._pools:
            pool = self._pools[key] = ForkPool(step, bool(edits), None)
            try:
                if step is not None:
                    pool.subject = self.subject(step, name, edits)
                    pool.subject.keeps_records = keeps_one
                elif self._verify:
                    options = self._options.for_forks(1)
                    pool.subject = VerifiedReruns(
                        self.scope, options, self._scheduler, self._confirm, self._verify
                    )
            except BadInput as error:
                pool.error = error.worded("flag")
        return self._pools[key]

    def sample(self, pools: Sequence[ForkPool], count: int) -> list[PassCount]:
        """So many more verdicts of each, unless it is given up. Raises Halted."""
        before = [pool.tally for pool in pools]
        self._scheduler.activity = (
            f"forking from step {pools[0].step}" if pools[0].step else "checking the run"
        )
        goals = {pool: len(pool.judged) + count for pool in pools}
        while lacking := {
            pool: goal - len(pool.judged)
            for pool, goal in goals.items()
            if len(pool.judged) < goal and not pool.error
        }:
            wanted = [
                pool.subject
                for nth in range(max(lacking.values()))
                for pool, more in lacking.items()
                if pool.subject and len(pool.subject.entries) <= pool.used + nth < pool.used + more
            ]
            # Under a cap on cost, forks that run together might all be cut short. A new fork may also turn
            # out to have an effect, which must not happen again, so the first goes alone.
            is_wary = self._options.max_cost is not None and not self._options.concurrency
            for batch in ([subject] for subject in wanted) if is_wary else (wanted[:1], wanted[1:]):
                if not self._why_effects_end_it():
                    self._scheduler.collect(batch)
            for pool, more in lacking.items():
                self._judge(pool, more)
            if reason := self._why_effects_end_it():
                raise Unforkable(reason)
        self._stop_if_hopeless()
        return [
            PassCount(pool.tally.passes - old.passes, pool.tally.samples - old.samples)
            for pool, old in zip(pools, before, strict=True)
        ]

    def unchanged(self, step: int) -> list[JudgedFork]:
        return [fork for pool in self._unchanged()[step] for fork in pool.judged]

    def tallies(self) -> list[ForkTally]:
        return [
            ForkTally(
                step=step,
                passes=sum(pool.tally.passes for pool in pools),
                samples=sum(pool.tally.samples for pool in pools),
                uncounted=sum(len(pool.uncounted) for pool in pools),
                error=next((pool.error for pool in pools if pool.error), None),
            )
            for step, pools in sorted(self._unchanged().items())
            if any(pool.used or pool.error for pool in pools)
        ]

    @property
    def count(self) -> int:
        return sum(pool.used for pool in self._pools.values() if pool.step)

    def why_verify_never_started(self) -> str | None:
        return why_never_started(entry.get("verified") for entry in self._entries())

    def notes(self) -> Iterator[str]:
        forked = [pool for pool in self._pools.values() if pool.step]
        reasons = Counter(reason for pool in forked for reason in pool.uncounted)
        for reason, _ in reasons.most_common(1):
            yield f"{plural(reasons.total(), 'fork')} had no verdict. Most often: {reason.rstrip('.')}."
        if error := next((pool.error for pool in self._pools.values() if not pool.step and pool.error), None):
            yield f"The recorded run could not be checked, and is taken to have failed: {error.rstrip('.')}."
        if reused := sum(
            min(pool.used, pool.subject.kept) for pool in forked if isinstance(pool.subject, OutcomeForks)
        ):
            yield f"{plural(reused, 'fork')} came from an unfinished run, at no cost; --fresh starts again."
        yield from self.checker.notes()

    def finish(self, shown: Sequence[str | None]) -> None:
        """Forgets the samples, and removes the records but for those that the result names.

        Those that led to an effect stay, so that the same command stops there without repeating it.
        """
        forgets = not self._effect()
        for pool in self._pools.values():
            if pool.subject and forgets:
                pool.subject.finish()
            if pool.example and pool.example.name not in shown:
                discard(pool.example)

    def _unchanged(self) -> defaultdict[int, list[ForkPool]]:
        by_step = defaultdict[int, list[ForkPool]](list)
        for pool in self._pools.values():
            if pool.step and not pool.is_edited:
                by_step[pool.step].append(pool)
        return by_step

    def _judge(self, pool: ForkPool, count: int) -> None:
        entries = pool.subject.entries[pool.used : pool.used + count] if pool.subject else [{}] * count
        if pool.step is None:
            recorded = {
                "outcome": self.scope.recorded(),
                "crashed": bool(error_of(self.scope.session.record)),
            }
            entries = [recorded | entry for entry in entries]
        replies = [outcome_reply(entry["outcome"]) if self._may_pass(entry) else None for entry in entries]
        self.checker.ask(reply for reply in replies if reply is not None)
        for entry, reply in zip(entries, replies, strict=True):
            verdict = False if reply is None else self.checker.verdict(reply)
            if "uncounted" in entry:
                pool.uncounted.append(entry["uncounted"])
            elif verdict is None:
                assert reply is not None
                pool.uncounted.append(self.checker.why_unsure(reply))
            else:
                first = {step: Reply.read(api, body) for step, api, body in entry.get("first", ())}
                pool.judged.append(JudgedFork(verdict, first, entry.get("departs")))
            if "record" in entry and (record := self._records / Path(entry["record"]).name).is_dir():
                if verdict and not pool.example:
                    pool.example = record
                else:
                    discard(record)
        if len(pool.uncounted) >= max(_MOST_UNCOUNTED, 2 * len(pool.judged)):
            pool.error = pool.uncounted[-1]
        pool.error = pool.error or (pool.subject.error if pool.subject else None)

    def _may_pass(self, entry: Json) -> bool:
        if "uncounted" in entry or entry["crashed"]:
            return False
        return not self._verify or entry["verified"]["exit_code"] == 0

    def _entries(self) -> Iterator[Json]:
        return (entry for pool in self._pools.values() if pool.subject for entry in pool.subject.entries)

    def _effect(self) -> str | None:
        return next((entry["effect"] for entry in self._entries() if "effect" in entry), None)

    def _why_effects_end_it(self) -> str | None:
        if effect := self._effect():
            return (
                f"since a fork acted outside the workspace ({effect}), and more would repeat that; "
                "--allow-effects permits it"
            )
        entries = list(self._entries())
        blocked = [entry["blocked"] for entry in entries if "blocked" in entry]
        if len(blocked) < max(_MOST_UNCOUNTED, _MOST_BLOCKED_SHARE * len(entries)):
            return None
        return (
            f"since {len(blocked)} forks were kept from acting outside the workspace, and so have no "
            f"verdict: {blocked[-1]}. --allow-effects lets every fork do that"
        )

    def _stop_if_hopeless(self) -> None:
        forked = [pool for pool in self._pools.values() if pool.step and not pool.is_edited]
        errors = [pool.error for pool in forked if pool.error]
        if len(errors) >= (
            _MOST_GIVEN_UP if any(pool.judged for pool in forked) else _MOST_GIVEN_UP_AT_FIRST
        ):
            raise Unforkable(
                f"since the forks from {len(errors)} steps had no verdict: {errors[-1].rstrip('.')}"
            )
