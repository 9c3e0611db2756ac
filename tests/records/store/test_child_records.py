"""A run's child records go wherever it goes."""

import json
import shutil
import sys
from contextvars import Context
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.cli.views.sessions import sessions_view
from context_time_machine.reports.blocks import Page
from context_time_machine.reports.sessions import list_sessions
from tests.support.fleet import amend, run_of
from tests.support.records import as_json, timemachine, write_script

AGENT = """
    import os, subprocess, sys, httpx

    depth = len(sys.argv) - 1
    message = {"role": "user", "content": f"At depth {depth}"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    httpx.post(url, json={"model": "m", "messages": [message]})
    if depth < 2:
        subprocess.run([sys.executable, *sys.argv, "deeper"], check=True)
"""


def child_of(parent, opening="A child.", **fields):
    return amend(run_of(1, opening=opening), spawned_by=parent.id, block=None, **fields)


@pytest.fixture
def family():
    parent = run_of(1)
    child = child_of(parent)
    return parent, child, child_of(child, "Account 4721.")


def ids(*runs):
    return [each.id for each in runs]


def stored(directory=None):
    return {each.id: each.spawned_by for each in tm.sessions(dir=directory)}


def listing(**options):
    return [each.plain for each in sessions_view(tm.sessions(), 120, **options)][1:]


def test_an_exported_run_reruns_elsewhere(provider, tmp_path):
    script = write_script(tmp_path / "agent.py", AGENT)
    assert timemachine("record", "--name", "run", "--", sys.executable, script).returncode == 0
    before = stored()
    tm.export("run", "run.json")
    assert timemachine("delete", "run").stdout.endswith(" and its 2 child records.\n") and not stored()
    assert "1 step, 2 child records" in timemachine("load", "run.json", "--dir", "other").stdout
    assert stored("other") == before
    report = as_json("rerun", "last", "--dir", "other")
    assert (report["matched"], len(report["children"]), len(provider.requests)) == (True, 2, 3)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_delete_takes_the_children_and_leaves_the_forks(family, is_damaged):
    fork = amend(run_of(1), parent=family[0].id, fork_step=1, spawned_by=family[0].id)
    its_child = child_of(fork)
    if is_damaged:
        (family[0].path / "metadata.json").write_text("{")
        (family[1].path / "events.jsonl").unlink()
    assert as_json("delete", family[0].id) == {"deleted": ids(*family)}
    assert set(stored()) == set(ids(fork, its_child))


def test_deleting_a_child_takes_only_what_is_below_it(family):
    assert tm.delete(family[1].id) == family[1].id and list(stored()) == [family[0].id]


def test_a_loop_of_parents_ends(family):
    amend(family[0], spawned_by=family[2].id)
    assert len(listing()) == 3 and set(tm.clear()) == set(ids(*family))


def test_a_run_stays_whole_while_any_of_it_is_written(family):
    with tm.record() as live:
        amend(live, spawned_by=family[0].id)
        with pytest.raises(tm.TimeMachineError, match=f"{live.id}, a child of {family[0].id}, is still"):
            tm.delete(family[0].id)
        # Outside the block's scope, since a child of the block would make it save its metadata again.
        result = Context().run(as_json, "clear", "--yes")
    assert result == {"deleted": [], "recording": [live.id], "needed": sorted(ids(*family))}


def test_a_run_is_pruned_when_all_of_it_is_old(family):
    for each in family[:2]:
        amend(each, days_ago=30)
    assert tm.clear(older_than="7d") == []
    amend(family[2], days_ago=30)
    result = timemachine("clear", "--older-than", "7d", input="y\n")
    assert "Delete 3 records (2 of child processes)" in result.stderr and not stored()


def test_a_block_in_a_child_script_stays_with_its_run():
    amend(run_of(1), days_ago=30, spawned_by=run_of(1).id, made_by="block")
    assert tm.clear(older_than="7d") == []


def test_children_are_listed_under_their_run(family):
    parent, child, grandchild = ids(*family)
    amend(family[2], missed_calls=["calls to another API"])
    *rows, _, _, remark = listing()
    assert [row.split(" run")[0].rstrip() for row in rows] == [parent, f"└ {child}", f"  └ {grandchild}"]
    assert ["(child)" in row for row in rows] == [False, True, True] and "completed*" in rows[0]
    assert remark == f"* {parent} missed some model calls: calls to another API."
    assert [each.children for each in tm.sessions()] == [[], [grandchild], [child, grandchild]]
    rows = list_sessions(None, "", None, Page(0, 10)).sessions
    assert [(row.depth, row.child_count) for row in rows] == [(0, 2), (1, 1), (2, 0)]


