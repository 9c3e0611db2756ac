"""Search for the smallest change to a step's context that fixes its reply."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit, flags_for
from context_time_machine.replay.callbacks import Quote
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
from context_time_machine.replay.experiments.sampling.statistics import USUALLY, p_phrase
from context_time_machine.replay.experiments.sampling.step_sampler import (
    DEFAULT_SAMPLES,
    Experiment,
    Outcome,
    SamplingOptions,
    StepSampler,
    experiment_from,
)

# With fewer, not even a perfect result could be confirmed.
_FEWEST_SAMPLES = 5
_CALLS_TO_SEARCH = 110
_Found = Confirmation[RestorableChange]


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


def samples_for(options: SamplingOptions) -> int:
    return max(_FEWEST_SAMPLES, options.samples or DEFAULT_SAMPLES)


def calls_to_allow(options: SamplingOptions) -> int:
    """A search has no end of its own, so it always has a cap."""
    return options.max_calls or _CALLS_TO_SEARCH + 4 * samples_for(options)


class BlameRun:
    """Making one sends nothing."""

    def __init__(self, sampler: StepSampler, good: Session | None, good_step: int | None) -> None:
        session, step = sampler.draft.session, sampler.draft.point.step
        self._sampler, self._options, self._samples = sampler, sampler.options, samples_for(sampler.options)
        self._session, self._step, self._good = session, step, good
        self._turn = turn = sampler.draft.turn
        departed, present = candidates.departed(session, turn), candidates.present(turn)
        self._good_step = counterpart(session, step, good) if good and good_step is None else good_step
        different = []
        if good and self._good_step is not None:
            different = Differences(sampler.draft, good, self._good_step, departed, present).changes()
        self._different, self._departed, self._present = map(
            self._possible, (different, departed, list(present.values()))
        )
        self._control = sampler.request_with()
        self._probes = Probes(sampler, [*self._different, *self._departed, *self._present], self._samples)

    def run(self) -> BlameReport:
        found: _Found | None = None
        search = halted = None
        sampler = self._sampler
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
            check=self._options.check.flags,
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
                *about_secret_headers(self._options),
            ],
        )

    def _possible(self, changes: list[RestorableChange]) -> list[RestorableChange]:
        possible = self._sampler.draft.can_make([change.edits for change in changes])
        return [change for change, is_possible in zip(changes, possible, strict=True) if is_possible]

    def _sets(self) -> tuple[list[list[RestorableChange]], list[list[RestorableChange]]]:
        framing = candidates.framing(self._turn)
        frame = [change for change in self._present if change.culprit.position in framing]
        body = [change for change in self._present if change not in frame]
        return sets_to_try(self._different, self._departed, frame, body)

    def quote(self) -> Quote:
        count = len(self._probes.changes)
        calls = min(3 * self._samples + 8 + 3 * count.bit_length(), calls_to_allow(self._options))
        cost = self._control.estimate()
        # While it halves, a request holds a part of what had left.
        brought = min(self._probes.room, sum(max(0, change.tokens) for change in self._departed)) / 4
        cost = cost and cost * calls * (1 + brought / max(1, self._turn.total_tokens))
        return self._sampler.quote(
            f"a search among {plural(count, 'candidate')}", calls, cost, is_exact=False
        )

    def _conclude(
        self, found: _Found | None, search: Search[RestorableChange] | None, halted: Halted | None
    ) -> tuple[Outcome, str]:
        control = self._control.tally
        if found:
            return "cause", (
                f"{_in_words(found.changes)} fixes step {self._step}: "
                f"{found.fixed} fresh replies pass, against {found.control} ({p_phrase(found.p_value)})."
            )
        if self._control.error:
            return "stopped", f"The unchanged request failed: {self._control.error}"
        if halted:
            return "stopped", f"The search stopped {halted}; {self._options.how_to_resume}."
        if search is None:
            return "control_passes", (
                f"The control passes in {control} replies, so there is nothing to blame: "
                "the failure was chance, or the check does not catch it."
            )
        best = min(search.confirmations, key=lambda candidate: candidate.p_value, default=None)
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
        options, session, step = self._options, self._session, self._step
        if outcome == "too_few_samples":
            words = [*options.check.flags, "--samples", str(2 * self._samples)]
            if good := self._good:
                words[:0] = ["--against", reference_to(good, options), "--against-step", str(self._good_step)]
            return next_command(options, "blame", session, step, *words)
        if flags := flags_for(edits):
            return next_command(options, "fork", session, step, *flags, *self._sampler.fork_flags)
        return None


def _in_words(changes: Sequence[RestorableChange]) -> str:
    if len(changes) > 1:
        return f"Making these {len(changes)} changes together"
    culprit = changes[0].culprit
    # Not "restoring the message": `fork --restore` would make another edit than the one that was tested.
    if words := changes[0].words:
        return f"Editing message {words[0].position} to say again what it said before step {culprit.left_at}"
    what = f"message {culprit.position}" if culprit.name is None else f"the {culprit.role} {culprit.name}"
    return {
        "restore": f"Restoring {what} of step {culprit.step}, which left at step {culprit.left_at},",
        "remove": f"Removing {what}",
        "replace": f"Replacing {what} with the good run's",
        "add": f"Adding {what} of the good run",
    }[culprit.action]
