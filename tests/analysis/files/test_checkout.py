"""`checkout`: the workspace at a moment, in a folder of the user's."""

import os
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.workspace.objects import object_id
from tests.support.editing_agent import asking_for, changes_in, contents_of, record_edits
from tests.support.records import as_json, timemachine

KEY = "sk-proj-" + "Zq8Lw3Xv9Rt2Bn6Km4Hs7Jd1Fg5Pc0Ya" * 2


def test_it_writes_the_files_as_a_step_began_or_as_the_run_ended(provider):
    record_edits(
        provider,
        "echo 2 > a; mkdir empty closed; touch closed/x; chmod 500 closed",
        "echo 3 > a; chmod 751 a; ln -s a link; rm gone",
        files={"a": "1\n", "gone": "", ".git/HEAD": "x", "node_modules/m": "x"},
    )
    result = as_json("checkout", "last", "--step", 1, "deep/first")
    assert (result["path"], result["files"]) == (os.path.abspath("deep/first"), ["a", "gone"])
    assert contents_of("deep/first") == {"a": b"1\n", "gone": b""}
    assert "as step 2 began" in timemachine("replay", input="checkout 2 'the second'\n").stdout
    assert Path("the second/a").read_text() == "2\n"
    Path("end").mkdir()
    inode = os.stat("end").st_ino
    assert tm.checkout("last", "end").to_dict()["files"] == ["a", "closed/x", "link"]
    assert sorted(os.listdir("end")) == ["a", "closed", "empty", "link"] and os.stat("end").st_ino == inode
    modes = [os.stat(f"end/{name}").st_mode & 0o777 for name in ("a", "closed")]
    assert (modes, os.readlink("end/link")) == ([0o751, 0o500], "a")


def test_secrets_come_back_only_where_they_are_found(provider):
    text = f'key = "{KEY}"\n'
    record_edits(provider, "true", files={"settings.py": text, ".env": "A=1\n"})
    result = tm.checkout("last", "found")
    assert (contents_of("found"), result.left_out) == ({"settings.py": text.encode()}, {".env": "secret"})
    for each in ("project", "found"):
        Path(each, "settings.py").unlink()
    said = timemachine("checkout", "last", "lost").stdout
    assert "may hold secrets: .env" in said and "its mask stays in: settings.py" in said
    assert "[masked:" in Path("lost/settings.py").read_text()


def test_a_refusal_or_a_failure_leaves_nothing(provider, tmp_path):
    record_edits(provider, "true", files={"a/x": "1", "z": "2"})
    for folder, cause in (("project", "is not empty"), ("agent.py", "is not a folder"), ("", "is empty")):
        with pytest.raises(tm.TimeMachineError, match=cause):
            tm.checkout("last", folder)
    lost = object_id("blob", b"2")
    Path(".timemachine/workspace-objects", lost[:2], lost[2:]).unlink()
    Path("empty").mkdir()
    before = set(tmp_path.rglob("*"))
    for folder in ("empty", "new/inner"):
        with pytest.raises(tm.TimeMachineError, match="is missing"):
            tm.checkout("last", folder)
    assert set(tmp_path.rglob("*")) == before


def test_a_fork_has_its_own_files_even_once_its_parent_has_gone(provider):
    parent = record_edits(provider, "echo 1 > a", "echo 2 > b")
    provider.model = asking_for(["", "echo 3 > c"])
    said = timemachine("fork", "last", "--step", 2).stdout
    assert "Files, against the parent's: b (deleted), c (added)" in said
    tm.delete(parent.session_id)
    assert changes_in("last") == [(1, "a", "added"), (2, "c", "added")]
    tm.checkout("last", "out")
    assert contents_of("out") == {"a": b"1\n", "c": b"3\n"}
