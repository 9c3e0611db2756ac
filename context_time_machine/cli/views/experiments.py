"""What `why` and `blame` found."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.facts.diagnosis import Evidence
from context_time_machine.cli.views.facts import nearest_view, quote, remarks_view
from context_time_machine.cli.views.text import (
    ADDED,
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    between,
    heading,
    line,
    table,
)
from context_time_machine.common.wording import dollars, plural, squeeze
from context_time_machine.replay.experiments.blame.run import BlameReport
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.next_commands import as_typed_in_the_shell
from context_time_machine.replay.experiments.sampling.statistics import spell_p
from context_time_machine.replay.experiments.sampling.step_sampler import Experiment
from context_time_machine.replay.experiments.why.run import WhyReport
from context_time_machine.reports.blocks import Phrase, role_tag
from context_time_machine.reports.facts import describe_difference, nearest_events, where

# On a narrower terminal, the replies need the room.
_WIDE = 110
_MARKS = {"restore": ("+", ADDED), "add": ("+", ADDED), "remove": ("-", REMOVED), "replace": ("~", CHANGED)}


def why_view(report: WhyReport, width: int, *, in_shell: bool = False) -> Iterator[Text]:
    yield heading(f"Why, at step {report.step}: {squeeze(report.fact, width - 28)}")
    yield line((f"{report.verdict}: ", BOLD), report.summary)
    yield from _evidence(report.evidence, width)
    if report.conclusion:
        yield Text()
        yield from _experiments(report.experiments, width)
    yield from _ending(report, in_shell)
    if not report.conclusion:
        yield line(("TEXT is something that a good reply says; --expect-tool names a call instead.", DIM))


def blame_view(report: BlameReport, width: int, *, in_shell: bool = False) -> Iterator[Text]:
    yield heading(f"Blame for step {report.step}")
    counts = report.candidates
    kinds = [f"{counts['left']:,} that had left", f"{counts['present']:,} in the context"]
    if report.against:
        kinds.append(
            f"{plural(counts['different'], 'difference')} from step {report.against_step} of {report.against}"
        )
    yield line((f"Candidates: {', '.join(kinds)}.", DIM))
    for culprit in report.culprits:
        yield from _culprit(culprit, width)
    yield Text()
    yield from _experiments(report.experiments, width)
    yield from _ending(report, in_shell)


def pass_cells(passes: int | None, samples: int, interval: tuple[float, float] | None) -> list[Phrase]:
    return [f"{passes}/{samples}", (f"{interval[0]:.0%}–{interval[1]:.0%}" if interval else "", DIM)]


def spending_line(calls: int, cost: float | None) -> Text:
    return line((f"Spent: {plural(calls, 'call')}" + (f", {dollars(cost)}." if cost else "."), DIM))


def _evidence(evidence: Evidence, width: int) -> Iterator[Text]:
    passages = [evidence.held_by, evidence.responsible]
    if evidence.entered_by and evidence.held_by and evidence.entered_by.text != evidence.held_by.text:
        passages.insert(0, evidence.entered_by)
    if evidence.original and all(evidence.original.text != shown.text for shown in passages if shown):
        passages.insert(0, evidence.original)
    for passage in filter(None, passages):
        yield from quote(passage, width, f"{where(passage)} of step {passage.step}")
    yield from remarks_view([describe_difference(evidence.difference)])
    yield from nearest_view(nearest_events(evidence.nearest), width)


def _culprit(culprit: Culprit, width: int) -> Iterator[Text]:
    place = squeeze(culprit.name, 60) if culprit.name else f"message {culprit.position}"
    place += f" of step {culprit.step}" if culprit.action == "restore" else ""
    place += " of the good run" if culprit.action == "add" else ""
    head = line(_MARKS[culprit.action], " ", role_tag(culprit.role), " ")
    yield between(head, culprit.content, line((f" ({place})", DIM)), 2 * width - 10, quoted=True)
    if culprit.replacement is not None:
        yield between(
            line(("  the good run has ", DIM)), culprit.replacement, Text(), 2 * width - 10, quoted=True
        )


def _experiments(experiments: list[Experiment], width: int) -> Iterator[Text]:
    rows: list[list[Phrase]] = [
        [
            (experiment.name, ADDED if experiment.helps else ""),
            *pass_cells(experiment.passes, experiment.samples, experiment.interval),
            "" if experiment.p_value is None else spell_p(experiment.p_value),
            f"{experiment.errors:,}" if experiment.errors else "",
            (experiment.description, DIM),
            _usual_reply(experiment),
        ]
        for experiment in experiments
    ]
    errors = "errors" if any(experiment.errors for experiment in experiments) else ""
    tested = "p" * (len(experiments) > 1)
    header = [
        "experiment",
        "passes",
        "95% range",
        tested,
        errors,
        "context" * (width >= _WIDE),
        "usual reply",
    ]
    yield from table(header, rows, right=range(1, 5), width=width)
    for each in experiments[1:]:
        if each.error:
            yield line((f"{each.name} failed: {squeeze(each.error)}", REMOVED))


def _usual_reply(experiment: Experiment) -> str:
    """Of those with the commoner verdict."""
    usually_passes = 2 * experiment.passes > experiment.samples
    replies = Counter(
        squeeze(reply.reply, 200) for reply in experiment.replies if reply.passed == usually_passes
    )
    return next((text for text, _ in replies.most_common(1)), "")


def _ending(report: WhyReport | BlameReport, in_shell: bool) -> Iterator[Text]:
    if report.conclusion:
        yield Text()
        yield line((report.conclusion, REMOVED if report.error else BOLD))
        yield spending_line(report.calls, report.cost)
    yield from (line((note, CHANGED)) for note in report.notes)
    if command := report.next_command:
        yield line(("Next: ", BOLD), as_typed_in_the_shell(command) if in_shell else command)
