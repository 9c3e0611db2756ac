"""Look for a change to a step that mends the run's outcome, and confirm it on fresh forks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_time_machine.analysis.actions.calls import ToolAction, actions_of
from context_time_machine.analysis.suspects.findings import Repair, Suspect
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.history.edits import Edit, RestoreMessage, SetParameter, SetSystem
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.diagnose import step_checks
from context_time_machine.replay.experiments.diagnose.bisection import contrast_of
from context_time_machine.replay.experiments.diagnose.blaming import NO_COMMAND, Blamed, Blamer, repairs_of
from context_time_machine.replay.experiments.diagnose.forks import ForkPools, JudgedFork, fresh_test
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.outcome import answered
from context_time_machine.replay.experiments.diagnose.result import FreshTest, Proof
from context_time_machine.replay.experiments.diagnose.step_checks import StepCheck
from context_time_machine.replay.experiments.sampling.checks import Reply, reply_of
from context_time_machine.replay.experiments.sampling.statistics import p_phrase

_MOST_REPAIRS, _MOST_SUSPECTS = 4, 2
# A repair is worth confirming once so many of its forks pass, and is dropped after so many.
_PROMISING, _MOST_SCREENED = 2, 4
# These mean the same at any later step of the agent.
_MOVABLE = (RestoreMessage, SetSystem, SetParameter)


class Fixes:
    def __init__(
        self, forks: ForkPools, blamer: Blamer, options: ProofOptions, good_action: StepCheck | None
    ) -> None:
        self._forks, self._blamer, self._options, self._good_action = forks, blamer, options, good_action
        self._scope, self._session = forks.scope, forks.scope.session
        self.confirmations: list[FreshTest] = []
        self.latest: Blamed | None = None
        self.notes: list[str] = []
        # The steps at which a repair or `blame` was tried.
        self.searched: set[int] = set()

    def at(self, target: StepCheck, repairs: Sequence[Repair]) -> Proof | None:
        """What `blame` finds for the one reply counts only if it also mends the outcome."""
        try:
            search = self._blamer.prepared(target, repairs)
        except BadInput as error:
            self.notes.append(f"Step {target.step} could not be sent again: {error.worded('flag')}.")
            return None
        self.searched.add(target.step)
        self.latest = blamed = self._blamer.blame(target, search)
        report = blamed.report
        if report.outcome == "stopped":
            self.notes.append(f"Step {target.step}: {report.conclusion}")
        if report.outcome != "cause" or not self._scope.admits(report.culprits):
            return None
        if hidden := self._hidden_action(target.step, report.culprits):
            self.notes.append(
                f"The last reply changes if it is not shown the result of step {hidden.step}'s call to "
                f"{squeeze(hidden.name, 40)}. That hides what the run did, so it is not taken for a fix."
            )
            return None
        proof = self._confirmed(target.step, blamed.edits, report.culprits)
        if proof is None:
            self.notes.append(
                f"A change to the context altered step {target.step}, but was not shown to mend the outcome."
            )
        return proof and replace(proof, step_check=target.description, experiments=report.experiments)

    def anywhere(self, steps: Sequence[int], suspects: Sequence[Suspect]) -> Proof | None:
        """For a run whose unchanged forks fail, at the `steps` that can be forked."""
        allowed = {*steps} & {turn.turn_number for turn in answered(self._session.turns)}
        for repair in [repair for repair in repairs_of(suspects) if repair.step in allowed][:_MOST_REPAIRS]:
            self.searched.add(repair.step)
            if proof := self._by_repair(repair, allowed):
                return proof
        found = (self.at(target, repairs_of(suspects)) for target in self._guesses(allowed, suspects))
        return next(filter(None, found), None)

    def check_for(self, step: int, passing: Sequence[JudgedFork]) -> StepCheck | None:
        """The soundest that tells the recorded reply from those of the forks that passed."""
        replies = [fork.first[step] for fork in passing if step in fork.first]
        stated = [step_checks.from_the_outcome(self._scope, self._options.check, step), self._good_action]
        for target in stated:
            if target and target.step == step and 2 * sum(map(target.check.passes, replies)) > len(replies):
                return target
        return step_checks.from_forks(step, self._recorded(step), replies)

    def _hidden_action(self, step: int, culprits: Sequence[Culprit]) -> ToolAction | None:
        """A last reply that is not told of a wrong write may pass a check on text, and the write stays."""
        if step != self._scope.ending.turn_number or self._recorded(step).tool_calls:
            return None
        removed = {culprit.content.strip() for culprit in culprits if culprit.action in ("remove", "replace")}
        for action in actions_of(self._session):
            if action.result and action.result.text.strip() in removed and action.effect.changes:
                return action
        return None

    def _by_repair(self, repair: Repair, allowed: set[int]) -> Proof | None:
        if not (passing := self._screened(repair)):
            return None
        # A repair stays in force, so the step that it changes may be a later one.
        later = min((fork.departs or self._scope.ending.turn_number) for fork in passing)
        agents = {self._session.turn(step).agent_name for step in (repair.step, later) if step in allowed}
        is_movable = all(isinstance(edit, _MOVABLE) for edit in repair.edits) and len(agents) == 1
        if later > repair.step and later in allowed and is_movable:
            moved = replace(repair, step=later)
            repair, passing = (moved, there) if (there := self._screened(moved)) else (repair, passing)
        target = self.check_for(repair.step, passing)
        if target and (proof := self.at(target, [repair])):
            return proof
        if self._scope.since or not (proof := self._confirmed(repair.step, repair.edits, [])):
            return None
        test = self.confirmations[-1]
        return replace(
            proof,
            outcome="range",
            decisive_step=None,
            step_range=(repair.step, max(later, repair.step)),
            conclusion=f"A change from step {repair.step} on mends the run ({repair.description}): "
            f"{_in_figures(test)}. No one reply was shown to be the one that it changes.",
        )

    def _screened(self, repair: Repair) -> list[JudgedFork]:
        """The forks that passed, if enough did."""
        pool = self._forks.pool(repair.step, "repair", repair.edits)
        while pool.tally.passes < _PROMISING and pool.tally.samples < _MOST_SCREENED and not pool.error:
            self._forks.sample([pool], _PROMISING)
        return [fork for fork in pool.judged if fork.passed] if pool.tally.passes >= _PROMISING else []

    def _guesses(self, allowed: set[int], suspects: Sequence[Suspect]) -> Iterator[StepCheck]:
        good, check = self._good_action, self._options.check
        leading = [suspect.step for suspect in suspects if suspect.step in allowed][:_MOST_SUSPECTS]
        for step in dict.fromkeys([*([good.step] if good else []), *leading, self._scope.ending.turn_number]):
            if step in allowed:
                target = good if good and good.step == step else None
                target = target or step_checks.from_the_outcome(self._scope, check, step)
                if target := target or step_checks.acting_otherwise(self._scope, step):
                    yield target

    def _confirmed(self, step: int, edits: Sequence[Edit], culprits: list[Culprit]) -> Proof | None:
        name = f"fix {len(self.confirmations) + 1}"
        pools = [
            self._forks.pool(step, name, edits, keeps_one=True),
            self._forks.pool(step, f"control of {name}"),
        ]
        contrast = contrast_of(lambda count: self._forks.sample(pools, count), self._options.samples or 0)
        self.confirmations.append(test := fresh_test("fix", pools, contrast))
        if not contrast.holds:
            return None
        command = self._blamer.fork_command(step, edits)
        changes = "one change" if len(culprits) == 1 else plural(len(culprits), "change")
        return Proof(
            outcome="cause",
            conclusion=f"Step {step} decides the run, and {changes} to its context can mend it: "
            f"{_in_figures(test)}.",
            decisive_step=step,
            culprits=culprits,
            edits=[edit.to_dict() for edit in edits],
            next_command=command,
            notes=[] if command else [NO_COMMAND],
        )

    def _recorded(self, step: int) -> Reply:
        return reply_of(self._session.turn(step))


def _in_figures(test: FreshTest) -> str:
    fixed, control = (f"{side.passes} of {side.samples}" for side in (test.better, test.worse))
    return f"{fixed} fresh forks pass, against {control} unchanged ({p_phrase(test.p_value)})"
