"""`timemachine load`."""

import random
import resource
import subprocess
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.logs import call, chat, contexts_of, result, write_json, write_lines
from tests.support.records import TIMEMACHINE, as_json, record_requests, said, timemachine, write_script

RECORDS = Path(".timemachine/records")


def test_many_runs_become_many_records_once():
    path = write_lines("set.jsonl", [{"messages": chat(n)} for n in (1, 2)])
    first = as_json("load", "--file", path)
    assert [(row["steps"], row["format"], row["is_new"]) for row in first] == [
        (n, "raw_conversation", True) for n in (1, 2)
    ]
    again = as_json("load", "-f", path.rename("copy.jsonl"))
    assert [(row["id"], row["name"], row["is_new"]) for row in again] == [
        (row["id"], row["name"], False) for row in first
    ]
    assert len(tm.sessions()) == 2


def test_an_old_run_that_was_just_loaded_is_last_and_every_command_takes_it():
    record_requests([chat(1)])
    turns = [{"timestamp": "2020-01-01", "messages": chat(n)} for n in (1, 2)]
    loaded = timemachine("load", write_json("old.json", {"turns": turns}))
    assert (
        "read as snapshots" in loaded.stdout and "Open it with: timemachine replay import-" in loaded.stdout
    )
    assert (
        as_json("show", "last", "--step", 0)["messages"]
        == as_json("show", "old.json", "--step", 0)["messages"]
    )
    assert len(as_json("diff", "old", 0, 1)["added"]) == 2
    assert as_json("profile", "old")["peak_turn"] == 1
    assert "generic_json" in timemachine("replay", "old", input="info").stdout
    refused = timemachine("rerun", "old")
    assert (refused.returncode, "imported file" in refused.stderr) == (2, True)
    assert as_json("delete", "old")["deleted"][0].startswith("import-")


def test_the_format_turns_and_model_can_be_given():
    path = write_json("gpt-4.1.json", [{"messages": chat(n)} for n in (1, 2)])
    assert len(as_json("load", path, "--format", "raw-conversation")) == 2
    (row,) = as_json("load", path, "--turns", "deltas", "--model", "gpt-4")
    assert (len(tm.load(row["id"]).turn(1).messages), tm.load(row["id"]).model_id) == (8, "gpt-4")
    assert row["name"] == "gpt-4.1"
    for format, complaint in (("csv", "unknown format"), ("otel", "no model call")):
        refused = timemachine("load", path, "--format", format)
        assert (refused.returncode, complaint in refused.stderr) == (2, True)


def test_secrets_are_masked_everywhere_in_the_stored_record():
    secrets = f"{sdks.KEY} ACCT-1234 " + "padding " * 50
    messages = [said("user", secrets), call("c", arguments=f'{{"note": "{secrets}"}}'), result("c", secrets)]
    data = {
        "name": secrets[:40],
        "metadata": {"why": secrets},
        "messages": [*messages, said("assistant", secrets)],
    }
    (plain,) = tm.SessionLoader().store(data)
    (masked,) = tm.SessionLoader().store(data, redact=[r"ACCT-\d+"])
    for stored, hidden in ((plain, [sdks.KEY]), (masked, [sdks.KEY, "ACCT-1234"])):
        written = "".join(path.read_text() for path in stored.path.rglob("*.json*"))
        assert "[masked:" in written and not any(secret in written for secret in hidden)
        assert all(path.stat().st_mode & 0o077 == 0 for path in stored.path.rglob("*"))


def test_one_bad_run_stores_none():
    refused = timemachine("load", write_lines("set.jsonl", [{"messages": chat(1)}, {"messages": [7]}]))
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "line 2, message 1" in refused.stderr
    assert not RECORDS.exists()


