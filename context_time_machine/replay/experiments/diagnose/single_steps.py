"""A proof that only sends single steps again. It runs no tool and starts no program."""

from collections.abc import Sequence
from dataclasses import replace

from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.common.errors import BadInput
from context_time_machine.replay.callbacks import Quote
from context_time_machine.replay.experiments.diagnose import conclusions, step_checks
from context_time_machine.replay.experiments.diagnose.blaming import NO_COMMAND, Blamed, Blamer, repairs_of
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.outcome import (
    OutcomeScope,
    answered,
    outcome_reply,
)
from context_time_machine.replay.experiments.diagnose.result import Proof
from context_time_machine.replay.experiments.diagnose.step_checks import StepCheck
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling.checks import reply_of
from context_time_machine.replay.experiments.sampling.scheduler import Halted
from context_time_machine.replay.experiments.sampling.statistics import PassCount

_MOST_STEPS = 3
_JUDGINGS = 12
_EVASIVE = "The step's check only rules a call out, so a reply that gives up passes too; read the fork."
# The step itself is shown to be able to pass once so many fresh replies have, and such a share.
_ENOUGH_PASSES, _OFTEN = 4, 0.3


class SingleStepProof:
    """Making one sends nothing."""

    def __init__(
        self,
        blamer: Blamer,
        checker: Checker,
        scope: OutcomeScope,
        options: ProofOptions,
        suspects: Sequence[Suspect],
        good_action: StepCheck | None,
        why_not_forked: str | None,
    ) -> None:
        """`why_not_forked` is None if there is no check on the outcome, and so no need to."""
        self._blamer, self._checker, self._scope, self._options = blamer, checker, scope, options
        self._good_action, self._why_not_forked = good_action, why_not_forked
        self._targets = self._targets_for(suspects)
        self._first = blamer.prepared(self._targets[0], repairs_of(suspects)) if self._targets else None

    def quote(self) -> Quote:
        if self._first is None:
            return self._checker.added_to(Quote(what="a check of the recorded run", where="no model"), 1)
        quote = self._first.quote()
        what = f"step {self._targets[0].step} sent again, with {quote.what}; no tool runs"
        return replace(quote, what=what, cautions=[*self._about_the_method(), *quote.cautions])

    def run(self, suspects: Sequence[Suspect]) -> Proof:
        try:
            proof = self._about_the_recorded_run() or self._search(suspects)
        except Halted as halted:
            proof = conclusions.stopped(halted, self._options)
        notes = list(dict.fromkeys([*self._about_the_method(), *proof.notes]))
        return replace(proof, method="single_step", check=self._options.check.flags, notes=notes)

    def _about_the_method(self) -> list[str]:
        said = "Only single steps are sent again, so what would follow a better reply is not tested"
        return [f"{said}: {self._why_not_forked}."] if self._why_not_forked else []

    def _targets_for(self, suspects: Sequence[Suspect]) -> list[StepCheck]:
        scope, check, good = self._scope, self._options.check, self._good_action
        if not check:
            return [good] if good else []
        shunned = step_checks.shunned_tools(check)
        turns = answered(scope.session.turns) if shunned else []
        offending = (
            turn.turn_number
            for turn in turns
            if any(call.name in shunned for call in reply_of(turn).tool_calls)
        )
        leading = [suspect.step for suspect in suspects if suspect.step >= scope.since][: _MOST_STEPS - 1]
        steps = [next(offending, None), good and good.step, *leading, scope.ending.turn_number]
        found = (step_checks.from_the_outcome(scope, check, step) for step in dict.fromkeys(steps) if step)
        return list(filter(None, found))[:_MOST_STEPS]

    def _about_the_recorded_run(self) -> Proof | None:
        if not self._options.check:
            return None
        reply = outcome_reply(self._scope.recorded())
        self._checker.ask([reply])
        if self._checker.verdict(reply) is None:
            why = self._checker.why_unsure(reply)
            raise conclusions.Unforkable(f"since the recorded run is not known to fail the check: {why}")
        passes = sum(bool(self._checker.verdict(reply)) for _ in range(_JUDGINGS))
        return conclusions.about_the_recorded_run(PassCount(passes, _JUDGINGS)) if passes else None

    def _search(self, suspects: Sequence[Suspect]) -> Proof:
        tried, notes = list[Proof](), list[str]()
        for target in self._targets_for(suspects):
            first = self._first if self._targets and target.step == self._targets[0].step else None
            try:
                search = first or self._blamer.prepared(target, repairs_of(suspects))
            except BadInput as error:
                notes.append(f"Step {target.step} could not be sent again: {error.worded('flag')}.")
                continue
            tried.append(self._proof_from(self._blamer.blame(target, search)))
            if self._scope.admits(tried[-1].culprits) and tried[-1].decisive_step:
                return tried[-1]
        if self._scope.since:
            return conclusions.passes_by_earlier_calls(self._scope)
        if not tried:
            conclusion = "No one reply can show whether the run meets this check."
            return Proof(outcome="nothing_helps", conclusion=conclusion, notes=notes)
        return replace(tried[0], notes=[*tried[0].notes, *notes])

    def _proof_from(self, blamed: Blamed) -> Proof:
        (target, report, edits), options = blamed, self._options
        step, control = target.step, report.experiments[0].tally
        proof = Proof(
            outcome="too_few_samples" if report.outcome == "too_few_samples" else "nothing_helps",
            conclusion=f"Step {step} should {target.description}. {report.conclusion}",
            step_check=target.description,
            experiments=report.experiments,
            error=report.error,
            notes=report.notes,
        )
        is_direct = options.for_forks(1).is_direct(self._scope.session)
        if report.outcome == "cause":
            # Blame says so itself of a check that it can read.
            is_negative = target.check is not options.check and target.is_only_negative
            command = self._blamer.fork_command(step, edits, is_direct=is_direct)
            return replace(
                proof,
                outcome="cause",
                conclusion=report.conclusion,
                decisive_step=step,
                culprits=report.culprits,
                edits=[edit.to_dict() for edit in edits],
                next_command=command,
                notes=[*report.notes, *[_EVASIVE] * is_negative, *([] if command else [NO_COMMAND])],
            )
        if report.outcome == "stopped":
            return replace(proof, outcome="stopped", conclusion=report.conclusion)
        if report.outcome == "control_passes" or (
            control.passes >= _ENOUGH_PASSES and (control.rate or 0) >= _OFTEN
        ):
            outcome, why = conclusions.without_a_culprit(control)
            seen = (
                f"Step {step} failed when it was recorded, and passes in {control} replies when sent again."
            )
            command = self._blamer.fork_command(step, [], is_direct=is_direct)
            return replace(
                proof, outcome=outcome, conclusion=f"{seen} {why}", decisive_step=step, next_command=command
            )
        return proof
