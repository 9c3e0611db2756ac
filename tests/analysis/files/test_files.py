"""`files`: what each step changed."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.files.line_diff import hunks
from context_time_machine.records.workspace.objects import object_id
from tests.support.editing_agent import changes_in, contents_of, record_edits
from tests.support.records import as_json, record_requests, timemachine

KEY = "sk-proj-" + "Zq8Lw3Xv9Rt2Bn6Km4Hs7Jd1Fg5Pc0Ya" * 2


def test_each_step_has_its_net_changes(provider):
    session = record_edits(
        provider,
        "echo two >> a.txt; mkdir -p new/deep; echo x > new/deep/b.txt",
        ["echo 1 > scratch; mkdir filled", "rm scratch; touch filled/c; chmod 755 a.txt"],
        "true",
        "rm -r new; mkdir empty; ln -s a.txt link",
        "rm a.txt; mkdir a.txt; touch a.txt/inner; rmdir empty",
        files={"a.txt": "one\n"},
    )
    assert changes_in(session) == [
        (1, "a.txt", "modified"),
        (1, "new/deep/b.txt", "added"),
        (2, "a.txt", "modified"),
        (2, "filled/c", "added"),
        (4, "empty", "added"),
        (4, "link", "added"),
        (4, "new/deep/b.txt", "deleted"),
        (5, "a.txt", "deleted"),
        (5, "a.txt/inner", "added"),
        (5, "empty", "deleted"),
    ]
    rows = as_json("files", "last", "--diff")
    assert rows == tm.files("last", diff=True).to_dict()
    assert rows[0]["diff"] == "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1,2 @@\n one\n+two\n"
    assert (rows[2]["mode"], rows[2]["diff"], rows[2]["tool"]) == ("755", "", "bash")
    assert (rows[4]["kind"], rows[5]["target"]) == ("folder", "a.txt")
    assert as_json("files", "last", "--step", 3) == []
    assert (
        "Files: a.txt (modified), new/deep/b.txt (added)" in timemachine("show", "last", "--step", 1).stdout
    )
    shell = timemachine("replay", input="files 1 diff\ncontext 4\nfiles 3\nfiles 9\n").stdout
    for text in ("+two", "Files: empty/ (added)", "No file changed in step 3.", "step 9 is out of range"):
        assert text in shell


def test_a_change_goes_to_the_step_of_the_agent_that_made_it(chat, tmp_path, monkeypatch):
    @tm.tool
    def write(name):
        Path(name).write_text(name)

    @tm.tool
    def delegate():
        chat("inner")
        write("inner")

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    with tm.record():
        write("first")
        with tm.agent("a"):
            chat("one")
        with tm.agent("b"):
            chat("two")
        with tm.agent("a"):
            write("by-a")
        chat("three")
        delegate()
        write("outer")
        chat("five")
        Path("last").touch()
    steps = {path: step for step, path, _ in changes_in("last")}
    assert steps == {"first": 0, "by-a": 1, "inner": 4, "outer": 3, "last": 5}


def test_secrets_ignored_files_and_gits_own_are_not_shown(provider):
    record_edits(
        provider,
        f"echo A=hunter2hunter2 > .env; echo 'key = \"{KEY}\"' > settings.py; truncate -s 11M big",
        "echo 1 > out.log; mkdir -p .git node_modules; echo x > .git/HEAD; touch node_modules/m",
        "echo built/ >> .gitignore",
        files={".gitignore": "*.log\n", "built/x": "x"},
    )
    rows = as_json("files", "last", "--diff")
    assert [(each["path"], each["not_stored"], each["is_masked"]) for each in rows] == [
        (".env", "secret", False),
        ("big", "large", False),
        ("settings.py", None, True),
        (".gitignore", None, False),
    ]
    assert rows[0]["diff"] is None and "[masked:" in rows[2]["diff"]
    shown = timemachine("files", "last", "--diff").stdout
    assert "over 10 MB" in shown and KEY not in shown and "hunter2" not in shown


def test_odd_names_and_contents_stay_text_and_the_diff_applies(provider, tmp_path):
    before = {"with space": "a\r\nb", "data.bin": b"\0\1", "gone": "x\n"}
    record_edits(
        provider,
        r"printf '\033[2Jboo\377\n' > $(printf 'e\033[31m\377'); printf 'a\nb\n' > 'with space'; rm gone;"
        "printf 1 > 'new\nStep 9'",
        r"printf '\0\2' > data.bin",
        files=before,
    )
    shown = timemachine("files", "last", "--diff").stdout
    assert "\x1b" not in shown and "\nStep 9" not in shown and r"e\x1b[31m\udcff" in shown
    assert "Binary files a/data.bin and b/data.bin differ" in shown
    tm.checkout("last", "patched", step=1)
    patch = "".join(each["diff"] for each in as_json("files", "last", "--step", 1, "--diff"))
    outside = os.environ | {"GIT_CEILING_DIRECTORIES": str(tmp_path)}
    subprocess.run(["git", "apply"], input=os.fsencode(patch), cwd="patched", env=outside, check=True)
    assert contents_of("patched") == contents_of("project") | {"data.bin": b"\0\1"}


def applied(before, diff):
    old, new, at = before.splitlines(keepends=True), [], 0
    for line in diff:
        if line.startswith("@@"):
            start, _, count = line.split()[1][1:].partition(",")
            end = int(start) - (count != "0")
            new, at = [*new, *old[at:end]], end
        elif line[0] in " -":
            assert old[at] == f"{line[1:]}\n"
            new += old[at : at + (line[0] == " ")]
            at += 1
        else:
            new.append(f"{line[1:]}\n")
    return "".join([*new, *old[at:]])


@given(*[st.lists(st.sampled_from(["a\n", "a\n", "a\n", "b\n", "\n", "-\n"]), max_size=30).map("".join)] * 2)
def test_hunks_turn_one_text_into_the_other(before, after):
    assert applied(before, hunks(before, after)) == after


@pytest.mark.parametrize("distinct", [2, 10**9])
def test_a_huge_file_has_a_true_diff(distinct):
    choose = random.Random(1)
    old = [f"{choose.randrange(distinct)}\n" for _ in range(60_000)]
    new = ["changed\n" if at % 9000 == 5 else line for at, line in enumerate(old)]
    diff = list(hunks("".join(old), "".join(new)))
    assert applied("".join(old), diff) == "".join(new)
    assert distinct == 2 or len(diff) < 100


def test_a_record_with_no_snapshots_says_why(monkeypatch):
    monkeypatch.setenv("TIMEMACHINE_WORKSPACE", "0")
    record_requests([[{"role": "user", "content": "Hi"}]])
    for command in (["files", "last"], ["checkout", "last", "out"], ["export", "last", "--files"]):
        result = timemachine(*command)
        assert result.returncode == 2 and "no snapshots of its workspace, since none" in result.stderr
    assert "Files" not in timemachine("show", "last").stdout and not os.path.exists("out")


def test_what_follows_the_last_snapshot_is_unknown_and_not_unchanged(provider):
    record_edits(provider, "touch a", f"mkdir -p {'d/' * 120}", "touch b")
    result = timemachine("files", "last")
    assert "added    a" in result.stdout and "stopped in step 2, since it has folders nested" in result.stdout
    assert "stopped in step 2" in timemachine("show", "last", "--step", 3).stdout
    with pytest.raises(tm.TimeMachineError, match="what step 3 changed is unknown"):
        tm.files("last", step=3)
    with pytest.raises(tm.TimeMachineError, match="try --step 2"):
        tm.checkout("last", "out")
    assert tm.checkout("last", "out", step=2).files == ["a"]


def test_a_killed_run_has_its_changes_so_far(provider):
    record_edits(provider, "touch a", "touch b; kill -9 $PPID")
    changes = tm.files("last")
    assert [each.path for each in changes] == ["a"] and "did not end cleanly" in changes.notes[0]
    assert tm.checkout("last", "out").notes == changes.notes


def test_a_lost_object_is_named_and_hides_nothing_else(provider):
    session = record_edits(provider, "echo 1 > a; echo 2 > b")
    objects, lost = Path(".timemachine/workspace-objects"), object_id("blob", b"1\n")
    (objects / lost[:2] / lost[2:]).unlink()
    first, second = tm.files("last")
    assert "missing from the store" in first.diff and "+2" in second.diff
    end = session.metadata["workspace"]["end"]
    (objects / end[:2] / end[2:]).unlink()
    result = timemachine("files", "last")
    assert result.returncode == 2 and "is missing" in result.stderr
    assert "Files: unknown, since" in timemachine("show", "last", "--step", 1).stdout
    shutil.rmtree(objects)
    assert "copied without its files" in timemachine("files", "last").stderr


def test_the_server_gives_changes_and_diffs_by_the_page(provider, serve):
    record_edits(provider, "seq 500 > a; touch b")
    server = serve()
    answer = server.get("/api/session/last/files", diff=True, count=1)
    assert answer == {"changes": as_json("files", "last", "--diff")[:1], "total": 2, "notes": []}
    page = server.get("/api/viewer/last/files/1/0", offset=3, count=2)
    assert page == {"lines": ["+1", "+2"], "total": 503}
    assert server.owner.get("/api/viewer/last/files/1/2").status_code == 400
