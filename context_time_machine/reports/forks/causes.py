"""What `why` and `blame` found."""

from collections import Counter
from collections.abc import Iterator

from context_time_machine.analysis.facts.examination import FateEvidence
from context_time_machine.common.wording import dollars, plural, squeeze
from context_time_machine.replay.experiments.blame.run import BlameReport
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.next_commands import as_typed_in_the_shell
from context_time_machine.replay.experiments.sampling.statistics import spell_p
from context_time_machine.replay.experiments.sampling.step_sampler import Experiment
from context_time_machine.replay.experiments.why.run import WhyReport
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    GOOD,
    STRONG,
    Abridged,
    Block,
    Phrase,
    Table,
    Title,
    role_tag,
)
from context_time_machine.reports.facts import (
    describe_difference,
    nearest_events,
    nearest_lines,
    passage_line,
    remark_lines,
    where,
)

_MARKS = {"restore": ("+", GOOD), "add": ("+", GOOD), "remove": ("-", BAD), "replace": ("~", CAUTION)}


def why_report(report: WhyReport, *, in_shell: bool = False) -> Iterator[Block]:
    yield Title(f"Why, at step {report.step}: ", report.fact)
    yield [(f"{report.verdict}: ", STRONG), report.summary]
    yield from _evidence(report.evidence)
    if report.conclusion:
        yield []
        yield from _experiments(report.experiments)
    yield from _ending(report, in_shell)
    if not report.conclusion:
        yield [("TEXT is something that a good reply says; --expect-tool names a call instead.", ASIDE)]


def blame_report(report: BlameReport, *, in_shell: bool = False) -> Iterator[Block]:
    yield Title(f"Blame for step {report.step}")
    counts = report.candidates
    kinds = [f"{counts['left']:,} that had left", f"{counts['present']:,} in the context"]
    if counts["elsewhere"]:
        kinds.append(f"{counts['elsewhere']:,} from other agents")
    if report.against:
        kinds.append(
            f"{plural(counts['different'], 'difference')} from step {report.against_step} of {report.against}"
        )
    yield [(f"Candidates: {', '.join(kinds)}.", ASIDE)]
    for culprit in report.culprits:
        yield from _culprit(culprit)
    yield []
    yield from _experiments(report.experiments)
    yield from _ending(report, in_shell)


def pass_cells(passes: int | None, samples: int, interval: tuple[float, float] | None) -> list[Phrase]:
    return [f"{passes}/{samples}", (f"{interval[0]:.0%}–{interval[1]:.0%}" if interval else "", ASIDE)]


def spending_line(calls: int, cost: float | None) -> Block:
    return [(f"Spent: {plural(calls, 'call')}" + (f", {dollars(cost)}." if cost else "."), ASIDE)]


def _evidence(evidence: FateEvidence) -> Iterator[Block]:
    passages = [evidence.held_by, evidence.responsible]
    if evidence.entered_by and evidence.held_by and evidence.entered_by.text != evidence.held_by.text:
        passages.insert(0, evidence.entered_by)
    if evidence.original and all(evidence.original.text != shown.text for shown in passages if shown):
        passages.insert(0, evidence.original)
    for passage in filter(None, passages):
        yield passage_line(passage, f"{where(passage)} of step {passage.step}")
    yield from remark_lines([describe_difference(evidence.difference)])
    yield from nearest_lines(nearest_events(evidence.nearest))


def _culprit(culprit: Culprit) -> Iterator[Block]:
    place = squeeze(culprit.place, 90)
    head: list[Phrase] = [_MARKS[culprit.action], " ", role_tag(culprit.role), " "]
    yield Abridged(head, culprit.content, [(f" ({place})", ASIDE)], is_quoted=True, rows=2)
    if culprit.replacement is not None:
        instead = "the good run has" if culprit.record else "becomes"
        yield Abridged([(f"  {instead} ", ASIDE)], culprit.replacement, [], is_quoted=True, rows=2)


def _experiments(experiments: list[Experiment]) -> Iterator[Block]:
    rows: list[list[Phrase]] = [
        [
            (experiment.name, GOOD if experiment.helps else ""),
            *pass_cells(experiment.passes, experiment.samples, experiment.interval),
            "" if experiment.p_value is None else spell_p(experiment.p_value),
            f"{experiment.errors:,}" if experiment.errors else "",
            (experiment.description, ASIDE),
            _usual_reply(experiment),
        ]
        for experiment in experiments
    ]
    errors = "errors" if any(experiment.errors for experiment in experiments) else ""
    tested = "p" * (len(experiments) > 1)
    header = ["experiment", "passes", "95% range", tested, errors, "context", "usual reply"]
    yield Table(header, rows, range(1, 5), is_clipped=True, spare="context")
    for experiment in experiments[1:]:
        if experiment.error:
            yield [(f"{experiment.name} failed: {squeeze(experiment.error)}", BAD)]


def _usual_reply(experiment: Experiment) -> str:
    """Of those with the commoner verdict."""
    usually_passes = 2 * experiment.passes > experiment.samples
    replies = Counter(
        squeeze(reply.reply, 200) for reply in experiment.replies if reply.passed == usually_passes
    )
    return next((text for text, _ in replies.most_common(1)), "")


def _ending(report: WhyReport | BlameReport, in_shell: bool) -> Iterator[Block]:
    if report.conclusion:
        yield []
        yield [(report.conclusion, BAD if report.error else STRONG)]
        yield spending_line(report.calls, report.cost)
    yield from ([(note, CAUTION)] for note in report.notes)
    if report.outcome in ("control_passes", "nothing_helps") and not report.next_command:
        yield [("If the run went wrong at another step, `diagnose` finds it.", ASIDE)]
    if command := report.next_command:
        yield [("Next: ", STRONG), as_typed_in_the_shell(command) if in_shell else command]