def test_a_full_disk_leaves_nothing():
    path = write_lines("set.jsonl", [{"messages": chat(1)}, {"messages": chat(3, words=9000)}])
    refused = subprocess.run(
        [*TIMEMACHINE, "load", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (refused.returncode, "too large" in refused.stderr) == (2, True)
    assert list(RECORDS.iterdir()) == []


def test_what_a_killed_import_left_is_hidden_and_then_removed():
    (stored,) = tm.SessionLoader().store(chat(1))
    (RECORDS / ".importing-x").mkdir()
    (RECORDS / ".importing-x" / "lock").touch()
    stored.path.rename(RECORDS / ".importing-x" / stored.id)
    assert tm.sessions() == []
    tm.SessionLoader().store(chat(1))
    assert [path.name for path in RECORDS.iterdir()] == [stored.id]


def test_a_long_transcript_is_stored_once_not_once_a_step():
    path = write_json("long.json", chat(400, words=100))
    (stored,) = tm.SessionLoader().store(path)
    assert sum(each.stat().st_size for each in stored.path.rglob("*.*")) < 2.1 * path.stat().st_size
    assert contexts_of(tm.load(stored.id)) == contexts_of(tm.load(path))


def test_a_sliding_window_is_stored_once_not_once_a_step():
    prompt = {"role": "system", "content": "Be brief."}
    history = [{"role": "user", "content": f"Note {at}." if at % 3 else "Go on."} for at in range(300)]
    turns = [{"messages": [prompt, *history[max(0, at - 60) : at]]} for at in range(1, 300)]
    (stored,) = tm.SessionLoader().store({"turns": turns})
    assert (stored.path / "messages.jsonl").read_bytes().count(b"\n") < 2 * len(history)
    assert [turn.request["messages"] for turn in tm.load(stored.id).turns] == [t["messages"] for t in turns]


@pytest.mark.parametrize("seed", range(8))
def test_snapshots_cut_and_spliced_at_random_read_back_as_they_were(seed):
    rng = random.Random(seed)

    def some(count):
        return [{"role": "user", "content": str(rng.randrange(5 + 300 * seed))} for _ in range(count)]

    lists = [some(80)]
    for _ in range(40):
        pieces = []
        for _ in range(rng.choice([1, 2, 3, 45])):
            earlier = rng.choice(lists)
            start = rng.randrange(len(earlier))
            pieces += earlier[start : start + rng.choice([1, 15, 16, 17, 40])] + some(rng.randrange(2))
        lists.append(pieces)
    log = {"turns": [{"messages": each} for each in lists]}
    (stored,) = tm.SessionLoader().store(log, turns="snapshots")
    for session in (tm.load(stored.id), tm.load(log, turns="snapshots")):
        assert [turn.request["messages"] for turn in session.turns] == lists


def test_an_importer_from_an_entry_point(tmp_path, monkeypatch):
    write_script(
        tmp_path / "site" / "chatlog_importer.py",
        """
        def recognises(source):
            return source.data.startswith(b"#chatlog")

        def read(source):
            rows = (line.partition(": ") for line in source.text.splitlines()[1:])
            yield {"messages": [{"role": role, "content": text} for role, _, text in rows]}
        """,
    )
    write_script(tmp_path / "site/chatlog-1.dist-info/METADATA", "Name: chatlog\nVersion: 1\n")
    entries = "[context_time_machine.importers]\nbroken = no_such_module\nchatlog = chatlog_importer\n"
    write_script(tmp_path / "site/chatlog-1.dist-info/entry_points.txt", entries)
    monkeypatch.syspath_prepend(tmp_path / "site")
    Path("a.log").write_text("#chatlog\nuser: Hi\nassistant: Hello\n")
    session = tm.load("a.log")
    assert (session.source_format, contexts_of(session)) == ("chatlog", [["Hi"]])
    assert "broken importer is broken" in session.notes[0]
    assert tm.load(chat(1)).source_format == "raw_conversation"


def test_a_credential_that_only_its_field_gives_away_is_masked_too():
    login = call("c", "login", '{"account": {"password": "hunter2hunter2"}}')
    messages = [said("user", "Use hunter2hunter2"), login, result("c", '{"access_token": "abcdefgh12345"}')]
    (stored,) = tm.SessionLoader().store({"config": {"api_key": "short1"}, "messages": messages})
    written = "".join(path.read_text() for path in stored.path.rglob("*.json*"))
    assert [secret for secret in ("hunter2", "abcdefgh", "short1") if secret in written] == []


def test_masks_added_to_a_stored_run_name_the_copy_without_them():
    path = write_json("run.json", [said("user", "I am bob@example.com"), said("assistant", "Hello.")])
    (plain,) = tm.SessionLoader().store(path)
    assert f"`timemachine delete {plain.id}`" in timemachine("load", path, "--redact", r"\w+@\S+").stdout
    tm.delete(plain.id)
    assert "delete" not in timemachine("load", path, "--redact", r"\w+@\S+").stdout


def test_a_note_about_one_of_several_runs_stands_under_it():
    turns = write_json("turns.json", {"turns": [{"messages": chat(1)}, {"messages": chat(2)}]})
    lines = timemachine("load", write_json("plain.json", chat(3)), turns).stdout.splitlines()
    (at,) = (at for at, line in enumerate(lines) if "read as snapshots" in line)
    assert lines[at].startswith("  ") and " turns (generic_json" in lines[at - 1]
