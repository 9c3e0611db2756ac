import csv
import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.fleet.suspect_groups import SuspectAggregation
from context_time_machine.analysis.fleet.suspect_question import RunFindings, StrongestFinding
from tests.support.fleet import assert_refused, in_threads
from tests.support.logs import chat, write_json
from tests.support.records import as_json, timemachine
from tests.support.shop import pasted, shop_run


@pytest.fixture
def store():
    """Three runs in which a tool fails, and one in which none is called."""
    runs = {
        "first": (shop_run(fails=True), False),
        "second": (shop_run(fails=True, tool="delete_order"), False),
        "lucky": (shop_run("A-2002", fails=True), True),
        "plain": (chat(2), None),
    }
    ids = {}
    for name, (messages, passed) in runs.items():
        (stored,) = tm.SessionLoader().store(write_json(f"{name}.json", messages), name=name, dir="my store")
        ids[name] = stored.id
        if passed is not None:
            tm.outcome(stored.id, passed=passed, dir="my store")
    return ids


def test_findings_are_counted_by_kind_tool_and_outcome(store):
    report = in_threads(tm.diagnose_all, dir="my store")
    assert report.to_dict()["analysed"] == {"runs": 4, "failed": 2, "passed": 1, "unknown": 1}
    kind = tm.diagnose("first", dir="my store").suspects[0].kind
    groups = {group.tool: group for group in report.groups if group.kind == kind}
    counts = {tool: (group.runs, group.failed, group.passed) for tool, group in groups.items()}
    assert counts == {None: (3, 2, 1), "cancel_order": (2, 1, 1), "delete_order": (1, 1, 0)}
    assert groups["cancel_order"].example.id == store["first"]
    assert pasted(report.next_command).returncode == 0


def test_the_command_agrees_with_python_and_takes_the_filters(store):
    everything = ("diagnose", "--all", "--dir", "my store")
    assert as_json(*everything, "--jobs", "2") == in_threads(tm.diagnose_all, dir="my store").to_dict()
    shown = timemachine(*everything).stdout
    assert "2 of 2 that failed, 1 of 1 that passed, 0 of 1 with no outcome" in " ".join(shown.split())
    assert shown.splitlines()[-1].startswith("Next: timemachine diagnose ") and "cause" not in shown
    assert "Nothing stands out in any run." in timemachine(*everything, "--name", "plain").stdout
    rows = list(csv.DictReader(io.StringIO(timemachine(*everything, "--outcome", "passed", "--csv").stdout)))
    assert {(row["runs"], row["example_id"]) for row in rows} == {("1", store["lucky"])}


def test_a_damaged_record_is_skipped_and_named(store):
    (tm.load("second", dir="my store").path / "metadata.json").write_text("{")
    with ThreadPoolExecutor(1) as executor:
        report = tm.diagnose_all(dir="my store", executor=executor)
    assert (report.analysed.runs, [record.id for record in report.skipped]) == (3, [store["second"]])


def test_neither_the_order_nor_the_number_of_runs_changes_what_is_kept():
    rng = random.Random(0)

    def run(number):
        keys = rng.sample([(kind, tool) for kind in "abc" for tool in (None, "x", "y")], 3)
        groups = {key: StrongestFinding(rng.randint(1, 9), "seen", rng.choice([0.3, 0.6])) for key in keys}
        groups |= {(kind, None): seen for (kind, _), seen in groups.items()}
        verdict = rng.choice(["passed", "failed", "unknown"])
        return RunFindings(id=f"{number:05}", name="run", verdict=verdict, groups=groups)

    class Complete:
        skipped, left_out, notes = (), (), staticmethod(lambda _: ())

    def folded(runs):
        aggregation = SuspectAggregation(Path("store"))
        for each in runs:
            aggregation.add(each)
        return aggregation

    runs = list(map(run, range(3000)))
    assert folded(runs).report(Complete) == folded(rng.sample(runs, len(runs))).report(Complete)
    assert len(pickle.dumps(folded(runs))) < 1.2 * len(pickle.dumps(folded(runs[:100])))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--all", "--against", "good"], "--against is for one run"),
        (["--all", "--judge", "gpt-4o"], "--judge is for one run"),
        (["--all", "--expect", "done"], "--expect is for one run"),
        (["--all", "--yes"], "--yes is for one run"),
        (["--all", "run"], "--all takes no record"),
        (["run", "--jobs", "2"], "--jobs applies across records"),
        ([], "give a record"),
    ],
)
def test_flags_that_make_no_sense_together_are_refused(words, said):
    assert_refused(timemachine("diagnose", *words), said)


def test_nothing_is_simulated():
    with pytest.raises(tm.TimeMachineError, match="simulates nothing"):
        tm.diagnose_all(limit=100)
