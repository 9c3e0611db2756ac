"""The findings of many runs, counted by their kind, their tool and the run's outcome."""

from collections import Counter, defaultdict
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

from context_time_machine.analysis.fleet.coverage import RecordCoverage
from context_time_machine.analysis.fleet.results import Omission, Skipped, csv_text
from context_time_machine.analysis.fleet.suspect_question import GroupKey, RunFindings
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.store_commands import command_for


@dataclass(frozen=True, slots=True)
class RunCounts:
    """So many runs, and how they ended."""

    runs: int
    failed: int
    passed: int
    unknown: int


@dataclass(frozen=True, slots=True)
class GroupExample:
    id: str
    name: str
    step: int
    summary: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FindingGroup:
    """The runs with a kind of finding: about one tool, or with None about any or none."""

    kind: str
    tool: str | None
    runs: int
    failed: int
    passed: int
    unknown: int
    # The runs in which it is more than a weak sign.
    stands_out: int
    example: GroupExample


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetDiagnosis:
    analysed: RunCounts
    # The runs in which any step stands out.
    with_suspects: RunCounts
    # Each kind is followed by its tools. The kinds that best tell failed runs from passed ones are first.
    groups: list[FindingGroup]
    skipped: list[Skipped]
    left_out: dict[Omission, int]
    notes: list[str]
    next_command: str | None

    def to_dict(self) -> Json:
        return asdict(self)

    def to_csv(self) -> str:
        """One row for each group."""
        header = [field.name for field in fields(FindingGroup)][:-1]
        header += [f"example_{field.name}" for field in fields(GroupExample)]
        return csv_text(header, ((*astuple(group)[:-1], *astuple(group.example)) for group in self.groups))


class SuspectAggregation:
    """It keeps counts and one example for each group, whatever the number and the order of the runs."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._analysed, self._with_suspects = Counter[str](), Counter[str]()
        self._verdicts = defaultdict[GroupKey, Counter[str]](Counter)
        self._strong = Counter[GroupKey]()
        self._examples: dict[GroupKey, tuple[tuple[bool, bool, float, str], GroupExample]] = {}

    def add(self, run: RunFindings) -> None:
        self._analysed[run.verdict] += 1
        self._with_suspects[run.verdict] += any(seen.weight >= STANDS_OUT for seen in run.groups.values())
        for key, seen in run.groups.items():
            self._verdicts[key][run.verdict] += 1
            self._strong[key] += seen.weight >= STANDS_OUT
            merit = (run.verdict == "failed", run.verdict != "passed", seen.weight, run.id)
            if key not in self._examples or merit > self._examples[key][0]:
                self._examples[key] = merit, GroupExample(run.id, run.name, seen.step, seen.summary)

    def report(self, coverage: RecordCoverage) -> FleetDiagnosis:
        groups = [
            FindingGroup(
                kind=key[0],
                tool=key[1],
                **asdict(_counts(self._verdicts[key])),
                stands_out=self._strong[key],
                example=self._examples[key][1],
            )
            for key in sorted(self._verdicts, key=self._place)
        ]
        return FleetDiagnosis(
            analysed=_counts(self._analysed),
            with_suspects=_counts(self._with_suspects),
            groups=groups,
            skipped=coverage.skipped,
            left_out=dict(coverage.left_out),
            notes=list(coverage.notes("diagnose REC")),
            next_command=command_for(self._store, "diagnose", groups[0].example.id) if groups else None,
        )

    def _place(self, key: GroupKey) -> tuple[object, ...]:
        kind, tool = key
        return *self._rank((kind, None)), kind, tool is not None, *self._rank(key), tool or ""

    def _rank(self, key: GroupKey) -> tuple[int, ...]:
        """Weak signs come last. The shares of failed and passed runs are compared in whole numbers."""
        seen, analysed = self._verdicts[key], self._analysed
        excess = seen["failed"] * analysed["passed"] - seen["passed"] * analysed["failed"]
        return not self._strong[key], -excess, -self._strong[key], -seen.total()


def _counts(verdicts: Counter[str]) -> RunCounts:
    return RunCounts(verdicts.total(), verdicts["failed"], verdicts["passed"], verdicts["unknown"])
