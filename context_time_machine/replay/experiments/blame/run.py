"""`tm.blame`: the smallest change to a step's context that fixes its reply."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit, flags_for
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.experiments.blame import candidates
from context_time_machine.replay.experiments.blame.differences import Differences, counterpart
from context_time_machine.replay.experiments.blame.probes import Probes
from context_time_machine.replay.experiments.blame.search import (
    Confirmation,
    Search,
    control_is_unclear,
    sets_to_try,
)
from context_time_machine.replay.experiments.changes import Culprit, RestorableChange
from context_time_machine.replay.experiments.next_commands import (
    about_secret_headers,
    next_command,
    reference_to,
)
from context_time_machine.replay.experiments.sampling.scheduler import Halted
from context_time_machine.replay.experiments.sampling.setup import SamplingSetup, opened
from context_time_machine.replay.experiments.sampling.spending import CostEstimate
from context_time_machine.replay.experiments.sampling.statistics import USUALLY, p_phrase
from context_time_machine.replay.experiments.sampling.step_sampler import (
    DEFAULT_SAMPLES,
    Experiment,
    Outcome,
    StepSampler,
    experiment_from,
)

# With fewer, not even a perfect result could be confirmed.
_FEWEST_SAMPLES = 5
_CALLS_TO_SEARCH = 110


@dataclass(frozen=True, kw_only=True)
class BlameReport:
    """`culprits` is empty unless fresh samples confirmed them. `experiments` are those samples."""

    id: str
    step: int
    against: str | None
    against_step: int | None
    check: list[str]
    candidates: dict[str, int]
    culprits: list[Culprit]
    experiments: list[Experiment]
    outcome: Outcome
    conclusion: str
    error: str | None
    next_command: str | None
    calls: int
    reused: int
    cost: float | None
    notes: list[str]

    def to_dict(self) -> Json:
        return asdict(self)


def blame(
    record: Reference | Session,
    step: int,
    *,
    against: Reference | Session | None = None,
    against_step: int | None = None,
    **options: Any,
) -> BlameReport:
    """Search for the messages whose return or removal makes a step pass a check, such as `expect=`.

    The keyword arguments are the flags of `timemachine blame`.
    """
    setup = SamplingSetup.from_keywords(**options)
    good = None if against is None else opened(against, setup.directory)
    return BlameRun(opened(record, setup.directory), step, setup, good, against_step).run()


class BlameRun:
    def __init__(
        self, session: Session, step: int, setup: SamplingSetup, good: Session | None, good_step: int | None
    ) -> None:
        if not setup.check:
            raise BadInput(
                "blame needs a check that says what a good reply is; give --expect TEXT, --expect-regex, "
                "--expect-tool, one of their --expect-not forms, or --check module:function"
            )
        if good is None and good_step is not None:
            raise BadInput("--against-step is a step of the good run; name that run with --against")
        self._samples = max(_FEWEST_SAMPLES, setup.budget.samples or DEFAULT_SAMPLES)
        self._as_given = setup
        most = setup.budget.max_calls or _CALLS_TO_SEARCH + 4 * self._samples
        self._setup = setup = replace(setup, budget=replace(setup.budget, max_calls=most))
        self._session, self._step, self._good = session, step, good
        self._sampler = sampler = StepSampler(session, step, setup, self._quote)
        self._turn = turn = sampler.draft.turn
        departed, present = candidates.departed(session, turn), candidates.present(turn)
        self._good_step = counterpart(session, step, good) if good and good_step is None else good_step
        different = []
        if good and self._good_step is not None:
            different = Differences(sampler.draft, good, self._good_step, departed, present).changes()
        self._different, self._departed, self._present = map(
            self._possible, (different, departed, list(present.values()))
        )
        self._control = sampler.trial()
        self._probes = Probes(sampler, [*self._different, *self._departed, *self._present], self._samples)

    def run(self) -> BlameReport:
        found: Confirmation[RestorableChange] | None = None
        search = halted = None
        with self._sampler as sampler:
            try:
                sampler.scheduler.activity = "sampling the control"
                (control,) = sampler.sample([self._control], self._samples)
                if control_is_unclear(control):
                    control = control.plus(*sampler.sample([self._control], self._samples))
                if not self._control.error and (control.rate or 0) < USUALLY:
                    search = Search(control, self._probes.sample, self._probes.compare)
                    found = search.run(*self._sets())
            except Halted as raised:
                halted = raised
        outcome, conclusion = self._conclude(found, search, halted)
        edits = self._probes.edits(found.changes) if found else []
        return BlameReport(
            id=self._session.session_id,
            step=self._step,
            against=self._good.session_id if self._good else None,
            against_step=self._good_step,
            check=self._setup.check.flags,
            candidates={
                "left": len(self._departed),
                "present": len(self._present),
                "different": len(self._different),
            },
            culprits=[change.culprit for change in found.changes] if found else [],
            experiments=self._probes.experiments(found)
            if found
            else [experiment_from("control", "unchanged", self._control)],
            outcome=outcome,
            conclusion=conclusion,
            error=str(halted) if halted and halted.is_error else self._control.error,
            next_command=self._next(outcome, edits),
            calls=sampler.calls,
            reused=sampler.reused,
            cost=sampler.cost,
            notes=[
                *sampler.notes(found is not None),
                *([] if found else self._probes.about_the_untried()),
                *about_secret_headers(self._setup),
            ],
        )

    def _possible(self, changes: list[RestorableChange]) -> list[RestorableChange]:
        possible = self._sampler.draft.can_make([change.edits for change in changes])
        return [each for each, is_possible in zip(changes, possible, strict=True) if is_possible]

    def _sets(self) -> tuple[list[list[RestorableChange]], list[list[RestorableChange]]]:
        framing = candidates.framing(self._turn)
        frame = [each for each in self._present if each.culprit.position in framing]
        body = [each for each in self._present if each not in frame]
        return sets_to_try(self._different, self._departed, frame, body)

    def _quote(self) -> CostEstimate:
        count = len(self._probes.changes)
        calls = min(3 * self._samples + 8 + 3 * count.bit_length(), self._setup.budget.max_calls or 0)
        cost = self._control.estimate
        # While it halves, a request holds a part of what had left.
        brought = min(self._probes.room, sum(max(0, each.tokens) for each in self._departed)) / 4
        return CostEstimate(
            what=f"a search among {plural(count, 'candidate')}",
            calls=calls,
            cost=cost and cost * calls * (1 + brought / max(1, self._turn.total_tokens)),
            where=self._sampler.where,
            is_exact=False,
            remarks=self._sampler.warnings,
        )

    def _conclude(
        self,
        found: Confirmation[RestorableChange] | None,
        search: Search[RestorableChange] | None,
        halted: Halted | None,
    ) -> tuple[Outcome, str]:
        control = self._control.tally
        if found:
            return "cause", (
                f"{_in_words([change.culprit for change in found.changes])} fixes step {self._step}: "
                f"{found.fixed} fresh replies pass, against {found.control} ({p_phrase(found.p_value)})."
            )
        if self._control.error:
            return "stopped", f"The unchanged request failed: {self._control.error}"
        if halted:
            return "stopped", f"The search stopped {halted}; {self._setup.budget.how_to_resume}."
        if search is None:
            return "control_passes", (
                f"The control passes in {control} replies, so there is nothing to blame: "
                "the failure was chance, or the check does not catch it."
            )
        best = min(search.confirmations, key=lambda each: each.p_value, default=None)
        if best and best.p_value < 0.1:
            return "too_few_samples", (
                f"The samples are too few to blame anything: the best suspect passes in {best.fixed} fresh "
                f"replies and the control in {best.control}, which could be chance."
            )
        return "nothing_helps", (
            f"Nothing helps: the control passes in {control} replies, and no change that was tried "
            "does reliably better."
        )

    def _next(self, outcome: Outcome, edits: list[Edit]) -> str | None:
        setup, session, step = self._as_given, self._session, self._step
        if outcome == "too_few_samples":
            against = (
                ["--against", reference_to(self._good, setup), "--against-step", str(self._good_step)]
                if self._good
                else []
            )
            return next_command(
                setup,
                "blame",
                session,
                step,
                *against,
                *setup.check.flags,
                "--samples",
                str(2 * self._samples),
            )
        flags = flags_for(edits)
        return (
            next_command(setup, "fork", session, step, *flags, *self._sampler.fork_flags) if flags else None
        )


def _in_words(culprits: list[Culprit]) -> str:
    if len(culprits) > 1:
        return f"Making these {len(culprits)} changes together"
    (culprit,) = culprits
    what = f"message {culprit.position}" if culprit.name is None else f"the {culprit.role} {culprit.name}"
    return {
        "restore": f"Restoring {what} of step {culprit.step}, which left at step {culprit.left_at},",
        "remove": f"Removing {what}",
        "replace": f"Replacing {what} with the good run's",
        "add": f"Adding {what} of the good run",
    }[culprit.action]
