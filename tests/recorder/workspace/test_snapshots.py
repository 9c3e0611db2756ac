"""What a recording keeps of the working folder."""

import ctypes
import os
import random
import shutil
import signal
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.recorder.workspace import scanner, snapshots
from context_time_machine.recorder.workspace.watcher import Watcher
from context_time_machine.records.workspace.objects import LARGEST_FILE, ObjectStore
from context_time_machine.records.workspace.trees import differences, walk
from context_time_machine.replay.player.files.file_writer import FileWriter
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from tests.support import sdks
from tests.support.records import events_of, recorded, timemachine
from tests.support.workspaces import (
    changed_paths,
    contents_of,
    files_in,
    git,
    record_coder,
    timeline_of,
    write,
)

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@tm.tool
def do(work):
    work()


def stored_bytes():
    objects = Path(".timemachine/workspace-objects").glob("??/*")
    return b"".join(zlib.decompress(path.read_bytes()) for path in objects)


@pytest.fixture(params=["watching", "scanning"])
def either_way(request, monkeypatch):
    if request.param == "scanning":
        monkeypatch.setattr(snapshots, "Watcher", lambda is_wanted: Watcher(is_wanted=False))


def change_at_random(chance):
    def path():
        return os.path.join(*chance.choices(["a", "b", "c d", "\udcff\n"], k=chance.randint(1, 3)))

    first, second = path(), path()
    changes = [
        lambda: os.makedirs(first),
        lambda: write({first: chance.choice(["x", "y", "xy"])}),
        lambda: write({first: chance.choice(["x", "y", "xy"])}),
        lambda: os.rename(first, second),
        lambda: os.link(first, second, follow_symlinks=False),
        lambda: os.symlink("nowhere/at/all", first),
        lambda: os.chmod(first, chance.choice([0o700, 0o755, 0o777])),
        lambda: os.unlink(first),
        lambda: shutil.rmtree(first),
    ]
    with suppress(OSError):
        chance.choice(changes)()


@pytest.mark.parametrize("seed", range(3))
def test_each_snapshot_is_the_folder_as_it_was(project, tmp_path, either_way, seed):
    chance, states = random.Random(seed), []
    with tm.record() as run:
        for _ in range(80):
            do(lambda: [change_at_random(chance) for _ in range(chance.randint(1, 6))])
            states.append(contents_of(project))
    timeline = timeline_of(run)
    ends = [number for number, event in enumerate(events_of(run), 1) if event["type"] == "tool_end"]
    (followed := tmp_path / "followed").mkdir()
    before = timeline.start
    for number, state in zip(ends, states, strict=True):
        tree = timeline.at(number)
        for difference in differences(timeline.store, before, tree):
            FileWriter(timeline.store, str(followed), None, KnownSecrets).apply(difference)
        assert contents_of(followed) == state
        before = tree
    (whole := tmp_path / "whole").mkdir()
    FileWriter(timeline.store, str(whole), None, KnownSecrets).fill(list(walk(timeline.store, timeline.end)))
    assert contents_of(whole) == states[-1] and len(timeline.changes) > 20


def test_changes_by_subprocesses_and_native_code_are_found(chat, either_way):
    def agent():
        chat()
        do(lambda: subprocess.run("mkdir d; echo 1 > d/shell", shell=True))
        do(lambda: os.close(ctypes.CDLL(None).creat(b"native", 0o644)))
        chat()
        subprocess.run(["rm", "native"])
        chat()
        write({"plain": ""})
        chat()
        write({"last": ""})

    assert changed_paths(timeline_of(recorded(agent)[0])) == [
        ("tool_end", ["d", "d/shell"]),
        ("tool_end", ["native"]),
        ("tool_end", ["native"]),
        ("request", ["plain"]),
        (None, ["last"]),
    ]


def test_a_change_to_what_is_ignored_takes_effect_at_once(either_way):
    write({"out/a": "1"})
    with tm.record() as run:
        do(lambda: write({".gitignore": "out\n", "env/a": "2"}))
        do(lambda: write({"env/pyvenv.cfg": "", "out/b": "3"}))
        do(lambda: write({".gitignore": ""}))
    timeline = timeline_of(run)
    assert [sorted(files_in(timeline, change.after)) for change in timeline.changes] == [
        [".gitignore", "env/a"],
        [".gitignore"],
        [".gitignore", "out/a", "out/b"],
    ]


def test_no_secret_is_stored(chat):
    write({".env": "MODE=plainword", ".gitignore": "*.log", "a.log": "logged", "node_modules/a": "installed"})
    write({"settings.py": f"token = '{TOKEN}'\nkey = '{sdks.KEY}'", "people.txt": "ACCT-4711"})
    Path("data.bin").write_bytes(b"\0\1" + TOKEN.encode() + b"\0")
    run, _ = recorded(chat, redact=[r"ACCT-\d+"])
    stored = stored_bytes()
    assert not [
        each
        for each in ("plainword", "logged", "installed", TOKEN, sdks.KEY, "4711")
        if each.encode() in stored
    ]
    timeline = timeline_of(run)
    assert files_in(timeline, timeline.start)["settings.py"].startswith(b"token = '[masked:")


