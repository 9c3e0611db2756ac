"""An export holds the workspace's files only if it is asked to."""

import base64
import json
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.format.layout import store_root
from context_time_machine.records.store.staging import staging_for
from tests.support.editing_agent import asking_for, changes_in, contents_of, record_edits, stored_objects
from tests.support.records import as_json, timemachine

FILES = {
    "payroll.py": "quokka = 1\n",
    "clients/acme/list": "ann@acme.test\n",
    "picture": b"\0\xff",
    "sheet": "ann@acme.test".encode("utf-16"),
    ".git/logs/HEAD": "reflog-entry",
}


@pytest.fixture
def run(provider):
    # No command names a file, or says what is in one.
    return record_edits(provider, "for f in *.py */*/*; do echo >> $f; done", "touch b", files=FILES)


def legible(path):
    text = Path(path).read_text()
    objects = json.loads(text).get("workspace_objects", []) if text.startswith("{") else []
    decoded = (base64.b64decode(each.get("base64", "")).replace(b"\0", b"") for each in objects)
    return text + b"".join(decoded).decode(errors="replace")


@pytest.mark.parametrize("format", ["html", "markdown", "json"])
def test_names_and_contents_are_there_only_if_asked_and_then_masked(run, format):
    plain = legible(tm.export("last", format=format))
    assert "payroll" not in plain and "quokka" not in plain
    whole = legible(tm.export("last", format=format, files=True))
    assert "payroll.py" in whole and "quokka" in whole and "acme" in whole and "reflog-entry" not in whole
    assert "More was masked" not in whole
    masked = legible(tm.export("last", format=format, files=True, redact=[r"\w+@acme\.test", "clients/acme"]))
    assert "quokka" in masked and "acme" not in masked


def test_a_load_under_way_does_not_hold_up_a_running_agent(provider):
    with staging_for(store_root(None)):
        run = record_edits(provider, "touch b")
    assert changes_in(run)


def test_names_get_the_patterns_of_the_recording(provider):
    record_edits(provider, "true", files={"quokka.txt": "a quokka"}, flags=["--redact", "quokka"])
    assert "quokka" not in legible(tm.export("last", format="json", files=True))


def test_an_import_with_files_is_listed_checked_out_and_forked(run, provider, monkeypatch):
    expected = changes_in("last")
    tm.checkout("last", "original")
    assert timemachine("export", "last", "--files", "-o", "run.json").returncode == 0
    assert changes_in("run.json") == expected
    monkeypatch.setenv("TIMEMACHINE_DIR", "other")
    assert [as_json("load", "run.json")[0]["is_new"] for _ in range(2)] == [True, False]
    assert changes_in("last") == expected
    tm.checkout("last", "imported")
    assert contents_of("imported") == contents_of("original")
    provider.model = asking_for(["", "cp payroll.py copy"])
    Path("project/payroll.py").write_text("later work")
    tm.checkout(as_json("fork", "last", "--step", 2)["id"], "forked")
    assert Path("forked/copy").read_text() == "quokka = 1\n\n"
    tm.clear()
    assert not stored_objects("other")


def test_a_pattern_spoils_no_snapshots_name_and_applies_on_import_too(run):
    tm.export("last", "run.json", files=True, redact=["[0-9a-f]{40}"])
    (stored,) = tm.SessionLoader().store("run.json", redact=["quokka"], dir="other")
    tm.checkout(stored.path, "out")
    assert changes_in(stored.path) == changes_in("last")
    assert "[masked:" in tm.files(stored.path)[1].diff


def test_an_import_without_files_says_so_and_does_not_hide_one_with_them(run, monkeypatch):
    tm.export("last", "plain.json")
    tm.export("last", "whole.json", files=True)
    assert as_json("load", "plain.json")[0]["is_new"] is False
    monkeypatch.setenv("TIMEMACHINE_DIR", "other")
    as_json("load", "plain.json")
    assert "exported without --files" in timemachine("files", "last").stderr
    assert changes_in(as_json("load", "whole.json")[0]["id"]) == changes_in(run)


@pytest.mark.parametrize(
    "spoil",
    [lambda objects: objects[1:], lambda objects: [], lambda objects: 3, lambda objects: [{"kind": "blob"}]],
)
def test_an_export_that_lacks_a_file_is_refused(run, spoil):
    document = json.loads(tm.export("last", "run.json", files=True).read_text())
    document["workspace_objects"] = spoil(document["workspace_objects"])
    with pytest.raises(tm.TimeMachineError, match="is not a whole export: `workspace_objects`"):
        tm.SessionLoader().store(document, dir="other")
    assert not stored_objects("other")
