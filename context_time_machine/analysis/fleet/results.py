"""What `fact_all` and `profile_all` report."""

from dataclasses import asdict, astuple, dataclass, fields
from typing import Literal

from context_time_machine.analysis.fleet.spreadsheet import csv_text
from context_time_machine.common.jsonio import Json

# "unsure" is a run with only a related passage, and "unknown" one whose record cannot tell how it ended.
Outcome = Literal["lost", "kept", "unsure", "unknown", "never"]
Omission = Literal["forks", "no_steps", "no_agent"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetRow:
    """One record. From `outcome` on, the steps are those of `agent`."""

    id: str
    name: str
    started_at: str
    status: str
    steps: int
    agent: str
    outcome: Outcome
    first_step: int | None
    # The last step known to hold it, before any loss.
    held_until: int | None
    lost_at: int | None
    # Whether the simulation caused the loss, and not the agent.
    simulated: bool
    # How well the run did its task, if that is known.
    run_outcome: str | None
    run_score: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FactRow(FleetRow):
    reason: str | None
    returned_at: int | None
    steps_present: int
    steps_unknown: int
    steps_unsure: int
    # An agent that ended after `agent` had kept it, and is not known to have had it then.
    not_passed_to: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileRow(FleetRow):
    opening_tokens: int
    opening_retained: float | None
    peak_tokens: int
    peak_step: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None
    unpriced_steps: int
    first_eviction: int | None
    evictions: int
    compactions: int
    is_cost_partial: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Point:
    """Of the runs `at_risk` at this step, some `lost` it here, and the `censored` are seen no further."""

    step: int
    retention: float
    at_risk: int
    lost: int
    censored: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfilePoint(Point):
    """`retention` is the share of the opening's tokens, and `intact` that of the runs with all of it."""

    intact: float
    runs: int
    context_tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    runs: int
    lost: int
    kept: int
    unsure: int
    unknown: int
    never: int
    # Of the runs that had it, those that ended with no loss.
    kept_share: float | None
    # The first steps by which a quarter, half and three quarters of the runs have lost it.
    lower_quartile_step: int | None
    median_step: int | None
    upper_quartile_step: int | None
    last_step: int | None
    final_retention: float | None
    mean_retention: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Retention:
    """One fact, or the opening context, under one strategy."""

    fact: str | None
    # "recorded" with no simulation, and "default" for each model's own.
    strategy: str
    limit: int | None
    # No other strategy that was compared has a higher `mean_retention`.
    is_best: bool
    summary: Summary
    curve: list[Point]
    rows: list[FleetRow]


@dataclass(frozen=True, slots=True)
class Skipped:
    id: str
    problem: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetReport:
    kind: Literal["fact", "profile"]
    results: list[Retention]
    skipped: list[Skipped]
    left_out: dict[Omission, int]
    notes: list[str]

    def to_dict(self) -> Json:
        return asdict(self)

    def to_csv(self) -> str:
        """The table: one row for each record, fact and strategy."""
        return self._csv(FactRow if self.kind == "fact" else ProfileRow, "rows")

    def curve_to_csv(self) -> str:
        return self._csv(Point if self.kind == "fact" else ProfilePoint, "curve")

    def _csv(self, kind: type[FleetRow | Point], part: str) -> str:
        labels = ["strategy", "limit", *(["fact"] if self.kind == "fact" else [])]
        rows = (
            (*astuple(each), *(getattr(result, label) for label in labels))
            for result in self.results
            for each in getattr(result, part)
        )
        return csv_text([*(field.name for field in fields(kind)), *labels], rows, dates={"started_at"})
