"""Put the workers' findings together as a report."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from context_time_machine.analysis.fleet.choice import RecordChoice
from context_time_machine.analysis.fleet.curves import Cohort, mean_retention, summary_of
from context_time_machine.analysis.fleet.job import Job, RecordOutcome, is_readable
from context_time_machine.analysis.fleet.results import FleetReport, Omission, Retention, Skipped
from context_time_machine.common.errors import BadInput, DamagedRecord, RecordNotFound, TimeMachineError
from context_time_machine.common.wording import plural

_MOST_NOTES = 10


class Aggregation:
    """A finding is folded in and dropped, so what is kept of a record is its rows."""

    def __init__(
        self, job: Job, facts: Sequence[str | None], labels: list[str], choice: RecordChoice
    ) -> None:
        self._job, self._facts, self._labels = job, facts, labels
        self._ids = [folder.name for folder in choice.steps]
        self._cohorts = [[Cohort() for _ in facts] for _ in labels]
        self._problems: dict[str, str] = {}
        self._left_out: Counter[Omission] = Counter(
            {"forks": choice.forks_left_out, "no_steps": 0, "no_agent": 0}
        )
        self._notes: Counter[str] = Counter()
        self._unused_models = set(job.models)

    def add(self, finding: RecordOutcome) -> None:
        if finding.answer:
            for cohorts, courses in zip(self._cohorts, finding.answer.courses, strict=True):
                for cohort, course in zip(cohorts, courses, strict=True):
                    cohort.add(course)
            self._notes.update(set(finding.answer.notes))
            self._unused_models -= finding.models
        elif finding.omission:
            self._left_out[finding.omission] += 1
        else:
            self._problems[finding.folder.name] = _problem_with(finding.folder, finding.problem)

    def report(self) -> FleetReport:
        skipped = [Skipped(id, self._problems[id]) for id in self._ids if id in self._problems]
        if not self._cohorts[0][0].rows:
            raise self._why_no_result(skipped)
        return FleetReport(
            kind="profile" if self._facts[0] is None else "fact",
            results=[result for at in range(len(self._facts)) for result in _ranked(self._results(at))],
            skipped=skipped,
            left_out=dict(self._left_out),
            notes=list(self._said()),
        )

    def _why_no_result(self, skipped: list[Skipped]) -> TimeMachineError:
        """A report on no run would pass for one in which nothing was lost."""
        if self._left_out["no_agent"]:
            agent = self._job.question.agent
            return BadInput(f"no record has an agent {agent!r}; in the shell, `info` lists a record's agents")
        if skipped:
            count = f" ({len(skipped):,} failed, and this is the newest)" if skipped[1:] else ""
            return DamagedRecord(f"no record could be analysed{count}: {skipped[0].problem}")
        return RecordNotFound("no record that matches has a step; choose runs that called a model")

    def _results(self, at: int) -> Iterator[Retention]:
        for label, cohorts in zip(self._labels, self._cohorts, strict=True):
            by_id, curve = cohorts[at].rows, cohorts[at].curve()
            rows = [by_id[id] for id in self._ids if id in by_id]
            yield Retention(
                fact=self._facts[at],
                strategy=label,
                limit=self._job.limit,
                is_best=False,
                summary=summary_of(rows, curve),
                curve=curve,
                rows=rows,
            )

    def _said(self) -> Iterator[str]:
        notes = sorted(self._notes.items(), key=lambda item: (-item[1], item[0]))
        for note, count in notes[:_MOST_NOTES]:
            yield f"In {plural(count, 'record')}: {note}"
        if rarer := notes[_MOST_NOTES:]:
            yield f"Rarer notes are not listed ({len(rarer):,}); `fact --session` gives a record's own."
        for model in sorted(self._unused_models):
            yield f"A window or a price is given for {model!r}, which no step uses."


def _problem_with(folder: Path, problem: str | None) -> str:
    """With no `problem`, the worker could not see the folder."""
    if not os.path.lexists(folder):
        return f"record {folder.name} was deleted while the records were being read"
    if problem is None and is_readable(folder):
        raise BadInput(
            f"a worker cannot read {folder}; keep the records in a folder that every worker has "
            "at the same path, and run the workers as their owner"
        )
    return problem or f"record {folder.name} cannot be read; check its permissions"


def _ranked(compared: Iterable[Retention]) -> list[Retention]:
    """Over the steps that all their curves reach, so that none gains by being known for longer."""
    results = list(compared)
    horizon = min((result.curve[-1].step for result in results if result.curve), default=0)
    means = [mean_retention(result.curve, horizon) if result.curve else None for result in results]
    best = max((mean for mean in means if mean is not None), default=-1)
    return [
        replace(result, is_best=mean == best, summary=replace(result.summary, mean_retention=mean))
        for result, mean in zip(results, means, strict=True)
    ]