def test_a_pattern_also_masks_a_file_that_an_earlier_run_stored(chat):
    write({"people.txt": "ACCT-4711"})
    recorded(chat)
    timeline = timeline_of(recorded(chat, redact=[r"ACCT-\d+"])[0])
    assert files_in(timeline, timeline.start)["people.txt"].startswith(b"[masked:")


def test_the_repository_is_untouched_and_git_can_read_the_store(project, chat):
    write({"a": "1"})
    git("init")
    git("add", ".")
    git("commit", "--message", "Start")
    before = contents_of(project / ".git")
    run, _ = recorded(lambda: (chat(), do(lambda: write({"a": "2"}))))
    assert contents_of(project / ".git") == before and git("status", "--short") == " M a\n"
    objects = {"GIT_OBJECT_DIRECTORY": ".timemachine/workspace-objects"}
    assert git("cat-file", "-p", f"{timeline_of(run).end}:a", env=objects) == "2"


def test_a_store_of_another_name_is_no_part_of_the_workspace(chat):
    write({"runs/notes": "mine"})
    git("init")
    timeline = timeline_of(recorded(lambda: (chat(), chat()), dir="runs")[0])
    assert list(files_in(timeline, timeline.end)) == ["runs/notes"]
    assert git("status", "--short", "--untracked-files") == "?? runs/notes\n"


def test_the_store_grows_only_by_what_changed(chat):
    write({f"folder{number % 10}/file{number}": f"{number}" for number in range(200)})
    recorded(chat)
    before = len(stored_bytes())
    recorded(lambda: do(lambda: write({"folder0/file0": "new"})))
    assert 0 < len(stored_bytes()) - before < 1500


def test_a_file_past_the_limit_is_left_out_and_named(chat, capsys):
    write({"a": "1"})
    with open("model.bin", "wb") as file:
        file.truncate(LARGEST_FILE + 1)
    timeline = timeline_of(recorded(chat)[0])
    assert list(files_in(timeline, timeline.start)) == ["a"]
    assert "leave out files over 10 MB: model.bin" in capsys.readouterr().err


def test_past_the_count_recording_goes_on_without_snapshots(chat, capsys, monkeypatch):
    monkeypatch.setattr(scanner, "MOST_FILES", 5)
    write(dict.fromkeys("abcdefg", ""))
    run, _ = recorded(lambda: (chat(), chat()))
    assert (timeline_of(run).start, tm.load(run.path).turn_count, stored_bytes()) == (None, 2, b"")
    assert capsys.readouterr().err.count("goes on without snapshots") == 1


def test_snapshots_that_stop_midway_claim_nothing_after_that(chat, monkeypatch):
    monkeypatch.setattr(scanner, "MOST_FILES", 5)
    timeline = timeline_of(
        recorded(lambda: (chat(), do(lambda: write(dict.fromkeys("abcdefg", ""))), chat()))[0]
    )
    assert (timeline.at_step(1), timeline.at_step(2), timeline.end) == (timeline.start, None, None)
    assert timeline.start and "more than 5 files" in timeline.why_not


def test_the_home_folder_is_not_stored(project, chat, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    assert "home folder" in timeline_of(recorded(chat)[0]).why_not


def test_the_workspace_can_be_another_folder_or_none(provider, chat):
    write({"repo/a": "1"})
    other = timeline_of(recorded(chat, workspace="repo")[0])
    assert list(files_in(other, other.start)) == ["a"]
    assert timeline_of(recorded(chat, workspace=False)[0]).start is None
    record_coder(provider, flags=["--workspace", "repo"])
    assert timeline_of(tm.load("last")).start == other.start
    record_coder(provider, flags=["--no-workspace"])
    assert timeline_of(tm.load("last")).start is None


def test_a_later_block_does_not_rely_on_objects_that_were_freed(chat):
    write({"a": "1"})
    recorded(chat)
    shutil.rmtree(".timemachine")
    timeline = timeline_of(recorded(chat)[0])
    assert files_in(timeline, timeline.start) == {"a": b"1"}


def test_snapshots_survive_a_kill(provider):
    write({"killed.py": "import agent, os\nagent.print = lambda _: os.kill(os.getpid(), 9)\nagent.main()"})
    record_coder(provider)
    provider.say(calls=[("call_1", "bash", {"command": "echo 1 > a"})])
    assert timemachine("record", "--", sys.executable, "killed.py").returncode == 128 + signal.SIGKILL
    timeline = timeline_of(tm.load("last"))
    assert files_in(timeline, timeline.end)["a"] == b"1\n" and "a" not in files_in(
        timeline, timeline.at_step(1)
    )


@pytest.mark.parametrize("name", [b"..", b"a/b", b"."])
def test_a_listing_cannot_name_a_path_outside_its_folder(tmp_path, name):
    store = ObjectStore(tmp_path / "objects")
    tree = store.write("tree", b"100644 %b\0%b" % (name, bytes.fromhex(store.write("blob", b""))))
    with pytest.raises(DamagedRecord, match="unsafe name"):
        list(walk(store, tree))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_secret_in_a_file_of_wide_characters_is_not_stored(chat, encoding):
    Path("settings").write_text(f"token = {TOKEN}\r\n", encoding)
    Path("notes").write_text("Nothing to hide here.\r\n", encoding)
    timeline = timeline_of(recorded(chat)[0])
    assert list(files_in(timeline, timeline.start)) == ["notes"]
