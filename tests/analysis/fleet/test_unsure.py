"""Runs in which a fact is unsure, or does not reach the last agent."""

import csv
import io

from context_time_machine.cli.views.fleet import fleet_view
from tests.support.fact_runs import FACT, record_statuses
from tests.support.fleet import fact_all
from tests.support.records import timemachine


def shown(report):
    return "\n".join(line.plain for line in fleet_view(report, 120, full=False))


def test_an_unsure_run_is_neither_lost_nor_kept_nor_without_the_fact():
    for marks in ("++++", "++±±", "+±±-", "±±±±", "----"):
        record_statuses(marks, name=marks)
    report = fact_all(FACT)
    (result,) = report.results
    assert {
        row.name: (row.outcome, row.held_until, row.lost_at, row.steps_unsure) for row in result.rows
    } == {
        "++++": ("kept", 4, None, 0),
        "++±±": ("unsure", 2, None, 2),
        "+±±-": ("lost", 1, 4, 2),
        "±±±±": ("unsure", None, None, 4),
        "----": ("never", None, None, 0),
    }
    summary = result.summary
    assert (summary.kept, summary.unsure, summary.lost, summary.never) == (1, 2, 1, 1)
    assert [(point.retention, point.at_risk) for point in result.curve] == [(1, 3), (1, 3), (1, 2), (0.5, 2)]
    table = csv.DictReader(io.StringIO(report.to_csv()))
    assert sorted(row["steps_unsure"] for row in table if row["outcome"] == "unsure") == ["2", "4"]
    assert "2 unsure" in shown(report) and "unsure after 2" in shown(report)


def test_the_headline_claims_no_more_than_is_known():
    record_statuses("±±")
    assert "No run is known to have had it." in shown(fact_all(FACT))
    record_statuses("++±")
    assert "No run is known to have lost it, up to step 2." in shown(fact_all(FACT))
    for marks in ("++±", "+--"):
        record_statuses(marks)
    assert "Fewer than half of the runs are known to have lost it" in shown(fact_all(FACT))


def test_a_hand_off_without_the_fact_is_not_said_to_keep_it_to_the_end():
    record_statuses("++", billing="--")
    report = fact_all(FACT)
    assert report.results[0].rows[0].not_passed_to == "billing"
    assert "not known to reach billing" in shown(report)
    assert "to the end" not in shown(report) and "No run lost" not in shown(report)


def test_a_runs_own_outcome_is_in_its_row_and_in_its_report():
    record_statuses("+-")
    assert timemachine("outcome", "run", "failed", "--score", 0.25).returncode == 0
    (row,) = fact_all(FACT).results[0].rows
    assert (row.outcome, row.run_outcome, row.run_score) == ("lost", "failed", 0.25)
    report = timemachine("export", "run", "--format", "markdown", "-o", "-").stdout
    assert "- **Outcome:** `failed (score 0.25)`" in report
