"""The endings that a proof may have by either method."""

from context_time_machine.replay.experiments.diagnose.outcome import OutcomeScope
from context_time_machine.replay.experiments.diagnose.result import Proof, ProofOutcome
from context_time_machine.replay.experiments.sampling.scheduler import Halted
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.experiments.sampling.statistics import PassCount


class Unforkable(Halted):
    """The forks cannot go on as they are, so the same command would not get further."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, is_error=True)


def stopped(halted: Halted, budget: Budget) -> Proof:
    resuming = "" if isinstance(halted, Unforkable) else f"; {budget.how_to_resume}"
    error = str(halted) if halted.is_error else None
    return Proof(outcome="stopped", conclusion=f"The search stopped {halted}{resuming}.", error=error)


def about_the_recorded_run(judged: PassCount) -> Proof:
    """For one that passed at least once."""
    if judged.passes == judged.samples:
        conclusion = "The recorded run passes this check, so the check does not catch what went wrong."
        return Proof(outcome="run_passes", conclusion=conclusion)
    return Proof(
        outcome="flaky_check",
        conclusion=f"The check is flaky: the recorded run itself, with the same replies, passes {judged} "
        "times. No step is to blame for that.",
    )


def passes_by_earlier_calls(scope: OutcomeScope) -> Proof:
    return Proof(
        outcome="run_passes",
        conclusion=f"The recorded run passes this check by its tool calls before step {scope.since}, and "
        "nothing that it lost was shown to matter after that. Give a check that only a good run meets.",
    )


def without_a_culprit(unchanged: PassCount) -> tuple[ProofOutcome, str]:
    """For a decisive step, with how often it goes well as it is."""
    if 2 * unchanged.passes >= unchanged.samples:
        return (
            "chance",
            "The unchanged step usually goes well, so this was chance, and no message is to blame.",
        )
    return "step_only", "No change to its context that was tried does reliably better."
