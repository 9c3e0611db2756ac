import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.fleet.results import as_text_cell, csv_text
from context_time_machine.cli.views.fleet import fleet_view
from tests.support.fleet import RULE, assert_refused, fact_all, profile_all, run_of
from tests.support.records import as_json, timemachine

FACT = ("fact", "--all", "-f", RULE, "--embedding-model", "none")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def shown(report, width=100, full=False):
    return "\n".join(each.plain for each in fleet_view(report, width, full=full))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "=1+1",
            "+a",
            "-a",
            "@SUM(A1)",
            "\ta",
            "\ra",
            " =a",
            "\uff1da",
            "#N/A",
            "'a",
            "007",
            "1e5",
            "1,5",
            "$5",
            "5%",
        ),
        *(
            "2026-03-14",
            "2026-03-14T12:00:00",
            "1/2",
            "12:30 PM",
            "SEPT2",
            "3 March",
            "true",
            "(5)",
            "1" * 20,
        ),
    ],
)
def test_text_that_a_spreadsheet_would_convert_is_marked(text):
    assert as_text_cell(text) == f"'{text}"


def test_other_text_and_numbers_are_left_alone():
    row = ["4121-20260314T120000", "import-12ab", "agent-2", "may", "a=b", -3, 0.5]
    assert (
        csv_text("abcdefg", [row])
        == 'a,b,c,d,e,f,g\r\n"4121-20260314T120000","import-12ab","agent-2","may","a=b",-3,0.5\r\n'
    )


@given(st.text(st.sampled_from("=+-@'\",; \t\r\n1e.é日")))
def test_any_cell_reads_back_and_is_no_formula(text):
    written = csv_text(["a", "b"], [[text, 1]])
    (row,) = rows_of(written)
    assert row["a"].removeprefix("'") == text and not row["a"].startswith(tuple("=+-@\t\r"))
    assert written.startswith("\ufeff") != text.isascii()


def test_json_and_both_files_from_one_command():
    run_of(4, 3, name="=cmd|é\x1b[2J")
    (run_of(2).path / "events.jsonl").unlink()
    result = timemachine(*FACT, "--json", "--csv", "table.csv", "--curve-csv", "curve.csv")
    document = json.loads(result.stdout)
    assert document == fact_all().to_dict() and "Skipped: record" in result.stderr
    (row,) = rows_of(Path("table.csv").read_text("utf-8"))
    assert (row["name"], row["lost_at"], row["returned_at"]) == ("'=cmd|é\\x1b[2J", "3", "")
    assert [each["retention"] for each in rows_of(Path("curve.csv").read_text())] == [
        "1.0",
        "1.0",
        "0.0",
        "0.0",
    ]
    assert "\x1b" not in shown(fact_all()) + result.stdout


def test_the_table_on_stdout_has_a_row_for_each_strategy():
    run_of(8, name="a1")
    run_of(8, name="b")
    flags = (
        "--name",
        "a*",
        "--since",
        "1h",
        "--limit",
        90,
        "--strategy",
        "oldest",
        "--strategy",
        "local-global",
    )
    rows = rows_of(timemachine("profile", "--all", "--csv", *flags).stdout)
    assert [(each["name"], each["strategy"], each["outcome"]) for each in rows] == [
        ("a1", "oldest-first", "lost"),
        ("a1", "local-global", "kept"),
    ]


def test_the_answer_in_words():
    for lost_at in (3, 5, None):
        run_of(9, lost_at)
    text = timemachine(*FACT).stdout
    assert "Half of the runs have lost it by step 5" in text and "lost at 3" in text
    assert "3 runs: 2 lost it, 1 kept it to the end (33% of those that had it)." in text
    assert [each.split()[2:4] for each in text.splitlines() if "at risk" in each] == [["3", "3"]]
    assert "No run had it." in shown(fact_all("The moon is cheese"))
    assert "No run lost it, up to step 9." in shown(fact_all("You handle refunds"))
    compared = shown(profile_all(limit=90, strategy="all"), width=60)
    assert "local-global keeps it longest." in compared and "the agent itself dropped it" in compared


def test_one_record_still_takes_the_last_strategy():
    run_of(8)
    strategies = ("--strategy", "oldest-first", "--strategy", "local-global")
    assert as_json("fact", "-f", RULE, "--limit", 90, *strategies)["disappeared_at_turn"] is None


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["profile"], "--all"),
        (["profile", "last", "--jobs", "0"], "add --all"),
        (["profile", "last", "--all"], "--name last"),
        (["profile", "--all", "--json", "--csv"], "one place"),
        (["profile", "--all", "--csv", "no/such.csv"], "no/such.csv"),
        (["fact", "--all", "-f", "(", "--regex"], "regular expression"),
    ],
)
def test_bad_usage(arguments, word):
    run_of(1)
    assert_refused(timemachine(*arguments), word)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"name": "other"}, "no record"),
        ({"jobs": 2}, "only one"),
        ({"strategy": ["newest"]}, "unknown strategy"),
    ],
)
def test_bad_arguments(options, word):
    run_of(1)
    with pytest.raises(tm.TimeMachineError, match=word):
        profile_all(**options)
