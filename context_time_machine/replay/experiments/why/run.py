"""What had become of a fact by a step, and whether that is why the step went wrong."""

from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from context_time_machine.analysis.facts.examination import Examination, FactFate, FateEvidence, Verdict
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.local_models.embeddings import DEFAULT_MODEL, EmbeddingService
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import flags_for
from context_time_machine.replay.callbacks import Quote
from context_time_machine.replay.experiments.next_commands import about_secret_headers, next_command
from context_time_machine.replay.experiments.sampling.sampled_request import SampledRequest
from context_time_machine.replay.experiments.sampling.scheduler import Halted
from context_time_machine.replay.experiments.sampling.spending import total_cost
from context_time_machine.replay.experiments.sampling.statistics import (
    LEVEL,
    USUALLY,
    PassCount,
    p_better,
    p_phrase,
    significant,
)
from context_time_machine.replay.experiments.sampling.step_sampler import (
    DEFAULT_SAMPLES,
    Experiment,
    Outcome,
    SamplingOptions,
    StepSampler,
    experiment_from,
)
from context_time_machine.replay.experiments.why.remedies import Remedy, remedies_for

# A smaller lead than this is not worth more samples.
_PROMISING = 0.25
_PLACEHOLDER = ("--expect", "TEXT")


@dataclass(frozen=True, kw_only=True)
class WhyReport:
    id: str
    step: int
    agent: str
    fact: str
    verdict: Verdict
    summary: str
    evidence: FateEvidence
    next_command: str | None
    notes: list[str]
    # The rest is filled in only with a check.
    check: list[str] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    outcome: Outcome | None = None
    conclusion: str | None = None
    error: str | None = None
    calls: int = 0
    reused: int = 0
    cost: float | None = 0.0

    def to_dict(self) -> Json:
        return asdict(self)


def explain(
    session: Session,
    step: int,
    fact: str,
    options: SamplingOptions,
    *,
    regex: bool,
    embedding_model: str | EmbeddingService | None,
) -> "Explanation":
    """The offline part."""
    examination = Examination(session, step, fact, FactTracker(embedding_model=embedding_model), regex)
    fate, asked = examination.fate(), ["--fact", fact, *["--regex"] * regex]
    name = embedding_model.model_name if isinstance(embedding_model, EmbeddingService) else embedding_model
    is_named = name and (isinstance(embedding_model, str) or name != DEFAULT_MODEL)
    asked += ["--embedding-model", str(name)] if is_named else []
    samples = ["--samples", str(options.samples)] if options.samples else []
    report = WhyReport(
        id=session.session_id,
        step=step,
        agent=session.turn(step).agent_name,
        fact=fact,
        verdict=fate.verdict,
        summary=fate.summary,
        evidence=fate.evidence,
        next_command=next_command(options, "why", session, step, *asked, *samples, *_PLACEHOLDER),
        notes=[*examination.notes, *about_secret_headers(options)],
    )
    return Explanation(report, fate, None if regex else fact, asked)


class Explanation(NamedTuple):
    report: WhyReport
    fate: FactFate
    # None for a regular expression.
    fact: str | None
    # The flags that ask the same again.
    flags: list[str]


