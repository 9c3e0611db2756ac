import os
import time
from datetime import date, datetime, timedelta

import pytest

import context_time_machine as tm
from context_time_machine.records.format import layout, metadata, reader
from tests.support.fleet import amend, assert_refused, run_of
from tests.support.records import as_json, timemachine


def names(**filters):
    return [each.name for each in tm.sessions(**filters)]


def backdate(*paths):
    for path in paths:
        os.utime(path, (time.time() - 30 * 86400,) * 2)


def ledger_of(id):
    path = layout.sample_cache_path(layout.store_root(), id)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    return path


def test_sessions_by_name_and_date():
    for name, days in {"test[a]": 10, "refund-1": 3, "refund-2": 0}.items():
        amend(run_of(1, name=name), days_ago=days)
    assert names(name="refund-*") == names(since="7d") == names(since="1 week") == ["refund-2", "refund-1"]
    assert names(name=["test[a]", "refund"]) == names(until=timedelta(days=5)) == ["test[a]"]
    day = date.fromtimestamp(time.time() - 3 * 86400)
    assert names(since=str(day), until=day) == ["refund-1"]
    assert names(until=datetime.combine(day, datetime.min.time()).isoformat()) == ["test[a]"]
    assert [each["name"] for each in as_json("sessions", "--name", "r*", "--until", "2d")] == ["refund-1"]
    assert as_json("sessions", "--name", "none") == []


@pytest.mark.parametrize("when", ["7", "-1d", "7ms", "6 months", "", "2026-13-01", "9" * 30 + "d"])
def test_what_is_no_age_removes_nothing(when):
    run = amend(run_of(1), days_ago=1000)
    with pytest.raises(tm.TimeMachineError, match="--older-than takes an age"):
        tm.clear(older_than=when)
    assert run.path.exists()


def test_dates_the_wrong_way_round():
    assert_refused(timemachine("sessions", "--since", "1d", "--until", "2d"), "swap")


def test_a_listing_reads_each_finished_record_once(monkeypatch):
    runs = [run_of(1) for _ in range(3)]
    opened, real = [], metadata._contents
    monkeypatch.setattr(metadata, "_contents", lambda path: opened.append(path) or real(path))
    monkeypatch.setattr(reader, "EventLog", None)
    assert [each.id for each in tm.sessions()] == [each.id for each in runs[::-1]] and len(opened) == 3


@pytest.mark.parametrize(
    "field",
    [{"status": "done"}, {"command": [1]}, {"name": None}, {"totals": {"steps": "1"}}, {"ended_at": "x"}],
)
def test_a_malformed_field_makes_a_record_unreadable(field):
    amend(run_of(1), **field)
    assert [each.status for each in tm.sessions()] == ["unreadable"]


def test_metadata_keeps_large_numbers_and_ignores_new_fields():
    run = amend(run_of(1), edits=[{"value": 2**70 + 1}], later=1)
    assert tm.load(run.id).metadata["edits"] == [{"value": 2**70 + 1}]


def test_pruning_asks_and_spares_what_is_new_or_being_written():
    old, new = amend(run_of(1), days_ago=8), amend(run_of(1), days_ago=6)
    assert_refused(timemachine("clear", "--older-than", "7d"), "--yes")
    with tm.record() as live:
        (live.path / "metadata.json").write_text("{")
        backdate(*live.path.iterdir())
        result = timemachine("clear", "--older-than", "7d", input="y\n")
    assert "Delete 1 record from before" in result.stderr
    assert result.stdout == "Deleted 1 record. Kept 1 still recording.\n"
    assert [each.path.exists() for each in (old, new, live)] == [False, True, True]


def test_a_record_is_as_old_as_the_last_thing_that_happened_to_it():
    now = datetime.now().astimezone().isoformat()
    amend(run_of(1), days_ago=30, ended_at=now)
    amend(run_of(1), days_ago=30, imported_at=now)
    amend(run_of(1), days_ago=30, status="recording", ended_at=None)
    ledger_of(amend(run_of(1), days_ago=30).id)
    newly_damaged, long_damaged, finished = run_of(1), run_of(1), amend(run_of(1), days_ago=30)
    for each in (newly_damaged, long_damaged):
        (each.path / "metadata.json").write_text("{")
    ledgers = [ledger_of(finished.id), ledger_of("old file"), ledger_of("new file")]
    backdate(*long_damaged.path.iterdir(), *ledgers[:2])
    assert set(tm.clear(older_than="7d")) == {long_damaged.id, finished.id}
    assert [each.exists() for each in ledgers] == [False, False, True]


def test_a_new_experiment_keeps_the_blocks_of_a_runs_workers():
    parent = amend(run_of(1), days_ago=30)
    amend(run_of(1), days_ago=30, spawned_by=parent.id)
    ledger_of(parent.id)
    assert tm.clear(older_than="7d") == []


def test_a_run_that_stays_keeps_its_children_but_a_fork_stands_alone():
    parent, old = run_of(1), amend(run_of(1), days_ago=30)
    child = amend(run_of(1), days_ago=30, spawned_by=parent.id, block=None)
    grandchild = amend(run_of(1), days_ago=30, spawned_by=child.id, block=None)
    served = amend(run_of(1), days_ago=30, spawned_by=parent.id)
    fork = amend(run_of(1), parent=old.id, fork_step=1)
    result = as_json("clear", "--older-than", "7d", "--yes")
    assert (set(result["deleted"]), set(result["needed"])) == ({old.id, served.id}, {child.id, grandchild.id})
    assert tm.load(fork.id).turn(1).messages


def test_a_store_above_or_inside_the_folder_is_pointed_out(tmp_path, monkeypatch):
    with tm.record("mine"):
        pass
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    for directory in (None, tmp_path):
        with pytest.raises(tm.TimeMachineError, match="or see those in") as raised:
            tm.load("mine", dir=directory)
        assert f"--dir {tmp_path / '.timemachine'}" in str(raised.value)
