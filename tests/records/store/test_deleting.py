"""Only what we wrote is removed or replaced."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.records.format import layout
from context_time_machine.records.store import ownership
from context_time_machine.records.store.deleting import delete_run
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from tests.support.fleet import assert_refused, fact_all, profile_all, run_of
from tests.support.records import ROOT, as_json, said, timemachine, write_script

CHAT = [said("user", "Hi"), said("assistant", "Hello")]
USERS_FILES = {
    "experiments/scores.jsonl": '{"accuracy": 0.9}\n',
    "experiments/keyed.jsonl": '{"key": "a", "entry": {}}\n',
    "experiments/empty.jsonl": "",
    "experiments/text.jsonl": "not JSON\n",
    "records/patients/metadata.json": '{"title": "mine"}',
    "records/patients/data.csv": "a,b\n",
    "records/broken/metadata.json": "{",
    "records/log/events.jsonl": '{"type":"request","time":1}\n',
    "records/alike/metadata.json": '{"format_version": 1, "id": "a", "name": "", "started_at": "20200101"}',
    "records/7-20200101T000000/metadata.json": "{}",
    "records/8-20200101T000000/notes.txt": "mine",
    "records/.importing-mine/notes.txt": "mine",
    "records/list.txt": "mine",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A store that is the user's own folder."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TIMEMACHINE_DIR", ".")
    return folder


def write(files, folder=Path()):
    for name, text in files.items():
        write_script(folder / name, text)


def files_in(folder):
    found = (each for each in folder.rglob("*") if each.is_file() and each.name != ".gitignore")
    return {str(each.relative_to(folder)): each.read_text() for each in found}


def add_sample_cache(id):
    cache = SampleCache(layout.store_root(), id)
    cache.begin_writing(print)
    cache.add(cache.key("request"), {"response": "yes"})
    return layout.sample_cache_path(layout.store_root(), id)


def test_clear_leaves_and_names_the_users_files(project):
    write(USERS_FILES)
    run = run_of(1)
    add_sample_cache(run.id), add_sample_cache("a file's own name")
    assert [each.id for each in tm.sessions()] == [run.id] == [tm.load("last").session_id]
    result = as_json("clear", "--yes")
    assert result["deleted"] == [run.id] and files_in(project) == USERS_FILES
    assert set(result["left"]) == {str(project.joinpath(*name.split("/")[:2])) for name in USERS_FILES}
    assert "Left 2 more." in timemachine("clear").stdout


@pytest.mark.parametrize(
    "text",
    ["step,loss\n1,2\n", '{\n "a": [\n {}, {}],\n "b": 2\n}\n!', '{"lr": 0.1} // mine', '{"key":"mine'],
)
def test_a_name_like_ours_does_not_make_a_file_ours(project, text):
    mine = {
        "experiments/1-20240101T120000.jsonl": text,
        "records/2-20240101T120000/metadata.json": text,
        "records/3-20240101T120000/metadata.json.new": text,
        "records/4-20240101T120000/metadata.json": "",
        "records/4-20240101T120000/events.jsonl": text,
    }
    write(mine)
    for each in project.glob("records/*"):
        os.utime(each, (time.time() - 5,) * 2)
    assert tm.sessions() == [] == tm.clear() and files_in(project) == mine


@pytest.mark.parametrize("end", [0, 1, 20, 60])
@pytest.mark.parametrize("zeros", [0, 9])
def test_metadata_that_was_cut_short_is_still_ours(end, zeros):
    run = run_of(1)
    for name in layout.LINE_FILES:
        (run.path / name).unlink()
    path = run.path / "metadata.json"
    path.write_bytes(path.read_bytes()[:end] + b"\0" * zeros)
    assert tm.clear() == [run.id]


@pytest.mark.parametrize("name", ["..", ".", "../project", "records", "list.txt", "records/alike"])
def test_delete_refuses_what_is_no_record(project, name):
    write(USERS_FILES)
    for each in (name, "patients", "broken", "log", "alike", "7-20200101T000000", "8-20200101T000000"):
        with pytest.raises(tm.TimeMachineError, match="is not a record"):
            tm.delete(each)
    assert files_in(project) == USERS_FILES


def test_a_users_folder_does_not_hide_a_record_of_its_name(project):
    write(USERS_FILES)
    run = run_of(1, name="patients")
    assert tm.delete("patients") == run.id and files_in(project) == USERS_FILES


@pytest.mark.parametrize("remove", [tm.delete, lambda path: tm.clear()])
def test_files_dropped_into_a_record_stay(remove, caplog):
    run = run_of(2)
    dropped = dict.fromkeys(["notes.md", "contexts/step-001.json.bak", "children/a/b.txt", "plots/a"], "mine")
    write(dropped, run.path)
    remove(run.path)
    assert files_in(run.path) == dropped and tm.sessions() == []
    assert len(caplog.messages) == 4 and "notes.md" in caplog.text


def test_no_link_is_followed(tmp_path):
    run, other = run_of(1), run_of(1)
    shutil.move(run.path / "contexts", tmp_path / "moved")
    (run.path / "contexts").symlink_to(tmp_path / "moved")
    (tmp_path / "shelf").mkdir()
    kept = Path(shutil.move(other.path, tmp_path / "shelf"))
    (run.path / "children").symlink_to(tmp_path / "shelf")
    other.path.symlink_to(kept)
    (home := other.path.with_name("home")).symlink_to(tmp_path)
    assert len(delete_run(run.id).left) == 2
    assert set(as_json("clear", "--yes")["left"]) == {str(kept), str(home), str(run.path)}
    assert (tmp_path / "moved/step-001.json").exists() and tm.load(kept).turn(1).messages


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/fixtures").glob("format-1*")), ids=lambda at: at.name
)
@pytest.mark.parametrize("survivor", [None, "metadata.json", "events.jsonl", "messages.jsonl"])
def test_a_damaged_record_of_an_earlier_release_goes(fixture, survivor):
    folder = shutil.copytree(fixture, Path(".timemachine/records/renamed"))
    for file in folder.rglob("*.json*"):
        if file.name != survivor:
            file.write_bytes(b"\0" * 20)
    if survivor:
        (folder / "streams.jsonl").unlink()
    assert tm.clear() == ["renamed"] and not folder.exists()


def test_a_sample_cache_goes_only_with_the_record_that_owns_it(tmp_path):
    run = run_of(1)
    cache = add_sample_cache(run.id)
    tm.delete(shutil.copytree(run.path, tmp_path / "backup" / run.id))
    assert cache.exists()
    tm.delete(run.path, dir="elsewhere")
    assert not cache.exists()


def test_a_users_file_at_a_sample_caches_place_is_neither_written_nor_removed(project):
    run = run_of(1)
    write(mine := {f"experiments/{run.id}.jsonl": '{"score": 1}\n'})
    with pytest.raises(tm.TimeMachineError, match="holds something else"):
        add_sample_cache(run.id)
    assert len(delete_run(run.id).left) == 1 and files_in(project) == mine


@given(end=st.integers(0, 150), zeros=st.integers(0, 9))
def test_a_sample_cache_that_was_cut_anywhere_is_still_ours(end, zeros):
    path = add_sample_cache("cut")
    path.write_bytes(path.read_bytes()[:end] + b"\0" * zeros)
    assert ownership.is_sample_cache(path, has_our_name=True)
    path.unlink()


def test_clear_removes_what_a_kill_left_at_the_start():
    run = run_of(1)
    empty, begun, staging = (run.path.with_name(f"{n}-20200101T000000") for n in (1, 2, 3))
    empty.mkdir()
    write({"events.jsonl": "", "metadata.json.new": "{"}, begun)
    write({"lock": ""}, staging := staging.with_name(".importing-x"))
    shutil.copytree(run.path, staging / "import-0")
    for each in (empty, begun, staging):
        os.utime(each, (time.time() - 5,) * 2)
    assert [each.id for each in tm.sessions()] == [run.id]
    assert tm.clear() == [run.id] and list(run.path.parent.iterdir()) == []


@pytest.mark.parametrize("is_export", [False, True])
def test_loading_again_spares_a_users_file_in_the_old_folder(is_export):
    source = tm.export(run_of(1).id, "run.json") if is_export else CHAT
    (first,) = tm.SessionLoader().store(source, dir="store")
    write({"notes.md": "mine", "metadata.json": "{"}, first.path)
    (first.path / "streams.jsonl").unlink()
    (second,), (third,) = (tm.SessionLoader().store(source, dir="store") for _ in range(2))
    assert (second.is_new, third.is_new, second.id) == (True, False, third.id)
    assert (first.path / "notes.md").exists() and tm.load(second.path).turn(1).messages


def untracked():
    git = {"env": {"PATH": os.environ["PATH"]}, "check": True, "capture_output": True, "text": True}
    subprocess.run(["git", "init"], **git)
    return set(subprocess.run(["git", "ls-files", "--others", "--exclude-standard"], **git).stdout.split())


@pytest.mark.parametrize("is_empty_at_first", [True, False])
def test_git_is_kept_from_our_files_alone(project, is_empty_at_first):
    mine = dict.fromkeys(["agent.py", "experiments/scores.jsonl", "records/patients/metadata.json"], "{}")
    if not is_empty_at_first:
        write(mine)
    mode = project.stat().st_mode
    run = run_of(1)
    add_sample_cache(run.id), add_sample_cache("named [by] its user")
    export = json.loads(tm.export(run.id, "../run.json").read_text())
    export["metadata"]["id"] = "test_refund"
    tm.SessionLoader().store(CHAT, export)
    write(mine)
    assert untracked() == set(mine) and project.stat().st_mode == mode


def test_a_users_ignore_file_is_never_changed(project):
    write({".gitignore": "mine\n", "records/.gitignore": "mine\n"})
    add_sample_cache(run_of(1).id)
    tm.clear()
    assert Path(".gitignore").read_text() == Path("records/.gitignore").read_text() == "mine\n"


@pytest.mark.parametrize("format", ["html", "markdown", "json"])
def test_an_export_replaces_the_file_that_is_named_or_an_earlier_export(format):
    run = run_of(1)
    path = tm.export(run.id, format=format)
    assert tm.export(run.id, format=format) == path
    path.write_text("my notes on this run")
    with pytest.raises(tm.TimeMachineError, match="is no export"):
        tm.export(run.id, format=format)
    assert path.read_text() == "my notes on this run"
    assert "refunds" in tm.export(run.id, path).read_text().lower()


def test_no_output_replaces_a_file_of_the_store(tmp_path):
    run, other = run_of(1), run_of(1)
    (link := tmp_path / "link.json").symlink_to(other.path / "metadata.json")
    for path in (
        other.path / "events.jsonl",
        other.path / "contexts/step-001.json",
        add_sample_cache("a"),
        link,
    ):
        with pytest.raises(tm.TimeMachineError, match="belongs to a record"):
            tm.export(run.id, path)
    assert_refused(timemachine("profile", "--all", "--csv", link), "belongs to a record")


@pytest.mark.parametrize("ask", [fact_all, profile_all])
def test_a_report_needs_one_run(ask):
    run_of(0)
    with pytest.raises(tm.TimeMachineError, match="has a step"):
        ask()
    write({"metadata.json": "{"}, run_of(1).path)
    write({"contexts/step-001.json": "{"}, run_of(1).path)
    with pytest.raises(tm.TimeMachineError, match=r"no record could be analysed \(2 failed.*step-001"):
        ask()
    run_of(1)
    assert len(ask().skipped) == 2


@pytest.mark.parametrize("output", [[], ["--json"], ["--csv", "table.csv"]])
def test_with_no_readable_record_all_fails_and_writes_nothing(output):
    write({"metadata.json": "{"}, run_of(1).path)
    write({"table.csv": "yesterday's"})
    assert_refused(timemachine("profile", "--all", "-j", 1, *output), "metadata.json")
    assert Path("table.csv").read_text() == "yesterday's"


def test_a_folder_of_the_users_with_every_file_name_of_a_record_stays():
    folder = Path("records/mine")
    folder.mkdir(parents=True)
    for name in ("metadata.json", "events.jsonl", "messages.jsonl", "payloads.jsonl", "streams.jsonl"):
        (folder / name).write_text('{"mine": 1}\n')
    assert tm.clear(dir=".") == []
    assert len(list(folder.iterdir())) == 5
