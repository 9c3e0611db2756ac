"""What `fact_all` and `profile_all` report, as data and as CSV."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Literal

from context_time_machine.common.jsonio import Json

# "unsure" is a run with only a related passage, and "unknown" one whose record cannot tell how it ended.
Outcome = Literal["lost", "kept", "unsure", "unknown", "never"]
Omission = Literal["forks", "no_steps", "no_agent"]
# Also in full width, which East Asian spreadsheets take for the same. The apostrophe is among them so that
# taking one off always gives the text back.
_FORMULA = re.compile(r"[\t\r\n']|\s*[=+\-@#\uff1d\uff0b\uff0d\uff20]")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_ENDING = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
# Numbers, amounts, times and dates: digits, and no letters but those that such things hold.
_VALUE = re.compile(
    rf"\s*(?:true|false)\s*|\s*\d{{4}}-\d\d-\d\dT.*"
    rf"|(?=.*\d)(?:[\d\W]|(?<=[\d.])e(?=[+-]?\d)|(?:{_MONTH})(?:{_MONTH_ENDING})?"
    r"|(?<=[\d ])[ap]m?\b|[年月日])+",
    re.IGNORECASE | re.DOTALL,
)
# A file is often printed, so it is as inert as the terminal's own output.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BYTE_ORDER_MARK = "\ufeff"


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
            (*astuple(row), *(getattr(result, label) for label in labels))
            for result in self.results
            for row in getattr(result, part)
        )
        return csv_text([*(field.name for field in fields(kind)), *labels], rows, dates={"started_at"})


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]], *, dates: Collection[str] = ()) -> str:
    """To be saved as UTF-8. The columns named in `dates` hold our own dates, which may be read as such."""
    file = io.StringIO()
    csv.writer(file).writerow(header)
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [
            as_text_cell(cell) if isinstance(cell, str) and name not in dates else cell
            for name, cell in zip(header, row, strict=True)
        ]
        for row in rows
    )
    text = file.getvalue()
    # Excel reads a file as UTF-8 only if it has the mark, which other tools would rather not see.
    return text if text.isascii() else _BYTE_ORDER_MARK + text


def as_text_cell(text: str) -> str:
    """A spreadsheet converts a cell that looks like something else, even if it is quoted."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return f"'{text}" if _FORMULA.match(text) or _VALUE.fullmatch(text) else text
