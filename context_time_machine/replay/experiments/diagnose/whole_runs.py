"""A proof that forks the run to its end: first for the decisive step, and then for its fix."""

from collections.abc import Sequence
from dataclasses import replace

from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.common.wording import some_of, step_ranges
from context_time_machine.replay.experiments.diagnose import conclusions
from context_time_machine.replay.experiments.diagnose.belief import sum_of
from context_time_machine.replay.experiments.diagnose.bisection import SEARCH, Bisection, Drop, Ending
from context_time_machine.replay.experiments.diagnose.blaming import Blamer, repairs_of
from context_time_machine.replay.experiments.diagnose.conclusions import Unforkable
from context_time_machine.replay.experiments.diagnose.fixes import Fixes
from context_time_machine.replay.experiments.diagnose.forks import ForkPools, fresh_test
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.result import Proof
from context_time_machine.replay.experiments.diagnose.step_checks import StepCheck, repeats
from context_time_machine.replay.experiments.sampling.checks import Reply, reply_of
from context_time_machine.replay.experiments.sampling.scheduler import Halted, interrupted_by_any_signal
from context_time_machine.replay.experiments.sampling.statistics import USUALLY, PassCount, p_phrase

# Unchanged forks that pass less often than this leave room for a systematic fault.
_SELDOM = 0.25


