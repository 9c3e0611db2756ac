"""Put the workers' courses together as a report on retention."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from context_time_machine.analysis.fleet.coverage import RecordCoverage
from context_time_machine.analysis.fleet.curves import Cohort, Courses, mean_retention, summary_of
from context_time_machine.analysis.fleet.results import FleetReport, Retention


class Aggregation:
    """An answer is folded in and dropped, so what is kept of a record is its rows."""

    def __init__(self, facts: Sequence[str | None], labels: list[str], limit: int | None) -> None:
        self._facts, self._labels, self._limit = facts, labels, limit
        self._cohorts = [[Cohort() for _ in facts] for _ in labels]

    def add(self, answer: Courses) -> None:
        for cohorts, courses in zip(self._cohorts, answer, strict=True):
            for cohort, course in zip(cohorts, courses, strict=True):
                cohort.add(course)

    def report(self, coverage: RecordCoverage) -> FleetReport:
        return FleetReport(
            kind="profile" if self._facts[0] is None else "fact",
            results=[
                result
                for at in range(len(self._facts))
                for result in _ranked(self._results(at, coverage.ids))
            ],
            skipped=coverage.skipped,
            left_out=dict(coverage.left_out),
            notes=list(coverage.notes("fact --session")),
        )

    def _results(self, at: int, ids: list[str]) -> Iterator[Retention]:
        for label, cohorts in zip(self._labels, self._cohorts, strict=True):
            by_id, curve = cohorts[at].rows, cohorts[at].curve()
            rows = [by_id[id] for id in ids if id in by_id]
            yield Retention(
                fact=self._facts[at],
                strategy=label,
                limit=self._limit,
                is_best=False,
                summary=summary_of(rows, curve),
                curve=curve,
                rows=rows,
            )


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