class WhyTest:
    """Tests an explanation by experiment. Making one sends nothing."""

    def __init__(self, sampler: StepSampler, explanation: Explanation) -> None:
        self._report, fate, fact, self._asked = explanation
        session, step, options = sampler.draft.session, sampler.draft.point.step, sampler.options
        held_by = fate.evidence.held_by
        is_in_prompt = held_by and (held_by.step, held_by.position, held_by.place) == (step, 0, "system")
        if is_in_prompt and any(edit.kind == "system" for edit in options.edits):
            raise BadInput(
                "a new system prompt would replace the prompt that holds the fact",
                hint="leave out --system TEXT, or compare with fork",
            )
        self._session, self._step, self._fate, self._options = session, step, fate, options
        self._sampler, self._samples = sampler, options.samples or DEFAULT_SAMPLES
        self._control = sampler.request_with()
        self._tried: list[tuple[Remedy, SampledRequest]] = []
        for remedy in remedies_for(session, sampler.draft.turn, fact, fate):
            try:
                sampled = sampler.request_with(remedy.edits, remedy.added_tokens)
                if sampled is self._control:
                    raise BadInput("it would change nothing")
            except BadInput as error:
                sampler.warnings.append(f"The experiment {remedy.name} is left out: {error.worded('flag')}.")
            else:
                self._tried.append((remedy, sampled))

    def run(self) -> WhyReport:
        sampler, report, halted = self._sampler, self._report, None
        try:
            sampler.sample([self._control, *(sampled for _, sampled in self._tried)], self._samples)
        except Halted as raised:
            halted = raised
        experiments = self._experiments()
        outcome, conclusion = self._conclude(experiments, halted)
        refusals = (experiment.error for experiment in experiments if outcome == "stopped")
        error = str(halted) if halted and halted.is_error else next(filter(None, refusals), None)
        return replace(
            report,
            check=self._options.check.flags,
            experiments=experiments,
            outcome=outcome,
            conclusion=conclusion,
            error=error,
            next_command=self._next(outcome, experiments),
            calls=sampler.calls,
            reused=sampler.reused,
            cost=sampler.cost,
            notes=[*report.notes, *sampler.notes(outcome == "cause")],
        )

    def quote(self) -> Quote:
        requests = [self._control, *(sampled for _, sampled in self._tried)]
        needed = {sampled: max(0, self._samples - sampled.unused) for sampled in requests}
        costs = [(cost := sampled.estimate()) and cost * count for sampled, count in needed.items()]
        names = ", ".join(["control", *(remedy.name for remedy, _ in self._tried)])
        kept = self._samples * len(needed) - sum(needed.values())
        what = f"{plural(self._samples, 'sample')} each of {names}" + f", less {kept:,} kept" * bool(kept)
        return self._sampler.quote(what, sum(needed.values()), total_cost(costs))

    def _experiments(self) -> list[Experiment]:
        control, experiments = self._control.tally, [experiment_from("control", "unchanged", self._control)]
        p_values = [p_better(sampled.tally, control) for _, sampled in self._tried]
        for (remedy, sampled), p_value, helps in zip(
            self._tried, p_values, significant(p_values), strict=True
        ):
            shown = p_value if sampled.tally.samples and control.samples else None
            experiments.append(
                experiment_from(remedy.name, remedy.description, sampled, remedy.edits, shown, helps=helps)
            )
        return experiments

    def _conclude(self, experiments: list[Experiment], halted: Halted | None) -> tuple[Outcome, str]:
        control, *others = experiments
        if control.error and not any(other.helps for other in others):
            return "stopped", f"The unchanged request failed: {control.error}"
        if halted:
            return "stopped", f"It stopped early, {halted}; {self._options.how_to_resume}."
        if helping := [other for other in others if other.helps]:
            best = helping[0]
            assert best.p_value is not None
            claim, remedy = self._reading(best, any(experiment.name == "moved" for experiment in helping))
            return "cause", (
                f"{claim}: {remedy}, {best.tally} replies pass, against "
                f"{control.tally} ({p_phrase(best.p_value)})."
            )
        if (control.rate or 0) >= USUALLY:
            return "control_passes", (
                f"The control passes in {control.tally} replies, so the failure does not recur: "
                "it was chance, or the check does not catch it."
            )
        if failed := next((other for other in others if other.error), None):
            return "stopped", f"Nothing was shown, since the experiment {failed.name} failed: {failed.error}"
        if not others:
            return (
                "nothing_helps",
                f"The control passes in {control.tally} replies, and no other experiment applies.",
            )
        best = max(others, key=lambda candidate: candidate.passes)
        could_show = (
            p_better(PassCount(best.samples, best.samples), PassCount(0, control.samples)) * len(others)
            < LEVEL
        )
        if not could_show or (best.rate or 0) - (control.rate or 0) >= _PROMISING:
            return "too_few_samples", (
                f"The samples are too few to tell: {best.name} passes in {best.tally} and the control in "
                f"{control.tally}, which could be chance."
            )
        return "nothing_helps", (
            f"Nothing helps: at best {best.tally} replies pass, against {control.tally} unchanged, "
            "so this fact is not shown to be the cause."
        )

    def _reading(self, best: Experiment, helps_alone: bool) -> tuple[str, str]:
        """What an experiment that helps shows, and what it did. `helps_alone` if the bare fact does."""
        verdict, evidence = self._fate.verdict, self._fate.evidence
        if best.name == "restored":
            return f"The {self._what_was_undone(helps_alone)} is the cause", "with it put back"
        if best.name == "decluttered" and evidence.left_at is not None:
            return "The loss and the later message are the cause together", "with both undone"
        if best.name == "decluttered":
            return "What came after the fact is the cause", "without that"
        if verdict == "superseded":
            return "The later message overrode the fact", "with the fact repeated near the end"
        if verdict == "unsure":
            return "The model needed the fact stated plainly", "with it said near the end"
        if evidence.held_by is None:
            return "The model needed to be told the fact", "with it said near the end"
        # If its wording has gone, the reminder brings that back too, so its depth may not be what matters.
        is_buried = verdict == "present" and evidence.original is None
        claim = "The fact was buried" if is_buried else "The fact is needed, and close by"
        return claim, "with it repeated near the end"

    def _what_was_undone(self, helps_alone: bool) -> str:
        """The fact itself is called lost only where it is known to have been there, and then gone."""
        fate, evidence = self._fate, self._fate.evidence
        left_at = evidence.original_left_at if evidence.left_at is None else evidence.left_at
        if evidence.held_by is None:
            lost = "the related passage" if fate.verdict == "unsure" else "the original wording"
        else:
            lost = "the fact" if fate.is_sure_loss else "the original wording"
        if self._tried[0][0].brings_more and not helps_alone:
            lost = f"the message with {lost}"
        return f"{'change to' if fate.verdict == 'altered' else 'loss of'} {lost} at step {left_at}"

    def _next(self, outcome: Outcome, experiments: list[Experiment]) -> str | None:
        options, session, step = self._options, self._session, self._step
        if outcome == "cause":
            remedy, _ = self._tried[[experiment.helps for experiment in experiments[1:]].index(True)]
            flags = flags_for(remedy.edits) or []
            return next_command(options, "fork", session, step, *flags, *self._sampler.fork_flags)
        if outcome == "too_few_samples":
            more = str(max(DEFAULT_SAMPLES, 2 * self._samples))
            return next_command(
                options, "why", session, step, *self._asked, *options.check.flags, "--samples", more
            )
        if outcome == "nothing_helps":
            return next_command(options, "blame", session, step, *options.check.flags)
        return None
