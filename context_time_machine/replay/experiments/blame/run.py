"""Search for the smallest change to a step's context that fixes its reply."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Repair
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit, flags_for
from context_time_machine.replay.callbacks import Quote
from context_time_machine.replay.experiments.blame import candidates
from context_time_machine.replay.experiments.blame.confirmation import Confirmation, Confirmer, looks_for
from context_time_machine.replay.experiments.blame.differences import Differences, counterpart
from context_time_machine.replay.experiments.blame.other_agents import OtherAgents
from context_time_machine.replay.experiments.blame.probes import Probes
from context_time_machine.replay.experiments.blame.repairs import as_changes
from context_time_machine.replay.experiments.blame.search import search
from context_time_machine.replay.experiments.blame.sets import Candidates, guesses_among
from context_time_machine.replay.experiments.changes import Culprit, RestorableChange, culprits_of
from context_time_machine.replay.experiments.next_commands import (
    about_secret_headers,
    next_command,
    reference_to,
)
from context_time_machine.replay.experiments.sampling.scheduler import Halted
from context_time_machine.replay.experiments.sampling.statistics import p_phrase
from context_time_machine.replay.experiments.sampling.step_sampler import (
    DEFAULT_SAMPLES,
    Experiment,
    Outcome,
    SamplingOptions,
    StepSampler,
)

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


def _samples_for(options: SamplingOptions) -> int:
    return looks_for(options.samples or DEFAULT_SAMPLES)[0]


def calls_to_allow(options: SamplingOptions) -> int:
    """A search has no end of its own, so it always has a cap. A judge doubles the calls."""
    replies = _CALLS_TO_SEARCH + 4 * _samples_for(options)
    return options.max_calls or replies * (2 if options.check.statements else 1)


class BlameRun:
    """Making one sends nothing. `repairs` are tried first, the best first."""

    def __init__(
        self,
        sampler: StepSampler,
        good: Session | None,
        good_step: int | None,
        repairs: Sequence[Repair] = (),
    ) -> None:
        session, step, turn = sampler.draft.session, sampler.draft.point.step, sampler.draft.turn
        self._sampler, self._options = sampler, sampler.options
        self._session, self._step, self._turn, self._good = session, step, turn, good
        departed, present = candidates.departed(session, turn), candidates.present(turn)
        self._good_step = counterpart(session, step, good) if good and good_step is None else good_step
        different = []
        if good and self._good_step is not None:
            different = Differences(sampler.draft, good, self._good_step, departed, present).changes()
        self._others, framing = OtherAgents(session, turn), candidates.framing(turn)
        removals = self._possible(list(present.values()))
        self._among = among = Candidates(
            repairs=list(as_changes(repairs, sampler.draft, departed)),
            different=self._possible(different),
            departed=self._possible(departed),
            elsewhere=self._possible(self._others.changes),
            frame=[change for change in removals if change.culprit.position in framing],
            body=[change for change in removals if change.culprit.position not in framing],
        )
        self._probes = Probes(
            sampler, [*among.repairs, *among.different, *among.departed, *among.elsewhere, *removals]
        )
        self._control = self._probes.control
        # After `run`: the edits that were confirmed, if any were.
        self.edits: list[Edit] = []

    def run(self) -> BlameReport:
        found: _Found | None = None
        halted = None
        sampler, among, confirmer = self._sampler, self._among, Confirmer(self._probes, self._options.samples)
        control_passes = False
        try:
            control_passes = confirmer.control_passes()
            if not control_passes and not self._control.error:
                found = search(guesses_among(among), self._probes, confirmer)
        except Halted as raised:
            halted = raised
        outcome, conclusion = self._conclude(found, halted, control_passes, confirmer.confirmations)
        self.edits = self._probes.edits(found.changes) if found else []
        return BlameReport(
            id=self._session.session_id,
            step=self._step,
            against=self._good.session_id if self._good else None,
            against_step=self._good_step,
            check=self._options.check.flags,
            candidates={
                "left": len(among.departed),
                "present": len(among.frame) + len(among.body),
                "different": len(among.different),
                "elsewhere": len(among.elsewhere),
            },
            culprits=culprits_of(found.changes) if found else [],
            experiments=self._probes.experiments(found),
            outcome=outcome,
            conclusion=conclusion,
            error=str(halted) if halted and halted.is_error else self._control.error,
            next_command=self._next(outcome),
            calls=sampler.calls,
            reused=sampler.reused,
            cost=sampler.cost,
            notes=[
                *sampler.notes(found is not None),
                *(
                    []
                    if found or control_passes
                    else [*self._probes.about_the_untried(), *self._others.notes()]
                ),
                *about_secret_headers(self._options),
            ],
        )

    def _possible(self, changes: list[RestorableChange]) -> list[RestorableChange]:
        possible = self._sampler.draft.can_make([change.edits for change in changes])
        return [change for change, is_possible in zip(changes, possible, strict=True) if is_possible]

    def quote(self) -> Quote:
        """For one cause, and a model that sometimes errs."""
        count, among = len(self._probes.changes), self._among
        each_side = looks_for(self._options.samples)[0 if self._options.samples else 1]
        calls = min(2 * each_side + 2 + 3 * count.bit_length(), calls_to_allow(self._options))
        cost = self._control.estimate()
        # While it halves, a request holds a part of what could be brought in.
        absent = sum(max(0, change.tokens) for change in (*among.departed, *among.elsewhere))
        brought = min(self._probes.room, absent) / 4
        cost = cost and cost * calls * (1 + brought / max(1, self._turn.total_tokens))
        what = f"a search among {plural(count, 'candidate')}"
        what += f", {len(among.elsewhere):,} of them from other agents" if among.elsewhere else ""
        return self._sampler.quote(what, calls, cost, is_exact=False)

    def _conclude(
        self, found: _Found | None, halted: Halted | None, control_passes: bool, tested: list[_Found]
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
        if control_passes:
            return "control_passes", (
                f"The control passes in {control} replies, so there is nothing to blame: "
                "the failure was chance, or the check does not catch it."
            )
        best = min(tested, key=lambda candidate: candidate.p_value, default=None)
        if best and best.p_value < 0.1:
            return "too_few_samples", (
                f"The samples are too few to blame anything: the best suspect passes in {best.fixed} fresh "
                f"replies and the control in {best.control}, which could be chance."
            )
        if self._sampler.lacks_verdicts:
            return "stopped", "Nothing was shown, since the judge gave no verdict on some of the changes."
        return "nothing_helps", (
            f"Nothing helps: the control passes in {control} replies, and no change that was tried "
            "does reliably better."
        )

    def _next(self, outcome: Outcome) -> str | None:
        options, session, step = self._options, self._session, self._step
        if outcome == "too_few_samples":
            words = [*options.check.flags, "--samples", str(2 * _samples_for(options))]
            if good := self._good:
                words[:0] = ["--against", reference_to(good, options), "--against-step", str(self._good_step)]
            return next_command(options, "blame", session, step, *words)
        if flags := flags_for(self.edits):
            return next_command(options, "fork", session, step, *flags, *self._sampler.fork_flags)
        return None


def _in_words(changes: Sequence[RestorableChange]) -> str:
    culprit, *others = culprits_of(changes)
    if others:
        return f"Making these {len(others) + 1} changes together"
    # Not "restoring the message": `fork --restore` would make another edit than the one that was tested.
    if words := changes[0].words:
        return f"Editing message {words[0].position} to say again what it said before step {culprit.left_at}"
    left = f", which left at step {culprit.left_at}," if culprit.left_at else ""
    return {
        "restore": f"Restoring {culprit.place}{left}",
        "remove": f"Removing {culprit.place}",
        "replace": f"Replacing {culprit.place}" + (" with the good run's" if culprit.record else ""),
        "add": f"Adding {culprit.place}",
    }[culprit.action]