class WholeRunProof:
    """Making one sends nothing."""

    def __init__(
        self,
        forks: ForkPools,
        blamer: Blamer,
        options: ProofOptions,
        steps: list[int],
        good_action: StepCheck | None,
    ) -> None:
        """`steps` are those that may be forked."""
        self._forks, self._blamer, self._options, self._steps = forks, blamer, options, steps
        self._scope, self._session = forks.scope, forks.scope.session
        self._fixes = Fixes(forks, blamer, options, good_action)
        self._bisection: Bisection | None = None
        # What is known so far, for a search that is stopped.
        self._decided: Proof | None = None

    def run(self, suspects: Sequence[Suspect]) -> Proof:
        is_resumable = False
        try:
            with interrupted_by_any_signal():
                proof = self._search(suspects)
        except Halted as halted:
            is_resumable, proof = not isinstance(halted, Unforkable), self._stopped(halted)
        drops = self._bisection.drops if self._bisection else []
        tests = [
            fresh_test("step", [self._forks.pool(step, drop.pool) for step in drop[:2]], drop.contrast)
            for drop in drops
        ] + self._fixes.confirmations
        # More samples may settle what was too close to call, and those so far then count again.
        if not is_resumable and proof.outcome != "too_few_samples":
            self._forks.finish([test.better.record for test in tests])
        return replace(
            proof,
            check=self._options.check.flags,
            fork_points=self._forks.tallies(),
            forks=self._forks.count,
            confirmations=tests,
            notes=[*proof.notes, *self._fixes.notes, *self._forks.notes()],
        )

    def _search(self, suspects: Sequence[Suspect]) -> Proof:
        if self._scope.since:
            return self._fixes.anywhere(self._steps, suspects) or conclusions.passes_by_earlier_calls(
                self._scope
            )
        left = {turn.turn_number: count for count, turn in enumerate(self._session.turns[::-1], 1)}
        calls = {step: left[step] for step in self._steps}
        suspicion = {suspect.step: suspect.score**2 for suspect in suspects}
        self._bisection = bisection = Bisection(calls, suspicion, self._fork, self._options.samples or 0)
        ending = bisection.run()
        if ending in ("run_passes", "flaky_check"):
            return conclusions.about_the_recorded_run(bisection.tallies[None])
        if ending == "drop":
            return self._unless_in_a_child(self._explain(bisection.drops[-1], suspects), bisection.drops[-1])
        if ending == "no_forks":
            errors = [point.error for point in self._forks.tallies() if point.error]
            raise Unforkable(f"since no step could be forked: {errors[-1].rstrip('.')}")
        if unstarted := self._forks.why_verify_never_started():
            raise Unforkable(f"since {unstarted}")
        is_systematic = (self._passes(self._steps).rate or 0) < _SELDOM and not self._is_close(bisection)
        proof = self._fixes.anywhere(self._steps, suspects) if is_systematic else None
        return proof or self._without_a_step(ending, bisection)

    def _fork(self, steps: Sequence[int | None], count: int, pool: str) -> list[PassCount]:
        pools = [
            self._forks.pool(step, pool, keeps_one=pool != SEARCH and step == steps[0]) for step in steps
        ]
        return self._forks.sample(pools, count)

    def _explain(self, drop: Drop, suspects: Sequence[Suspect]) -> Proof:
        following, seen = drop.following, _in_figures(drop)
        passing = [fork for fork in self._forks.unchanged(drop.step) if fork.passed]
        steps = self._steps_between(drop)
        # Of steps that ran together, one whose reply a passing fork repeated did no harm.
        replies = [reply for fork in passing for reply in fork.first.values()]
        changed = [
            step for step in steps if not any(repeats(reply, self._recorded(step)) for reply in replies)
        ]
        if len(steps) > 1 and (len(changed) != 1 or changed[0] > drop.step):
            return Proof(
                outcome="range",
                step_range=(steps[0], steps[-1]),
                conclusion=f"Forks cannot tell apart {step_ranges(steps)}, where the run is decided: {seen}.",
            )
        step = changed[0] if len(steps) > 1 else next(iter(steps), drop.step)
        recorded, command = self._recorded(step), self._blamer.fork_command(step, [])
        is_alike = 2 * sum(
            step in fork.first and repeats(fork.first[step], recorded) for fork in passing
        ) > len(passing)
        if is_alike and not following and len(steps) == 1:
            return Proof(
                outcome="flaky_check",
                conclusion=f"Forks from the last step pass with the very reply that was recorded: {seen}. "
                "So what varies is a tool, the program or the check, and no step of the model.",
            )
        said = f"Step {step} decides the run: {seen}."
        decided = Proof(outcome="step_only", conclusion=said, decisive_step=step, next_command=command)
        if not self._scope.children_between(drop.step, following):
            self._decided = decided
        if is_alike and len(steps) == 1:
            why = "They pass with the recorded action, so what varies is a tool or a process that ran then."
            return replace(decided, conclusion=f"{said} {why}")
        return self._blamed(decided, step, drop, suspects)

    def _unless_in_a_child(self, proof: Proof, drop: Drop) -> Proof:
        """A child's steps are no fork points, so only a confirmed fix tells its parent's step from them."""
        children = self._scope.children_between(drop.step, drop.following)
        if not children or proof.outcome == "cause":
            return proof
        return Proof(
            outcome="range",
            step_range=proof.step_range or (drop.step, drop.step),
            conclusion=f"The run is decided at step {drop.step}, or in a child process that called a model "
            f"after it ({some_of(children)}): {_in_figures(drop)}.",
        )

    def _blamed(self, decided: Proof, step: int, drop: Drop, suspects: Sequence[Suspect]) -> Proof:
        forks = self._forks.unchanged(drop.step)
        target = self._fixes.check_for(step, [fork for fork in forks if fork.passed])
        replies = [fork.first[step] for fork in forks if step in fork.first]
        rates = [self._passes([drop.step])]
        if target and replies and not target.check.statements:
            rates.append(PassCount(sum(map(target.check.passes, replies)), len(replies)))
        unchanged = max(rates, key=lambda tally: tally.rate or 0)
        if target and (unchanged.rate or 0) < USUALLY:
            if proof := self._fixes.at(target, repairs_of(suspects)):
                return proof
            if (blamed := self._fixes.latest) and blamed.report.outcome == "control_passes":
                unchanged = blamed.report.experiments[0].tally
        outcome, why = conclusions.without_a_culprit(unchanged)
        if target is None and outcome != "chance":
            why = "The replies of the forks that passed have nothing in common to search its context by."
        return replace(
            decided,
            outcome=outcome,
            conclusion=f"{decided.conclusion} {why}",
            step_check=target.description if target else None,
            experiments=self._fixes.latest.report.experiments if self._fixes.latest else [],
        )

    def _steps_between(self, drop: Drop) -> list[int]:
        """Those that the one fork makes anew, and the other is served."""

        def served_at(step: int | None) -> set[int]:
            if step is None:
                return {turn.turn_number for turn in self._session.turns}
            return {call.step for call in self._forks.draft(step).point.served if call.step}

        return sorted(served_at(drop.following) - served_at(drop.step))

    def _without_a_step(self, ending: Ending, bisection: Bisection) -> Proof:
        if self._is_close(bisection):
            drop = min(bisection.drops, key=lambda drop: drop.contrast.p_value)
            return Proof(
                outcome="too_few_samples",
                step_range=bisection.likely_range(),
                conclusion=f"No step is confirmed: {drop.contrast.better} fresh forks from step {drop.step} "
                f"pass, against {drop.contrast.worse} after it, which could be chance.",
            )
        tried = [point.step for point in self._forks.tallies() if point.samples]
        if ending == "never_passes":
            searched = self._fixes.searched
            fixes = (
                f"No fix was found at {step_ranges(searched)}." if searched else "There was no fix to try."
            )
            is_first = tried[0] == self._session.turns[0].turn_number
            return Proof(
                outcome="nothing_helps",
                conclusion=f"Unchanged forks from step {tried[0]} on pass in {self._passes(tried)} tries, so "
                f"the failure is systematic{'' if is_first else ', or was decided earlier'}, or the check "
                f"cannot be met. {fixes}",
            )
        halves = filter(None, (tried[: len(tried) // 2], tried[len(tried) // 2 :]))
        seen = ", and ".join(
            f"{self._passes(half)} from {step_ranges(range(half[0], half[-1] + 1))}" for half in halves
        )
        return Proof(
            outcome="no_single_step",
            conclusion=f"No one step was shown to decide the run. Forks pass in {seen}.",
        )

    def _stopped(self, halted: Halted) -> Proof:
        proof = conclusions.stopped(halted, self._options)
        if decided := self._decided:
            conclusion = f"{decided.conclusion} {proof.conclusion}"
            return replace(proof, conclusion=conclusion, decisive_step=decided.decisive_step)
        return replace(proof, step_range=self._bisection.likely_range() if self._bisection else None)

    def _passes(self, steps: Sequence[int]) -> PassCount:
        chosen = set(steps)
        return sum_of(
            [
                PassCount(point.passes, point.samples)
                for point in self._forks.tallies()
                if point.step in chosen
            ]
        )

    def _recorded(self, step: int) -> Reply:
        return reply_of(self._session.turn(step))

    @staticmethod
    def _is_close(bisection: Bisection) -> bool:
        return any(drop.contrast.is_close for drop in bisection.drops)


def _in_figures(drop: Drop) -> str:
    better, worse, p_value = drop.contrast
    after = f"from step {drop.following}" if drop.following else "checks of the recorded run"
    return f"{better} fresh forks from step {drop.step} pass, against {worse} {after} ({p_phrase(p_value)})"