def test_a_line_of_samples_stands_for_their_children_too():
    parent = run_of(1)
    for _ in range(2):
        child_of(amend(run_of(1), parent=parent.id, sample={"group": "a"}))
    assert "2 samples" in listing()[1] and "(child)" not in "".join(listing())
    assert len(listing(every_sample=True)) == 5


def test_another_form_of_a_run_gets_children_of_its_own(family):
    before = stored()
    (same,) = tm.SessionLoader().store(tm.export(family[0].id, "plain.json"))
    assert (same.is_new, same.children, stored()) == (False, ids(*family[1:]), before)
    masked = tm.export(family[0].id, "masked.json", redact=r"Account \d+")
    assert "Account 4721" in Path("plain.json").read_text() and "Account 4721" not in masked.read_text()
    (other,), (again,) = (tm.SessionLoader().store(masked) for _ in range(2))
    assert (other.is_new, again.is_new, len(stored())) == (True, False, 6)
    tm.SessionLoader().store(tm.export(family[2].id, "child.json", redact=r"\d{4}"))
    tm.delete(family[0].id)
    assert len(stored()) == 4 and [stored()[each] for each in other.children] == [other.id, other.children[0]]


def test_masks_given_to_load_reach_the_children(family):
    tm.SessionLoader().store(tm.export(family[0].id, "run.json"), redact=r"Account \d+", dir="other")
    assert len(stored("other")) == 3
    assert not any("Account 4721" in each.read_text() for each in Path("other").rglob("*.json*"))


def test_loading_restores_a_child_that_was_deleted(family):
    before, export = stored(), tm.export(family[0].id, "run.json")
    tm.delete(family[2].id)
    assert tm.SessionLoader().store(export)[0].is_new and stored() == before


def test_a_marked_tests_children_lie_inside_it(family):
    folder = shutil.copytree(family[0].path, Path("records_of_tests/test_refund"))
    for each in family[1:]:
        shutil.copytree(each.path, folder / "children" / each.id)
    tm.SessionLoader().store(tm.export(folder, "test.json"), dir="other")
    assert stored("other") == {"test_refund": None, family[1].id: "test_refund", family[2].id: family[1].id}
    tm.delete(folder)
    assert not folder.exists() and len(stored()) == 3


def test_an_export_from_before_children_loads(family):
    export = json.loads(tm.export(family[0].id, "run.json").read_text())
    del export["children"]
    assert tm.SessionLoader().store(export, dir="other")[0].children == []


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda export: export.update(children={}), "not a list"),
        (lambda export: export["children"].append(7), "in a child, it lacks"),
        (lambda export: export["children"].append(export["children"][0]), "one id"),
        (lambda export: export["children"][1]["files"].update({"../a": []}), "not one of a record's"),
        (lambda export: export["children"][1]["metadata"].pop("name"), "metadata.json"),
    ],
)
def test_a_malformed_child_stores_nothing(family, spoil, problem):
    export = json.loads(tm.export(family[0].id, "run.json").read_text())
    spoil(export)
    with pytest.raises(tm.TimeMachineError, match=problem):
        tm.SessionLoader().store(export, dir="other")
    assert not Path("other").exists()


def test_a_secret_that_an_older_release_stored_in_a_child_is_not_exported(family):
    messages = family[2].path / "messages.jsonl"
    messages.write_text(messages.read_text().replace("Account 4721.", "DB_PASSWORD=v8Kq2xLp7Zr4"))
    text = tm.export(family[0].id, "run.json").read_text()
    assert "DB_PASSWORD=" in text and "v8Kq2xLp7Zr4" not in text


@pytest.mark.parametrize("sample", [None, {"group": "a"}])
def test_a_forks_child_does_not_take_the_name_of_the_run(sample):
    run = amend(run_of(1), name="run")
    fork = amend(run_of(1), name="run@1", parent=run.id, sample=sample)
    child_of(fork, name="run")
    assert tm.load("run").session_id == run.id
    assert tm.load("last").session_id == (run if sample else fork).id
