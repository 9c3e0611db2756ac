"""Deleting a record frees the files that only it named."""

import os
import shutil
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.store import freeing
from context_time_machine.records.workspace.copying import contents_first, copy_objects
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.timeline import Timeline
from tests.support.editing_agent import record_edits, stored_objects
from tests.support.records import timemachine

OBJECTS = Path(".timemachine/workspace-objects")


@pytest.fixture
def two_runs(provider):
    first = record_edits(provider, "echo 1 > a/b/c", "echo 2 > a/b/c", files={"a/b/c": "0", "shared": "s"})
    return first, record_edits(provider, "echo 3 > a/b/c")


def needed_by(session):
    timeline = Timeline(session.record)
    return {name for _, name in contents_first(timeline.store, timeline.trees)}


def test_only_what_no_other_record_names_goes(two_runs):
    first, second = two_runs
    assert stored_objects() > needed_by(second)
    (OBJECTS / "ab").mkdir(exist_ok=True)
    (OBJECTS / "ab" / f"{'c' * 38}.0123abcd.new").touch()
    tm.delete(first.session_id)
    assert stored_objects() == needed_by(second)
    tm.delete(second.session_id)
    assert not OBJECTS.exists()


def test_clear_frees_all_but_the_users_files(two_runs):
    shutil.rmtree(two_runs[0].path)
    group = next(OBJECTS.glob("??"))
    (group / "notes.txt").write_text("mine")
    tm.clear()
    assert stored_objects() == {f"{group.name}notes.txt"}


@pytest.mark.parametrize("name", ["metadata.json", "events.jsonl"])
def test_a_damaged_record_keeps_all_that_it_may_name(two_runs, name):
    first, second = two_runs
    before, damaged = stored_objects(), second.path / name
    damaged.write_bytes(damaged.read_bytes().replace(b'":', b"\0\0"))
    said = timemachine("delete", first.session_id).stdout
    assert f"the damaged record {second.session_id} may need" in said and stored_objects() == before
    tm.delete(second.session_id)
    assert not OBJECTS.exists()


def test_every_tree_is_whole_at_each_moment_of_a_sweep(two_runs, monkeypatch):
    store, unlink, removed = ObjectStore(OBJECTS), os.unlink, []
    trees = {tree for each in two_runs for tree in Timeline(each.record).trees}
    held = {
        name: {each for _, each in contents_first(store, [name])}
        for kind, name in contents_first(store, trees)
        if kind == "tree"
    }

    def checked_unlink(path, **options):
        unlink(path, **options)
        left = stored_objects()
        removed.append(path)
        assert all(held[tree] <= left for tree in left & held.keys())

    monkeypatch.setattr(freeing, "_LOCKED_SECONDS", 0)
    monkeypatch.setattr(os, "unlink", checked_unlink)
    tm.clear()
    assert len(removed) > len(held) and not OBJECTS.exists()


def test_a_record_that_appears_during_a_sweep_keeps_its_files(two_runs, monkeypatch):
    first, _ = two_runs
    shutil.copytree(first.path, "aside")
    before, locked = stored_objects(), freeing.locked

    def after_a_writer(root, **options):
        os.rename("aside", first.path)
        return locked(root, **options)

    monkeypatch.setattr(freeing, "locked", after_a_writer)
    tm.delete(first.session_id)
    assert stored_objects() == before


def test_a_run_that_is_being_recorded_loses_nothing(two_runs, chat, monkeypatch):
    store = os.path.abspath(".timemachine")
    monkeypatch.chdir("project")
    with tm.record(dir=store) as run:
        chat()
        Path("new").write_text("new")
        chat()
        assert len(tm.clear(dir=store)) == 2
        Path("a/b/c").write_text("1\n")
    assert stored_objects(store) == needed_by(tm.load(run.path))


def test_a_record_outside_a_store_takes_its_own_objects_with_it(two_runs):
    first, _ = two_runs
    kept, before = Path(shutil.copytree(first.path, "kept/deep/run")), stored_objects()
    copy_objects(first.record, ObjectStore(kept / "workspace-objects"))
    assert tm.files(kept).to_dict() == tm.files(first).to_dict()
    tm.delete(kept)
    assert not kept.exists() and stored_objects() == before
